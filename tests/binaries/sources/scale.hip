// Declares the little that clang needs, so that no ROCm has to be installed.
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" __attribute__((global)) void scale(float *x) { *x += *x; }
