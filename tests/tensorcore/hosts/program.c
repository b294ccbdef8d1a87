#include <stdio.h>

#include "packages/app/generated/app.h"

#define CHECK(call) if ((call) != CUDA_SUCCESS) return printf("line %d failed\n", __LINE__), 1

int main(void) {
  CUcontext context;
  app_kernels kernels;
  app_view2 from = {0, {4, 8}, {8, 1}}, to = {0, {2, 4}, {4, 1}};
  float values[32];
  for (int i = 0; i < 32; i++) values[i] = (float)i;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(app_load(&kernels));
  CHECK(cuMemAlloc(&from.data, sizeof values));
  CHECK(cuMemAlloc(&to.data, sizeof values));
  CHECK(cuMemcpyHtoD(from.data, values, sizeof values));
  CHECK(app_launch_copy(&kernels, tsuba_grid(1, 1, 1), 1, from, to));
  CHECK(cuMemcpyDtoH(values, to.data, 8 * sizeof *values));
  printf("%g %g\n", values[0], values[7]);
  return 0;
}
