"""The examples of tiles against float64, at random ragged sizes. Runs on the CPU are checked."""

import numpy as np
import pytest

import tsuba
from tests.modules.support import ROOT, install, needs_node
from tests.modules.tiles.forms import forms, launch, ragged_sizes, whole_numbers
from tests.tensorcore.support import DTYPES, need_hopper, product
from tests.workspaces import tsuba as command
from tests.workspaces import write_workspace

SOURCES = ROOT / "examples/packages/tiles/src"


def example(name, device, sm, made=None):
    """With `made`, that is the file's one kernel."""
    source = (SOURCES / f"{name}.ts").read_text("utf-8")
    if made:
        source = f"{source[: source.index('export const ')]}export const made = {made};"
    if device == "cpu":
        return tsuba.compile(source, device="cpu", sm=sm, checked=True)
    if sm == "90a":
        need_hopper(device)
        return tsuba.compile(source)
    return tsuba.compile(source.replace('targetHas("90a")', "false").replace("tile: [128,", "maxSm: 80, tile: [128,"))


def exact_attention(q, k, v, is_seen, change=lambda scores: scores):
    queries, keys = np.indices((q.shape[2],) * 2)
    scores = np.where(is_seen(queries, keys), change(product(q, k.swapaxes(2, 3)) * 0.1), -np.inf)
    weights = np.exp(scores - scores.max(3, keepdims=True))
    return weights @ v.astype(np.float64) / weights.sum(3, keepdims=True)


def heads_for(device):
    """The later keys are longer, so that peaks have to rise."""
    generator = np.random.default_rng(1)
    for (tokens,) in ragged_sizes(generator, device, 128):
        shape = (1, 2, tokens, 128) if device == "cpu" else (3, 7, tokens, 128)
        q, k, v = generator.standard_normal((3, *shape))
        yield [x.astype(np.float16) for x in (q, k * np.geomspace(1, 30, tokens)[:, None], v)]


@forms()
def test_gemm(device, sm):
    made = f'makeGemm("made", (sum, row, column) => sum + ((row + column) % 3), {90 if sm == "90a" else sm})'
    kernel, generator = example("gemm", device, sm, made).made, np.random.default_rng(0)
    for m, n, k in ragged_sizes(generator, device, 128, 256, 64):
        a, b = whole_numbers(generator, "bf16", m, k), whole_numbers(generator, "bf16", k, n)
        expected = (product(a, b) + np.indices((m, n)).sum(0) % 3).astype(DTYPES["bf16"])
        np.testing.assert_array_equal(launch(kernel, a, b, np.zeros_like(expected)), expected.astype(np.float64))


@forms("90a")
def test_causal_attention(device, sm):
    kernel = example("attention", device, sm, 'makeAttention("made", true)').made
    for q, k, v in heads_for(device):
        out = kernel.device.alloc(q.shape, "f16")
        kernel.launch(
            *map(kernel.device.upload, (q, k, v)), out, 0.1, grid=2 if (device, sm) == ("cpu", "90a") else None
        )
        np.testing.assert_allclose(tsuba.gather(out), exact_attention(q, k, v, np.greater_equal), atol=4e-3)


@forms()
def test_attention(device, sm):
    kernel = example("attention", device, sm, 'makeAttention("made", false)').made
    for q, k, v in heads_for(device):
        out = kernel.device.alloc(q.shape, "f16")
        kernel.launch(*map(kernel.device.upload, (q, k, v)), out, 0.1)
        np.testing.assert_allclose(tsuba.gather(out), exact_attention(q, k, v, lambda i, _: i >= 0), atol=4e-3)


@forms()
def test_window(device, sm):
    """The hardware's tanh has about 11 bits, and the cap multiplies its error."""
    kernel = example("window", device, sm).windowAttention
    for q, k, v in heads_for(device):
        for window in (1, 100, 256):
            out = kernel.device.alloc(q.shape, "f16")
            kernel.launch(*map(kernel.device.upload, (q, k, v)), out, 0.1, window, 20)
            exact = exact_attention(
                q, k, v, lambda i, j, n=window: (j <= i) & (i < j + n), lambda s: 20 * np.tanh(s / 20)
            )
            np.testing.assert_allclose(tsuba.gather(out), exact, atol=2e-2)


@pytest.mark.parametrize(("name", "most"), [("gemm", 25), ("attention", 50), ("window", 55)])
def test_the_kernels_are_short(name, most):
    source = (SOURCES / f"{name}.ts").read_text("utf-8")
    lines = [line for line in source.rpartition('.js";')[2].splitlines() if line and not line.startswith("/**")]
    assert len(lines) <= most and max(map(len, lines)) <= 120


@needs_node
def test_the_program_runs(tmp_path):
    files = {f"src/{name}": (SOURCES / name).read_text("utf-8") for name in ("main.ts", "gemm.ts")}
    package = write_workspace(tmp_path, files=files, sm=90)
    install(tmp_path, "koffi", "esbuild")
    assert command("run", package, "--device", "cpu").stdout == "7 6 5 4 3 2 1 0\n15 14 13 12 11 10 9 8\n"


@pytest.mark.gpu
@pytest.mark.parametrize(("sm", "candidate"), [*((90, i) for i in range(1, 6)), *((80, i) for i in range(1, 4))])
def test_every_candidate_for_tuning_multiplies(sm, candidate):
    need_hopper("cuda")
    source = (SOURCES / "gemm.ts").read_text("utf-8").replace("(maxSm)[0]", f"(maxSm)[{candidate}]")
    kernel, generator = tsuba.compile(source.replace("=> sum);", f"=> sum, {sm});")).gemm, np.random.default_rng(0)
    a, b = whole_numbers(generator, "bf16", 700, 333), whole_numbers(generator, "bf16", 333, 901)
    expected = product(a, b).astype(DTYPES["bf16"])
    np.testing.assert_array_equal(launch(kernel, a, b, np.zeros_like(expected)), expected.astype(np.float64))
