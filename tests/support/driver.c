/* Stands in for libnvidia-ml and libcuda, on a machine with a T4 and an H100. */
#include <stdio.h>
#include <unistd.h>

#ifndef INIT_STATUS
#define INIT_STATUS 0
#endif

#ifndef CUDA_VERSION
#define CUDA_VERSION 12080
#endif
#ifndef START_SECONDS
#define START_SECONDS 0
#endif

static const struct { const char *name; int major, minor; } gpus[] = {
    {"Tesla T4", 7, 5},
    {"NVIDIA H100 PCIe", 9, 0},
};

/* NVML counts in PCI order. A handle is the index plus one. */
int nvmlInitWithFlags(unsigned flags) { sleep(START_SECONDS); return INIT_STATUS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle) { *handle = index + 1; return 0; }
int nvmlDeviceGetName(long handle, char *out, unsigned size) { snprintf(out, size, "%s", gpus[handle - 1].name); return 0; }
int nvmlDeviceGetUUID(long handle, char *out, unsigned size) { snprintf(out, size, "GPU-%ld", handle); return 0; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { snprintf(out, size, "570.124.06"); return 0; }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { *version = 12080; return 0; }
int nvmlDeviceGetCudaComputeCapability(long handle, int *major, int *minor) {
    *major = gpus[handle - 1].major;
    *minor = gpus[handle - 1].minor;
    return 0;
}

/* CUDA counts the fastest first. */
int cuInit(unsigned flags) { sleep(START_SECONDS); return INIT_STATUS; }
int cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = 1 - ordinal; return 0; }
int cuDeviceGetName(char *out, int size, int device) { snprintf(out, size, "%s", gpus[device].name); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? gpus[device].major : gpus[device].minor;
    return 0;
}
