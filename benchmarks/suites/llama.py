"""The Llama example, as it writes one sequence with random weights of Llama 3.2 1B's shape."""

import json
import shutil
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.harness import Measurement, benchmark, expect, require, require_gpu
from benchmarks.suites import node

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples/packages/llama/src"
CONFIG = {
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "vocab_size": 128256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "tie_word_embeddings": True,
}
PROMPT, CONTEXT = 128, 256
GROUP = 8
"""A time is the median over so many tokens in a row, as in `llama_host/main.ts`."""
PEERS = {"tuned": (True, False), "tuned SDPA": (True, True), "cuBLAS": (False, False)}
"""Whether each has coordinate descent tuning, and whether its attention is `scaled_dot_product_attention`."""


@contextmanager
def example(weights: dict[str, Any], prompt: int, context: int) -> Iterator[tuple[node.Round, Path]]:
    """Gives its rounds, and the folder in which each leaves its results."""
    with node.package() as folder:
        shutil.rmtree(folder / "src")
        shutil.copytree(EXAMPLE, folder / "src", ignore=shutil.ignore_patterns("chat*", "hub.ts"))
        shutil.copy(HERE / "llama_host/main.ts", folder / "src")
        (folder / "config.json").write_text(json.dumps(CONFIG))
        require("safetensors.torch").save_file(weights, folder / "model.safetensors")
        with node.rounds_of(sys.executable, "-m", "tsuba", "run", folder, "--", folder, prompt, context) as rounds:
            rounds()
            yield rounds, folder


def checked_rounds(peer: Any, tuned: bool, folder: Path, prompt: int) -> node.Round:
    """The peer first reads the tokens that the example wrote, and must come to the same logits."""
    torch, step = require("torch"), peer.graphed(tuned)
    tokens = json.loads((folder / "tokens.json").read_text())
    peer.position.zero_()
    for token in tokens:
        peer.token.fill_(token)
        step()
    ours, theirs = torch.frombuffer(bytearray((folder / "logits").read_bytes()), dtype=torch.float32), peer.logits[0]
    error = ((theirs.cpu() - ours).norm() / ours.norm()).item()
    expect(error < 0.06, f"the logits differ by {error:.3f} of their size")

    def one() -> list[float]:
        peer.position.fill_(prompt)
        events = [torch.cuda.Event(enable_timing=True) for _ in range((len(tokens) - prompt) // GROUP)]
        for event in events:
            for _ in range(GROUP):
                step()
            event.record()
        torch.cuda.synchronize()
        return [statistics.median(start.elapsed_time(end) for start, end in pairwise(events)) / GROUP / 1e3]

    return one


@benchmark(peer="torch.compile with a static cache and a CUDA graph", target=1.4)
def llama_decode() -> Measurement:
    require_gpu()
    torch, peers = require("torch"), require("benchmarks.suites._llama_peer")
    weights = peers.random_weights(CONFIG, "cuda")
    with example(weights, PROMPT, CONTEXT) as (ours, folder):
        theirs = [
            checked_rounds(peers.Peer(CONFIG, weights, CONTEXT, sdpa), tuned, folder, PROMPT)
            for tuned, sdpa in PEERS.values()
        ]
        seconds, *peer_seconds = node.medians([ours, *theirs], 9)
    card = torch.cuda.get_device_properties(0)
    rate = sum(weight.nbytes for weight in weights.values()) / seconds
    details = {
        "GB/s": rate / 1e9,
        "% of bandwidth": 100 * rate / (card.memory_clock_rate * 250 * card.memory_bus_width),
    }
    details |= {f"{name} us": taken * 1e6 for name, taken in zip(PEERS, peer_seconds, strict=True)}
    return Measurement(seconds, min(peer_seconds), details)
