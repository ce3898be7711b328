// Trivial kernels under the kinds of name that real ones have. -D picks one.
#define BODY { x[threadIdx.x] *= 3; }

#if defined(own)
namespace shop { namespace detail { template <int N> __global__ void restock(float *x) BODY } }
template __global__ void shop::detail::restock<128>(float *);
#elif defined(anonymous)
namespace { __global__ void count_shelves(float *x) BODY }
void launch() { count_shelves<<<1, 1>>>(nullptr); }
#elif defined(attention)
namespace flash { __global__ void flash_fwd_kernel(float *x) BODY }
#elif defined(attention3)
namespace flash { struct Mainloop; }
namespace cutlass { template <class Operator> __global__ void device_kernel(float *x) BODY }
template __global__ void cutlass::device_kernel<flash::Mainloop>(float *);
#elif defined(quantized)
namespace marlin { __global__ void Marlin(float *x) BODY }
#elif defined(collective)
extern "C" __global__ void ncclDevKernel_Generic(float *x) BODY
#endif
