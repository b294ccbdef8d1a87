"""A whole training step of the GPT-2 example."""

from collections.abc import Callable
from typing import Any

from benchmarks.harness import Measurement, benchmark, expect, require, require_gpu
from benchmarks.suites._timing import device_seconds

BATCH, STEPS, ROUNDS = 32, 3, 6


def trainer_of(operations: Any) -> Any:
    from examples.python.gpt2.model import SIZES
    from examples.python.gpt2.training import Trainer

    return Trainer(SIZES["124M"], operations, "cuda", steps=1000, rate=3e-4, seed=0)


def peer_with(attention: Any, **options: Any) -> Any:
    from torch.nn.attention import sdpa_kernel

    from examples.python.gpt2.with_pytorch import WithPyTorch

    class Chosen(WithPyTorch):
        def attention(self, qkv: Any, heads: int) -> Any:
            with sdpa_kernel(attention):
                return super().attention(qkv, heads)

    trainer = trainer_of(Chosen())
    trainer.model.compile(fullgraph=True, dynamic=False, **options)
    return trainer


def batch_for(trainer: Any) -> tuple[Any, Any]:
    """Its tokens are as unevenly frequent as words are."""
    torch, (vocabulary, context) = require("torch"), (len(trainer.model.words), len(trainer.model.positions))
    frequencies = 1 / torch.arange(1, vocabulary + 1, device="cuda")
    tokens = torch.multinomial(frequencies, BATCH * (context + 1), replacement=True).view(BATCH, -1)
    return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()


def measure_steps() -> Measurement:
    torch = require("torch")
    from torch.nn.attention import SDPBackend

    from examples.python.gpt2.with_tsuba import WithTsuba

    sides = {
        "cuDNN": peer_with(SDPBackend.CUDNN_ATTENTION),
        "flash": peer_with(SDPBackend.FLASH_ATTENTION),
        "Tsuba": trainer_of(WithTsuba("cuda")),
    }
    batch = batch_for(sides["Tsuba"])
    losses = {name: [trainer.step(*batch)] for name, trainer in sides.items()}
    # The graphs can share their memory, since a step has used its gradients before the next side's begins.
    pool = torch.cuda.graph_pool_handle()
    for trainer in sides.values():
        trainer.capture(*batch, pool=pool, stream=torch.cuda.current_stream())

    def steps_of(name: str) -> Callable[[], None]:
        # Several steps in a row, so that time on the host counts where the GPU has to wait for it.
        return lambda: losses[name].extend(sides[name].step(*batch) for _ in range(STEPS))

    times = device_seconds({name: steps_of(name) for name in sides}, ROUNDS)
    seconds = {name: time / STEPS for name, time in times.items()}
    ours, theirs = torch.stack(losses["Tsuba"]), torch.stack(losses["cuDNN"])
    expect(ours[-1] < ours[0] - 1 and (ours - theirs).abs().max() < 0.03, f"the losses are {ours} and {theirs}")
    details = {"tokens/s": batch[0].numel() / seconds["Tsuba"], **{f"{name} ms": 1e3 * seconds[name] for name in sides}}
    return Measurement(seconds["Tsuba"], min(seconds["cuDNN"], seconds["flash"]), details)


@benchmark(peer="torch.compile with fused AdamW, a CUDA graph, and the faster of its attentions", target=1.1)
def gpt2_train() -> Measurement:
    require_gpu()
    torch = require("torch")
    # A compiled model's gradients stay tied to the stream of its first step, and no graph captures the default one.
    with torch.cuda.stream(torch.cuda.Stream()):
        return measure_steps()
