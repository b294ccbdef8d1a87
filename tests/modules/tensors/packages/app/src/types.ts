// For tsc alone: what it must work out, and what it must refuse.

import { customOp, Device, nn, relu, type Shape, Tensor } from "@tsuba/tch/index.js";
import { increment } from "./kernels.js";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function shapeOf<S extends Shape>(tensor: Tensor<S>): { is<Wanted>(proof: Same<S, Wanted>): void };

export function shapes(plain: Tensor, rows: number, id: number): Tensor[] {
  const gpu = Device.cuda(0);
  const a = Tensor.randn([2, 3], gpu);
  const b = Tensor.randn([3, 5], gpu);
  const placed: Tensor<[2, 5], "cuda:0"> = a.matmul(b);
  shapeOf(Tensor.zeros([7, 1, 2, 3], gpu).matmul(Tensor.zeros([4, 3, 5], gpu))).is<[7, 4, 2, 5]>(true);
  shapeOf(a.matmul(Tensor.zeros([3], gpu))).is<[2]>(true);
  shapeOf(Tensor.zeros([3], gpu).matmul(b)).is<[5]>(true);
  shapeOf(Tensor.zeros([rows, 3], gpu).matmul(b)).is<[number, 5]>(true);
  shapeOf(a.add(Tensor.ones([4, 1, 3], gpu)).mul(2)).is<[4, 2, 3]>(true);
  shapeOf(relu(a).t()).is<[3, 2]>(true);
  shapeOf(a.reshape([-1, 6])).is<[number, 6]>(true);
  shapeOf(a.sum()).is<[]>(true);
  shapeOf(Tensor.from([1, 2], gpu, { shape: [2, 1] })).is<[2, 1]>(true);
  shapeOf(plain.matmul(b)).is<any>(true);
  const layer = nn.linear(nn.VarStore.new(gpu).root(), 3, 8);
  shapeOf(layer.forward(a)).is<[2, 8]>(true);

  // @ts-expect-error: 3 is not 2.
  a.matmul(a);
  // @ts-expect-error: nor is it as a function.
  Tensor.matmul(a, a);
  // @ts-expect-error: the batches differ.
  Tensor.zeros([7, 2, 3], gpu).matmul(Tensor.zeros([4, 3, 5], gpu));
  // @ts-expect-error: the host is not the GPU.
  a.matmul(Tensor.randn([3, 5], Device.cpu()));
  // @ts-expect-error: nor is another GPU.
  a.matmul(b.to(Device.cuda(1)));
  // @ts-expect-error: they do not broadcast.
  a.add(b);
  // @ts-expect-error: the layer takes 3.
  layer.forward(b);
  // @ts-expect-error: the layer is on the GPU.
  layer.forward(a.to(Device.cpu()));
  // @ts-expect-error: no device is implied.
  Tensor.zeros([2]);
  // @ts-expect-error: it is `keepdim`.
  a.sum(0, { keepDims: true });
  // @ts-expect-error: a product is not that shape.
  const wrong: Tensor<[2, 3]> = a.matmul(b);

  increment.launch({ grid: 1 }, a, a.length);
  const twice = customOp({
    forward: (x: Tensor, by: number) => [x.mul(by), x],
    backward: ([gradient], [, by]) => gradient.mul(by),
  });
  const options = [
    a.sum({ dim: 1 }),
    a.sum(1, true),
    a.sum([0, 1], { dtype: "f64" }),
    Tensor.sdpa(a, a, a, { isCausal: true }),
  ];
  const open = [a.matmul(plain), plain.add(a), layer.forward(plain), a.matmul(Tensor.ones([3, 1], Device.cuda(id)))];
  return [placed, wrong, ...options, ...open, twice(a, 2)[1], a.max(1)[1], nn.sequential(layer, relu).forward(a)];
}

export function generic<M extends number, K extends number, N extends number>(
  a: Tensor<[M, K]>,
  b: Tensor<[K, N]>,
): Tensor<[M, N]> {
  return a.matmul(b);
}

export function residual<S extends Shape, P extends string>(x: Tensor<S, P>): Tensor<S, P> {
  return x.add(relu(x));
}
