// GELU and SwiGLU. Each backward pass is the compiler's derivative of the forward one.

import { clamp, derivative, erfc, fast, overloads, routine } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { load, store, tileKernel } from "@tsuba/tiles/index.js";
import type { Rank } from "../copy.js";
import { gelu } from "../matmul.js";
import { sameShape } from "../runs.js";
import { isHalf } from "../summing.js";
import { makeBinary, makeUnary, mapElements, SPEC } from "./elementwise.js";

/** Its power stays finite, so that the derivative never multiplies 0 by an infinity. */
function sigmoid<T>(x: f32): f32 {
  if (x < -80) return 0;
  return isHalf<T>() ? fast.rcp(1 + fast.exp2(x * -Math.LOG2E)) : 1 / (1 + Math.exp(-x));
}

const exactly = <T>(x: f32): f32 => (isHalf<T>() ? gelu(x) : 0.5 * x * erfc(x * -Math.SQRT1_2));

/** `(1 + tanh(u)) / 2` is the sigmoid of `2 * u`, which loses nothing for a negative `u`. */
function withTanh<T>(x: f32): f32 {
  const [near, slope] = [clamp(x, -12, 12), Math.sqrt(8 / Math.PI)];
  return x * sigmoid<T>(near * (slope + slope * 0.044715 * near * near));
}

function activationOf<T extends number>(name: string, f: (x: f32) => f32) {
  const values = makeUnary<T>(`${name}_values`, f);
  const slopes = makeBinary<T>(`${name}_slopes`, (x, dy) => derivative(f)(x) * dy);
  return {
    forward: routine(
      { name, padded: ["x", "out"], results: (x) => ({ out: x.shape }) },
      (x: const_view<T, Rank>, out: view<T, Rank>) => mapElements<T>(values, [x], [out]),
    ),
    backward: routine(
      {
        name: `${name}_backward`,
        padded: ["x", "dy", "dx"],
        results: (x) => ({ dx: x.shape }),
        expects: (x, dy) => sameShape(x, dy),
      },
      (x: const_view<T, Rank>, dy: const_view<T, Rank>, dx: view<T, Rank>) => mapElements<T>(slopes, [x, dy], [dx]),
    ),
  };
}

function swigluOf<T extends number>(name: string) {
  type Given = const_view<T, Rank>;
  const silu = (x: f32): f32 => x * sigmoid<T>(x);
  const values = makeBinary<T>(`${name}_values`, (gate, up) => silu(gate) * up);
  const slopes = tileKernel(
    {
      name: `${name}_slopes`,
      ...SPEC,
      over: (gate) => gate.shape,
      expects: (gate, up, dy, dgate, dup) => [up, dy, dgate, dup].every((matrix) => sameShape(matrix, gate)),
    },
    (gate: const_view<T, 2>, up: const_view<T, 2>, dy: const_view<T, 2>, dgate: view<T, 2>, dup: view<T, 2>) => {
      const [gates, ups, dys] = [load(gate), load(up), load(dy)];
      store(dgate, gates.map((value) => derivative(silu)(value)).mul(ups).mul(dys));
      store(dup, gates.map(silu).mul(dys));
    },
  );
  return {
    forward: routine(
      {
        name,
        padded: ["gate", "up", "out"],
        results: (gate) => ({ out: gate.shape }),
        expects: (gate, up) => sameShape(gate, up),
      },
      (gate: Given, up: Given, out: view<T, Rank>) => mapElements<T>(values, [gate, up], [out]),
    ),
    backward: routine(
      {
        name: `${name}_backward`,
        padded: ["gate", "up", "dy", "dgate", "dup"],
        results: (gate) => ({ dgate: gate.shape, dup: gate.shape }),
        expects: (gate, up, dy) => sameShape(gate, up) && sameShape(gate, dy),
      },
      (gate: Given, up: Given, dy: Given, dgate: view<T, Rank>, dup: view<T, Rank>) =>
        mapElements<T>(slopes, [gate, up, dy], [dgate, dup]),
    ),
  };
}

const activationsOf = <T extends number>(type: string) => ({
  exact: activationOf<T>(`exact_gelu_${type}`, (x) => exactly<T>(x)),
  tanh: activationOf<T>(`tanh_gelu_${type}`, (x) => withTanh<T>(x)),
  gated: swigluOf<T>(`swiglu_${type}`),
});

const all = [activationsOf<bf16>("bf16"), activationsOf<f16>("f16"), activationsOf<f32>("f32")];

export const exactGelu = overloads(all.map(({ exact }) => exact.forward));
export const exactGeluBackward = overloads(all.map(({ exact }) => exact.backward));
export const tanhGelu = overloads(all.map(({ tanh }) => tanh.forward));
export const tanhGeluBackward = overloads(all.map(({ tanh }) => tanh.backward));
export const swiglu = overloads(all.map(({ gated }) => gated.forward));
export const swigluBackward = overloads(all.map(({ gated }) => gated.backward));
