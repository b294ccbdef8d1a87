// Valid as C and as C++.
#include <stdio.h>

#include "generated/app.h"
#include "generated/app.h"

#define EXPECT(call, wanted) if ((call) != (wanted)) return printf("line %d failed\n", __LINE__), 1
#define CHECK(call) EXPECT(call, CUDA_SUCCESS)

int main(void) {
  CUcontext context;
  CUdeviceptr x, y;
  app_kernels kernels;
  float values[4] = {1, 2, 3, 4};
  CHECK(cuInit(0));
  EXPECT(app_load(&kernels), CUDA_ERROR_INVALID_CONTEXT);
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(app_load(&kernels));
  CHECK(cuMemAlloc(&x, sizeof values));
  CHECK(cuMemAlloc(&y, sizeof values));
  CHECK(cuMemcpyAsync(x, (CUdeviceptr)(uintptr_t)values, sizeof values, NULL));
  CHECK(cuMemcpyAsync(y, x, sizeof values, NULL));

  tsuba_config one = tsuba_grid(1, 1, 1), other_block = one;
  other_block.block[0] = 32, other_block.block[1] = other_block.block[2] = 1;
  CHECK(app_launch_axpy(&kernels, one, 10, x, y, 4));
  CHECK(app_launch_axpy(&kernels, tsuba_grid(0, 1, 1), 10, x, y, 4));
  CHECK(app_launch_optional(&kernels, one, 0));
  CHECK(app_launch_any_block(&kernels, other_block));
  app_nested_options options = {true, {7, 0.5}, x};
  CHECK(app_launch_nested(&kernels, one, options));
  EXPECT(sizeof(app_Body), 24);
  EXPECT(offsetof(app_Body, mass), 16);

  EXPECT(app_launch_axpy(&kernels, other_block, 10, x, y, 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT(app_launch_axpy(&kernels, tsuba_grid(1, 0, 0), 10, x, y, 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT(app_launch_axpy(&kernels, one, 10, x, 0, 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT(app_launch_any_block(&kernels, one), CUDA_ERROR_INVALID_VALUE);
  EXPECT(app_launch_wide(&kernels, one, x + 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT(app_launch_copy(&kernels, one, x, x), CUDA_ERROR_INVALID_VALUE);
  EXPECT(app_launch_clustered(&kernels, tsuba_grid(3, 1, 1), x), CUDA_ERROR_INVALID_VALUE);
  app_view2 from = {y, {2, 2}, {2, 1}}, to = {x, {2, 2}, {2, 1}};
  CHECK(app_launch_transpose(&kernels, one, from, to));

  CHECK(cuMemcpyAsync((CUdeviceptr)(uintptr_t)values, y, sizeof values, NULL));
  CHECK(cuCtxSynchronize());
  app_unload(&kernels);
  EXPECT(app_launch_axpy(&kernels, one, 10, x, y, 4), CUDA_ERROR_INVALID_HANDLE);
  printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
  return 0;
}
