"""Trains GPT-2 from random weights, with every heavy operation on Tsuba's kernels."""

import argparse
import sys
import time
from pathlib import Path

import torch

import tsuba

from .model import SIZES
from .training import Trainer, batches_of, tokens_of
from .with_pytorch import WithPyTorch
from .with_tsuba import WithTsuba


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def options_of(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m examples.python.gpt2", description=__doc__)
    parser.add_argument("text", nargs="*", type=Path, help="UTF-8 files to train on; by default, Tsuba's own sources")
    parser.add_argument("--size", choices=SIZES, default="124M")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--steps", type=positive, default=200)
    parser.add_argument("--batch", type=positive, default=8, help="sequences in a step")
    parser.add_argument("--rate", type=float, default=3e-4, help="the highest learning rate")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compare", action="store_true", help="also train in plain PyTorch, from the same start")
    parser.add_argument("--save", type=Path, metavar="FILE", help="a new file for the trained weights")
    options = parser.parse_args(arguments)
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. Try `--device cpu --size tiny`.")
    if options.save and (options.save.exists() or not options.save.parent.is_dir()):
        parser.error(f"--save takes a new file in a folder that exists, and got {options.save}.")
    return options


def read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"{path} cannot be read as UTF-8 text: {error}")


def main(arguments: list[str] | None = None) -> None:
    options = options_of(arguments)
    size, device, steps = SIZES[options.size], options.device, options.steps
    files = options.text or sorted(Path(tsuba.__file__).parent.rglob("*.py"))
    tokens = tokens_of("\n".join(map(read, files)), size.vocabulary)
    if len(tokens) <= size.context:
        sys.exit(f"The text has {len(tokens)} tokens, and needs more than {size.context}.")
    batches = batches_of(tokens.to(device), options.batch, size.context, options.seed)
    sides = [WithTsuba(device), *[WithPyTorch()] * options.compare]
    trainers = [Trainer(size, operations, device, steps, options.rate, options.seed) for operations in sides]

    print(f"Training on {len(tokens):,} tokens. The first step of the first run compiles the kernels.", flush=True)
    losses, shown, since = [], 0, time.perf_counter()
    for step, batch in zip(range(1, steps + 1), batches, strict=False):
        losses.append(torch.stack([trainer.step(*batch) for trainer in trainers]))
        if step == 1 and device == "cuda":
            trainers[0].capture(*batch)
        if step in (1, steps) or step % 10 == 0:
            ours, *theirs = losses[-1].tolist()
            pace = (step - shown) * batch[0].numel() / (time.perf_counter() - since)
            more = f"PyTorch's {theirs[0]:.4f}" if theirs else f"{pace:,.0f} tokens/s"
            print(f"step {step:>{len(str(steps))}}/{steps}  loss {ours:.4f}  {more}", flush=True)
            shown, since = step, time.perf_counter()
    if options.compare:
        print(f"The losses differ by at most {torch.stack(losses).diff().abs().max():.4f}.")
    if options.save:
        torch.save(trainers[0].model.state_dict(), options.save)


if __name__ == "__main__":
    main()
