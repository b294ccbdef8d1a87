// A routine from C: its results' shapes, its scratch, and its refusals. With FAKE_CUDA_CARDS unset it needs a GPU.
#include <stdlib.h>

#include "generated/app.h"

#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d failed: %s\n", __LINE__, error.message), exit(1)))
#define CHECK(call) EXPECT((call) == CUDA_SUCCESS)

static tsuba_error error;

int main(void) {
  const bool is_fake = getenv("FAKE_CUDA_CARDS") != NULL;
  float values[9 * 16], sum = 0;
  size_t before, after, all;
  CUcontext context;
  app_kernels kernels;
  tsuba_config config = tsuba_spec_grid();
  app_view2 x = {0, {9, 16}, {16, 1}}, turned;
  app_view1 total;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(app_load(&kernels));
  CHECK(cuStreamCreate(&config.stream, 0));
  config.refusal = &error;

  CHECK(app_results_turnAndTotal(&kernels, config, x, &turned, &total));
  EXPECT(turned.shape[0] == 16 && turned.shape[1] == 9 && turned.strides[0] == 9 && turned.strides[1] == 1);
  EXPECT(total.shape[0] == 1 && total.strides[0] == 1);
  CHECK(cuMemAlloc(&x.data, sizeof values));
  CHECK(cuMemAlloc(&turned.data, sizeof values));
  CHECK(cuMemAlloc(&total.data, sizeof sum));
  for (int at = 0; at < 9 * 16; at++) values[at] = (float)at;
  CHECK(cuMemcpyAsync(x.data, (CUdeviceptr)(uintptr_t)values, sizeof values, config.stream));
  CHECK(cuMemGetInfo(&before, &all));
  CHECK(app_launch_turnAndTotal(&kernels, config, x, turned, total));
  CHECK(cuMemGetInfo(&after, &all));
  CHECK(cuMemcpyAsync((CUdeviceptr)(uintptr_t)&sum, total.data, sizeof sum, config.stream));
  CHECK(cuStreamSynchronize(config.stream));
  EXPECT(is_fake ? after == before : sum == 10296);

#ifdef ON_A_GPU
  CUgraph graph;
  CUgraphExec replay;
  CHECK(cuStreamBeginCapture(config.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(app_launch_turnAndTotal(&kernels, config, x, turned, total));
  CHECK(cuStreamEndCapture(config.stream, &graph));
  CHECK(cuGraphInstantiateWithFlags(&replay, graph, 0));
  for (int round = 0; round < 2; round++) {
    CHECK(cuMemsetD32Async(x.data, round ? 0x40000000 : 0x3f800000, 9 * 16, config.stream));
    CHECK(cuGraphLaunch(replay, config.stream));
    CHECK(cuMemcpyDtoH(&sum, total.data, sizeof sum));
    EXPECT(sum == 144 * (round + 1));
  }
#endif

  total.shape[0] = 2;
  EXPECT(app_launch_turnAndTotal(&kernels, config, x, turned, total) && !strcmp(error.code, "expects"));
  total.shape[0] = 1, config.grid[0] = 3;
  EXPECT(app_launch_turnAndTotal(&kernels, config, x, turned, total) && !strcmp(error.code, "launch-config"));
  app_unload(&kernels);
  return 0;
}
