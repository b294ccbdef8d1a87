"""One rank of a DistributedDataParallel job. Its arguments: the device, the rank and a folder that the ranks share."""

import sys

import torch
from torch import distributed, nn

import tsuba

RANKS = 2
SOURCE = """
export const multiply = kernel(
  { name: "multiply", block: 64, grid: () => 1 },
  (a: const_ptr<f32>, b: const_ptr<f32>, out: global_ptr<f32>, n: u32): void => {
    for (let i = threadIdxX(); i < n; i += 64) out[i] = a[i] * b[i];
  },
);
"""


class Gated(nn.Module):
    def __init__(self, multiply):
        super().__init__()
        torch.manual_seed(0)
        self.multiply, self.value, self.gate = multiply, nn.Linear(8, 16), nn.Linear(8, 16)

    def forward(self, x):
        return self.multiply(self.value(x), self.gate(x).sigmoid())


def train(model, device, rows):
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    for batch in torch.randn(3, 4 * RANKS, 8, generator=torch.Generator().manual_seed(1)):
        optimizer.zero_grad()
        model(batch[rows].to(device)).sin().mean().backward()
        optimizer.step()
    return [each.detach().cpu() for each in model.parameters()]


def main(device, rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/meeting", world_size=RANKS, rank=rank)
    distributed.barrier()  # So that both build at once.
    kernels = tsuba.load(f"{folder}/work", device=device)

    def multiply(a, b):
        out = torch.empty_like(a)
        kernels.multiply.launch(a, b, out, a.numel())
        return out

    operation = tsuba.torch.op(multiply, backward=lambda gradient, a, b: (multiply(gradient, b), multiply(gradient, a)))
    model = nn.parallel.DistributedDataParallel(Gated(operation).to(device))
    torch.save(train(model, device, slice(rank, None, RANKS)), f"{folder}/{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
