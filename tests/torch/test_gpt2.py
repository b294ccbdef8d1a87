"""The example that trains GPT-2."""

import re
import shlex

import pytest
import torch

from examples.python.gpt2 import __main__ as example
from examples.python.gpt2.model import GPT2, SIZES
from examples.python.gpt2.with_pytorch import WithPyTorch
from examples.python.gpt2.with_tsuba import WithTsuba
from tests.docs.pages import block
from tests.sources import SLOW, SLOW_DEVICES

TINY = ["--size", "tiny", "--device", "cpu"]


def arguments_of(line):
    return shlex.split(line, comments=True)[3:]


def losses_in(printed):
    return [(float(ours), float(theirs)) for ours, theirs in re.findall(r"loss (\S+)  PyTorch's (\S+)", printed)]


@pytest.mark.parametrize("operations", [pytest.param(WithTsuba, marks=SLOW), lambda device: WithPyTorch()])
def test_the_tiny_model_learns_as_pytorchs_does(operations, capsys, tmp_path, monkeypatch):
    """With PyTorch on both sides, it tests the program around the kernels."""
    monkeypatch.setattr(example, "WithTsuba", operations)
    command = block("examples/README.md#training-gpt-2 sh").splitlines()[-1]
    example.main([*arguments_of(command), "--compare", "--save", str(tmp_path / "weights.pt")])
    losses = losses_in(capsys.readouterr().out)
    assert losses[-1][0] < losses[0][0] - 0.3 and all(abs(ours - theirs) < 0.005 for ours, theirs in losses)
    GPT2(SIZES["tiny"], WithPyTorch()).load_state_dict(torch.load(tmp_path / "weights.pt"))


@pytest.mark.gpu
def test_the_whole_model_learns_as_pytorchs_does(capsys):
    example.main(["--steps", "20", "--compare"])
    losses = losses_in(capsys.readouterr().out)
    assert losses[-1][0] < losses[0][0] - 1 and all(abs(ours - theirs) < 0.02 for ours, theirs in losses)


@pytest.mark.parametrize("place", SLOW_DEVICES)
def test_every_gradient_is_pytorchs(place):
    """AdamW hardly notices a gradient's size, so losses alone would not show a wrong one."""
    size, batch = (SIZES["tiny"], 2) if place == "cpu" else (SIZES["124M"]._replace(layers=2, vocabulary=8192), 8)
    torch.manual_seed(0)
    with torch.device(place):
        ours, theirs = GPT2(size, WithTsuba(place)).bfloat16(), GPT2(size, WithPyTorch())
        tokens, labels = torch.randint(size.vocabulary, [2, batch, size.context])
    theirs.load_state_dict(ours.state_dict())
    expected = torch.autograd.grad(theirs(tokens, labels), list(theirs.parameters()))
    for model in (ours, torch.compile(ours, fullgraph=True, backend="aot_eager"))[: 1 + (place == "cuda")]:
        found = torch.autograd.grad(model(tokens, labels), list(ours.parameters()))
        for (name, _), one, other in zip(ours.named_parameters(), found, expected, strict=True):
            assert (one - other).norm() < 0.02 * other.norm(), name


def test_bad_input_is_named_before_any_training(tmp_path, capsys):
    (short := tmp_path / "short.txt").write_text("\ufeffA few words.\r\n", "utf-8")
    (binary := tmp_path / "binary").write_bytes(b"\xff\xfe")
    for arguments, words in [
        ([short], "has 5 tokens"),
        ([binary], "binary cannot be read"),
        ([tmp_path / "absent"], "absent cannot be read"),
        (["--steps", "0"], "1 or more"),
        (["--save", short], "a new file"),
    ]:
        with pytest.raises(SystemExit) as stopped:
            example.main([*TINY, *map(str, arguments)])
        assert words in f"{stopped.value} {capsys.readouterr().err}"
