"""The rest of a layer, as PyTorch's users call it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.harness import Measurement, benchmark, expect, require
from benchmarks.shapes import cold_seconds
from benchmarks.suites.memory_bound import expect_close, start

TOKENS, CLASSES = 8192, 128256
MODES = ("default", "max-autotune-no-cudagraphs")


@benchmark(peer="torch.compile", target=1.6)
def cross_entropy() -> Measurement:
    """The mean loss of `bf16` logits and its `backward()`, as far as `logits.grad`."""
    _, torch = start()
    require("triton")
    logits = torch.randn(TOKENS, CLASSES, device="cuda", dtype=torch.bfloat16).mul_(2).requires_grad_()
    labels = torch.randint(CLASSES, (TOKENS,), device="cuda")

    def theirs(logits: Any, labels: Any) -> Any:
        return torch.nn.functional.cross_entropy(logits.float(), labels)

    def step(loss_of: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
        (loss := loss_of(logits, labels)).backward()
        gradient, logits.grad = logits.grad, None
        return loss, gradient

    forms = {mode: torch.compile(theirs, mode=mode, dynamic=False) for mode in MODES}
    runs = {name: partial(step, form) for name, form in forms.items()}
    runs["Tsuba"] = partial(step, require("tsuba.torch.layers").cross_entropy)

    exact_loss, rows = theirs(logits.detach(), labels), slice(0, None, 31)
    chances = logits.detach()[rows].double().softmax(1)
    is_label = torch.arange(CLASSES, device="cuda") == labels[rows, None]
    for name, run in runs.items():
        loss, gradient = run()
        expect(abs(loss - exact_loss) < 1e-4, f"the loss of {name} is wrong")
        for part in (is_label, ~is_label):
            expect_close(gradient[rows] * part, (chances - is_label.double()) / TOKENS * part, 5e-3, name)
    times = cold_seconds(runs)
    seconds, best = times.pop("Tsuba"), min(times, key=times.__getitem__)
    return Measurement(seconds, times[best], {"GB/s": 2 * logits.nbytes / seconds / 1e9, "at": best})
