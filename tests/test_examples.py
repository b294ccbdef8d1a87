"""The examples' own tests and programs. `training` and `fractal` run with the tests of tensors and of WebGPU."""

import json
import re
import shutil
import string

import numpy
import pytest

from tests.modules.support import ROOT, install, needs_node, needs_tsc, passed, tsc
from tests.sources import DEVICES
from tests.workspaces import tsuba

pytestmark = needs_node

EXAMPLES = ROOT / "examples"
PACKAGES = sorted(path.parent.name for path in EXAMPLES.glob("packages/*/tsuba.json"))

# A program's arguments, and a pattern for what it prints.
PROGRAMS = {
    "vector-add": ([], "11 22 33\n"),
    "matmul": ([], "58 64\n139 154\n"),
    "reduction": ([], "terms from 1 down to 1e-10 give π ≈ 3.1416\n"),
    "stencil": ([], "wrote edges.png\n"),
    "sort": ([], "1 1 3 4 5\n2 3 5 6 9\nquartiles of a sine: -0.71 -?0.00 0.71\n"),
    "ray-tracer": (["small.png", 32, 18], "wrote small.png\n"),
    "n-body": ([], r"(.*\n){3}after 4/4 of a year the first planet is at 1.00, -?0.0\d\n"),
    "moe": ([], r"512 tokens made 1024 choices, by expert:( \d+){8}\n"),
}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    root = tmp_path_factory.mktemp("examples") / "examples"
    shutil.copytree(EXAMPLES, root, ignore=shutil.ignore_patterns("node_modules", "generated"))
    install(root)
    return root / "packages"


def test_the_table_has_every_package():
    assert (
        sorted(re.findall(r"^\| \[(.+?)\]\(packages/", (EXAMPLES / "README.md").read_text("utf-8"), re.M)) == PACKAGES
    )


@needs_tsc
def test_tsc_accepts_them():
    assert tsc(cwd=EXAMPLES).stdout == ""


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [*PROGRAMS, "gpt2"])
def test_own_tests_pass(packages, name, device):
    assert passed(tsuba("test", packages / name, "--device", device).stdout) > 0


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_program_runs(packages, name, device, tmp_path):
    arguments, pattern = PROGRAMS[name]
    output = tsuba("run", packages / name, "--device", device, "--", *arguments, cwd=tmp_path).stdout
    assert re.fullmatch(pattern, output), output
    if output.startswith("wrote"):
        assert (tmp_path / output.split()[1]).read_bytes().startswith(b"\x89PNG")


def write_gpt2(folder, width=32, heads=4, layers=2, positions=16):
    """Saves a random model whose tokens are letters, and gives its last logits as a function in PyTorch."""
    torch, safetensors = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    functional = torch.nn.functional
    vocabulary = {letter: token for token, letter in enumerate(string.ascii_lowercase)}
    torch.manual_seed(1)
    tensors = {"wte.weight": torch.randn(len(vocabulary), width), "wpe.weight": torch.randn(positions, width)}
    shapes = {"ln_f": [width]}
    for h in range(layers):
        shapes |= {f"h.{h}.ln_1": [width], f"h.{h}.ln_2": [width]}
        shapes |= {f"h.{h}.attn.c_attn": [width, 3 * width], f"h.{h}.attn.c_proj": [width, width]}
        shapes |= {f"h.{h}.mlp.c_fc": [width, 4 * width], f"h.{h}.mlp.c_proj": [4 * width, width]}
    for name, shape in shapes.items():
        tensors |= {f"{name}.weight": torch.randn(shape) / 2, f"{name}.bias": torch.randn(shape[-1]) / 10}

    safetensors.save_file(tensors, folder / "model.safetensors")
    config = {"n_layer": layers, "n_head": heads, "n_embd": width, "n_positions": positions}
    (folder / "config.json").write_text(
        json.dumps({**config, "vocab_size": len(vocabulary), "layer_norm_epsilon": 1e-5})
    )
    tokenizer = {
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        "added_tokens": [],
        "normalizer": None,
        **{key: {"type": "ByteLevel"} for key in ["pre_tokenizer", "post_processor", "decoder"]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))

    def norm(x, name):
        return functional.layer_norm(x, [width], tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    def linear(x, name):
        return x @ tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def logits(text):
        x = tensors["wte.weight"][[vocabulary[letter] for letter in text]] + tensors["wpe.weight"][: len(text)]
        for h in range(layers):
            parts = linear(norm(x, f"h.{h}.ln_1"), f"h.{h}.attn.c_attn").view(len(text), 3, heads, -1)
            attended = functional.scaled_dot_product_attention(*parts.permute(1, 2, 0, 3), is_causal=True)
            x = x + linear(attended.transpose(0, 1).flatten(1), f"h.{h}.attn.c_proj")
            hidden = functional.gelu(linear(norm(x, f"h.{h}.ln_2"), f"h.{h}.mlp.c_fc"), approximate="tanh")
            x = x + linear(hidden, f"h.{h}.mlp.c_proj")
        return (tensors["wte.weight"] @ norm(x[-1], "ln_f")).numpy()

    return logits


@pytest.mark.parametrize("device", DEVICES)
def test_gpt2_writes_what_pytorch_does(packages, device, tmp_path):
    logits, text = write_gpt2(tmp_path), "tsuba"
    arguments = [tmp_path, text, "--tokens", 11, "--logits", tmp_path / "logits"]
    output = tsuba("run", packages / "gpt2", "--device", device, "--", *arguments).stdout
    numpy.testing.assert_allclose(numpy.fromfile(tmp_path / "logits", "f4"), logits(text), atol=1e-4, rtol=1e-4)
    for _ in range(11):
        text += string.ascii_lowercase[logits(text).argmax()]
    assert output == text + "\n"
