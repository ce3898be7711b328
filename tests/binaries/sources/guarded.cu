// A kernel that older cards do not get.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
__global__ void polish(float *x) { x[threadIdx.x] *= 5; }
#endif
