"""The Llama example, against Transformers and as a chat. With TSUBA_TEST_DOWNLOADS=1 it also gets a real model."""

import hashlib
import json
import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy
import pytest

from tests.modules.support import NODE_MODULES, ROOT, install, needs_node, passed
from tests.sources import DEVICES, SLOW_DEVICES
from tests.workspaces import tsuba

pytestmark = needs_node

SHAPE = {
    "hidden_size": 96,
    "intermediate_size": 136,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "vocab_size": 263,
    "initializer_range": 0.1,
}
SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
ANSWER = "né🙂!"
"""No byte comes twice, so each can decide the next."""
END, OTHER_END = 256, 257
TIMEOUT = 400
"""The first run compiles about twenty kernels."""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    root = tmp_path_factory.mktemp("llama")
    shutil.copy(ROOT / "examples/tsuba.workspace.json", root)
    shutil.copytree(ROOT / "examples/packages/llama", root / "packages/llama", ignore=lambda *_: ["generated"])
    (root / "packages/logits/src").mkdir(parents=True)
    (root / "packages/logits/tsuba.json").write_text('{"schema": 1, "name": "logits"}')
    shutil.copy(Path(__file__).with_name("logits.ts"), root / "packages/logits/src/main.ts")
    install(root)
    return root / "packages"


def random_model(**settings):
    """In `f32`, with weights that `bf16` holds exactly."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(1)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SHAPE | settings)).requires_grad_(False)
    for weight in model.parameters():
        weight.copy_((weight + torch.randn_like(weight) / 4 * (weight.ndim == 1)).bfloat16())
    return model


def logits_of(model, tokens):
    torch = pytest.importorskip("torch")
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].float().numpy()


def logits_after(packages, device, folder, sequences, scratch):
    (scratch / "sequences.json").write_text(json.dumps(sequences))
    files = scratch / "sequences.json", scratch / "logits"
    tsuba("run", packages / "logits", "--device", device, "--", folder, *files, timeout=TIMEOUT)
    return numpy.fromfile(scratch / "logits", "f4").reshape(len(sequences), -1)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | changes))


@pytest.mark.parametrize("device", SLOW_DEVICES)
def test_prompts_and_turns_give_the_logits_of_transformers(packages, device, tmp_path):
    model = random_model(rope_parameters={"rope_theta": 500.0, **SCALING})
    tokens = numpy.random.default_rng(1).integers(263, size=30).tolist()
    # A prompt, a step, two more turns, and a turn that takes back some of those before.
    sequences = [tokens[:9], tokens[:10], tokens[:19], tokens[:28], tokens[:12] + tokens[21:]]
    expected = [logits_of(model, sequence)[-1] for sequence in sequences]
    model.bfloat16().save_pretrained(tmp_path, max_shard_size="200KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    numpy.testing.assert_allclose(logits_after(packages, device, tmp_path, sequences, tmp_path), expected, atol=0.08)


@pytest.mark.parametrize("device", DEVICES)
def test_steps_give_the_logits_of_transformers(packages, device, tmp_path):
    """With more columns than a block has threads for, and more keys than attention takes at once."""
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 128}
    rope = {"rope_parameters": {"rope_theta": 500.0, **SCALING}}
    model = random_model(num_hidden_layers=1, intermediate_size=2056, tie_word_embeddings=True, **heads, **rope)
    tokens = numpy.random.default_rng(2).integers(263, size=135).tolist()
    expected = logits_of(model, tokens)
    model.bfloat16().save_pretrained(tmp_path)
    edit(tmp_path / "config.json", rope_parameters=None, rope_theta=500.0, rope_scaling=SCALING)
    found = logits_after(packages, device, tmp_path, [tokens[: end + 1] for end in range(135)], tmp_path)
    numpy.testing.assert_allclose(found, expected, atol=0.02)


@pytest.fixture(scope="module")
def parrot(tmp_path_factory):
    """A model whose tokens are bytes, and which follows a colon with `ANSWER`."""
    folder, model = tmp_path_factory.mktemp("parrot"), random_model(eos_token_id=END)
    for name, weight in model.named_parameters():
        if re.search("o_proj|down_proj|lm_head|norm", name):
            weight.fill_("norm" in name)
    for token, following in zip(f":{ANSWER}".encode(), [*ANSWER.encode(), OTHER_END], strict=True):
        model.lm_head.weight[following] = 10 * model.model.embed_tokens.weight[token]
    model.bfloat16().save_pretrained(folder)
    edit(folder / "generation_config.json", eos_token_id=[END, OTHER_END])

    letters = pytest.importorskip("transformers.convert_slow_tokenizer").bytes_to_unicode()
    tokenizer = {
        "model": {"type": "BPE", "vocab": {letter: byte for byte, letter in letters.items()}, "merges": []},
        "added_tokens": [{"id": END + i, "content": f"<end{i}>", "special": True} for i in range(2)],
        "normalizer": None,
        **{key: {"type": "ByteLevel"} for key in ["pre_tokenizer", "post_processor", "decoder"]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    template = "{% for m in messages %}{{ m.content }}{{ ':' if m.role == 'user' else '<end1>' }}{% endfor %}"
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}), "utf-8-sig")
    return folder


def chat(packages, *arguments, typed="", device="cpu", status=0, **environment):
    if not (NODE_MODULES / "@huggingface/hub").is_dir():
        pytest.skip("needs `npm install`")
    command = "run", packages / "llama", "--device", device, "--", *arguments
    return tsuba(*command, input=typed, env=environment, status=status, encoding="utf-8", timeout=TIMEOUT)


@pytest.mark.parametrize("device", DEVICES)
def test_a_chat_keeps_its_cache_and_writes_whole_characters(packages, parrot, device):
    typed = "one\n\ntwo\r\na <end0>\nsix\nten\n/new\nten\n"
    done = chat(packages, parrot, "--context", 34, typed=typed, device=device)
    # The third answer ends inside its emoji, and the fourth message has no room.
    assert done.stdout == f"{ANSWER}\n{ANSWER}\nné\n\n{ANSWER}\n"
    counts = re.findall(r"read (\d+) tokens and wrote (\d+)", done.stderr)
    assert counts == [("4", "8"), ("4", "8"), ("4", "5"), ("0", "0"), ("4", "8")]
    assert done.stderr.count("The context of 34 tokens is full") == 2
    assert "Leave out <end0>" in done.stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rope_parameters": {"rope_type": "yarn"}}, 'rope_type is "yarn", and this program needs "default" or'),
        ({"head_dim": 80}, "head_dim is 80, and this program needs 64 or 128"),
        ({"intermediate_size": 144}, "has the shape [136,96], and config.json says [144,96]"),
    ],
)
def test_a_model_is_refused_with_the_cause(packages, parrot, tmp_path, changes, message):
    shutil.copytree(parrot, tmp_path / "model")
    edit(tmp_path / "model/config.json", **changes)
    assert message in chat(packages, tmp_path / "model", status=1).stderr


def test_a_download_is_checked_and_kept(packages, parrot, tmp_path):
    files = {path.name: path.read_bytes() for path in parrot.iterdir()}
    listing = [{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files.items()]
    listing = [entry | {"lfs": {"oid": hashlib.sha256(files[entry["path"]]).hexdigest()}} for entry in listing]
    served, asked = files | {"main": json.dumps(listing).encode()}, []
    served["model.safetensors"] = bytes(len(files["model.safetensors"]))

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path.split("?")[0].split("/")[-1])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(served[asked[-1]])

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "HF_TOKEN": ""}
        try:
            assert "model.safetensors did not arrive whole" in chat(packages, "some/parrot", status=1, **hub).stderr
            served |= files
            assert "Downloading model.safetensors" in chat(packages, "some/parrot", **hub).stderr
            assert asked.count("config.json") == 1
            asked.clear()
            assert chat(packages, "some/parrot", "--tokens", 3, typed="one", **hub).stdout == "né\n"
            assert asked == []
        finally:
            server.shutdown()


@pytest.mark.gpu
def test_its_own_tests_pass(packages):
    """On the CPU device, their checked build would take as long as all of the above."""
    assert passed(tsuba("test", packages / "llama", "--device", "cuda", timeout=TIMEOUT).stdout) == 2


@pytest.mark.skipif(not os.environ.get("TSUBA_TEST_DOWNLOADS"), reason="downloads 270 MB; set TSUBA_TEST_DOWNLOADS=1")
@pytest.mark.parametrize("device", DEVICES)
def test_smollm2_gives_the_logits_of_transformers(packages, device, tmp_path):
    """The example must be as near to Transformers in `f32` as Transformers in `bf16` is."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    question, home = "What is the capital of France?", os.environ.get("HF_HOME", str(tmp_path))
    said = chat(packages, "--temperature", 0, "--tokens", 12, typed=question, device=device, HF_HOME=home).stdout
    folder = Path(home, "tsuba-llama/HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    exact, rounded = (
        transformers.LlamaForCausalLM.from_pretrained(folder, dtype=dtype) for dtype in (torch.float32, torch.bfloat16)
    )
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
    )
    tokens, first = (
        exact.generate(**prompt, max_new_tokens=12, do_sample=False)[0].tolist(),
        len(prompt["input_ids"][0]),
    )
    assert said == tokenizer.decode(tokens[first:], skip_special_tokens=True) + "\n"

    sequences = [tokens[:end] for end in range(first, len(tokens) + 1)]
    expected = logits_of(exact, tokens)[first - 1 :]
    ours = abs(logits_after(packages, device, folder, sequences, tmp_path) - expected)
    theirs = abs(logits_of(rounded, tokens)[first - 1 :] - expected)
    print(
        f"\n{said}Logits of up to {abs(expected).max():.1f} differ by {ours.mean():.3f} on average and {ours.max():.3f}"
    )
    print(f"at most. Those of Transformers in bf16 differ by {theirs.mean():.3f} and {theirs.max():.3f}.")
    assert ours.mean() <= theirs.mean()
    assert ours.max() <= 1.5 * theirs.max()
