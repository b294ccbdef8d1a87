// What the C page's program needs beyond the fake driver, which runs no `scale` and has no blocking copies.
#include <cuda.h>
#include <string.h>

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) { return memcpy((void *)to, from, bytes), 0; }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) { return memcpy(to, (void *)from, bytes), 0; }

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **parameters, void **extra) {
  float *x = *(float **)parameters[0], by_what = *(float *)parameters[1];
  for (unsigned i = 0; i < *(unsigned *)parameters[2]; i++) x[i] *= by_what;
  return CUDA_SUCCESS;
}
