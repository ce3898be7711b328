// It has no kernels, and would have NVRTC compile some. With -Dcompiler it stands in for NVRTC.
#ifdef compiler
int nvrtcCompileProgram(void) { return 0; }
int nvrtcGetPTX(void) { return 0; }
#else
int nvrtcCompileProgram(void), nvrtcGetPTX(void);
int prepare(void) { return nvrtcCompileProgram() + nvrtcGetPTX(); }
#endif
