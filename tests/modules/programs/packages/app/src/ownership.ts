import assert from "node:assert/strict";
import type { f32 } from "@tsuba/gpu/types.js";
import { deviceFree, deviceMalloc, memcpyDtoH, memcpyHtoD } from "@tsuba/gpu/lang.js";
import { adopt, deviceMemory, gather, region, regionEnd, toGpu } from "@tsuba/gpu/host.js";
import { expectEqual, test } from "@tsuba/test/index.js";
import { add, bump, copyView } from "./kernels.js";
import { floats, hidden, refused, rejected } from "./support.js";

test("what the compiler cannot follow is refused when it runs", () => {
  const x = hidden(toGpu(floats(1, 2)));
  const part = x.subarray(1);
  bump.launch({ grid: 1 }, x, 2);
  deviceFree(x);
  refused("use-after-free", "`x`", () => bump.launch({ grid: 1 }, hidden(x), 2));
  refused("use-after-free", "freed", () => part.toHost());
  refused("double-free", "freed", () => deviceFree(hidden(x)));
  refused("launch-config", "`n`", () => hidden(bump).launch({ grid: 1 }, toGpu(floats(1))));
  refused("launch-config", "`blocks`", () => bump.launch(hidden({ grid: 1, blocks: 64 }), toGpu(floats(1)), 1));
});

test("free() is deviceFree, and the compiler does not free again", () => {
  let freed;
  {
    const x = toGpu(floats(1, 2));
    x.free();
    freed = x.freed;
  }
  assert.equal(freed, true);
  const y = hidden(toGpu(floats(1, 2)));
  refused("type-mismatch", "`subarray`", () => y.subarray(1).free());
  y.free();
  refused("double-free", "freed", () => hidden(y).free());
});

test("using frees at the end of the block, once", () => {
  let kept;
  {
    using x = deviceMalloc<f32>(4);
    using freedEarly = deviceMalloc<f32>(4);
    kept = hidden(x);
    deviceFree(hidden(freedEarly));
    assert.equal(kept.freed, false);
  }
  assert.equal(kept.freed, true);
});

test("a region frees what was made in it, however it ends", async () => {
  const made: any[] = [];
  const outer = toGpu(floats(1));
  const make = () => made.push(hidden(toGpu(floats(2))));
  assert.throws(
    () =>
      region(() => {
        make();
        throw new RangeError();
      }),
    RangeError,
  );
  const waiting = region(async () => {
    await new Promise((resolve) => setTimeout(resolve, 5));
    make();
    region(make);
    assert.deepEqual(
      made.slice(-2).map((each) => each.freed),
      [false, true],
    );
    return "done";
  });
  const meanwhile = hidden(toGpu(floats(3)));
  assert.equal(await waiting, "done");
  assert.ok(made.every((each) => each.freed) && !outer.freed && !meanwhile.freed);
  refused("region-escape", "region", () => made[0].toHost());
  refused("region-escape", "returns", () => region(() => hidden({ list: [toGpu(floats(1))] })));
  await rejected(
    "region-escape",
    "returns",
    region(async () => hidden(toGpu(floats(1)))),
  );
});

test("another library's arrays are launched on, gathered and freed by regions", async () => {
  const [memory, ended] = [toGpu(floats(1, 2, 3, 4)), [] as string[]];
  const transposed = {
    [deviceMemory]: () => ({ ...hidden(memory)[deviceMemory](), shape: [2, 2], strides: [1, 2] }),
    [Symbol.dispose]: () => void ended.push("disposed"),
  };
  const out = deviceMalloc<f32>(4).reshape(2, 2);
  region(() => {
    copyView.launch({ grid: 1 }, out, adopt(transposed));
    adopt({ ...transposed, [regionEnd]: () => ended.push("ended") });
  });
  expectEqual(
    [out, await gather(transposed)],
    Array(2).fill([
      [1, 3],
      [2, 4],
    ]),
  );
  assert.deepEqual(ended, ["ended", "disposed"]);
  refused("not-contiguous", "`x`", () => bump.launch({ grid: 1 }, transposed, 4));
});

function runAdd(left: Float32Array, right: Float32Array): Float32Array {
  const n = left.length;
  const a = deviceMalloc<f32>(n);
  const b = deviceMalloc<f32>(n);
  const out = deviceMalloc<f32>(n);
  memcpyHtoD(a, left);
  memcpyHtoD(b, right);
  add.launch({ grid: ceilDiv(n, 64) }, a, b, out, n);
  const result = new Float32Array(n);
  memcpyDtoH(result, out);
  return result;
}

test("a loop that never yields keeps memory flat", () => {
  const values = new Float32Array(1 << 14).fill(1);
  const { device } = deviceMalloc<f32>(0);
  const pool = () => hidden(device).pool.idleBytes;
  runAdd(values, values);
  const idle = pool();
  for (let round = 0; round < 50; round++) assert.equal(runAdd(values, values)[round], 2);
  assert.ok(idle >= 3 * values.byteLength && pool() === idle);
});
