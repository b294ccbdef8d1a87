"""Tiny random models from Transformers, on Tsuba's attention and on their own."""

import copy

import pytest
import torch

from tests.docs.pages import block
from tests.runtime.cuda.support import refused
from tests.torch.attending import is_thorough, library, only_if_thorough  # noqa: F401

pytestmark = pytest.mark.usefixtures("library")
SIZES = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
DECODER = {**SIZES, "num_key_value_heads": 1, "head_dim": 64, "initializer_range": 0.2, "pad_token_id": 0}


def models(device, kind, family="AutoModelForCausalLM", **settings):
    """Ours in f16, and theirs in f32 with the same weights."""
    transformers = pytest.importorskip("transformers")
    config = transformers.AutoConfig.for_model(kind, **settings)
    ours = getattr(transformers, family).from_config(config, attn_implementation="eager").to(device).half().eval()
    theirs = copy.deepcopy(ours).float()
    exec(block("attention.md#transformers python"), {"model": ours})
    assert (ours.config._attn_implementation, theirs.config._attn_implementation) == ("tsuba", "eager")
    return ours, theirs


def batch(device, is_padded=True):
    mask = torch.arange(12, device=device) >= torch.tensor([[0], [5 * is_padded]], device=device)
    return {"input_ids": torch.randint(3, 50, (2, 12), device=device), "attention_mask": mask.long()}


def assert_near(found, wanted):
    torch.testing.assert_close(found.float(), wanted, atol=0.01 * wanted.abs().max().item(), rtol=0)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("is_padded", [True, False])
def test_generation_with_a_cache(device, cache, is_padded):
    if not is_padded:
        only_if_thorough(device)
    ours, theirs = models(device, "llama", **DECODER)
    given = batch(device, is_padded)
    settings = {"output_logits": True, "return_dict_in_generate": True, "disable_compile": True, "eos_token_id": None}
    made = ours.generate(**given, max_new_tokens=3, do_sample=False, cache_implementation=cache, **settings)
    mask = torch.nn.functional.pad(given["attention_mask"], (0, 3), value=1)
    wanted = theirs(made.sequences, mask, position_ids=(mask.cumsum(1) - 1).clamp(0)).logits[:, -4:-1]
    assert_near(torch.stack(made.logits, 1), wanted)


def test_training(device):
    given = batch(device, is_thorough(device))
    labels = given["input_ids"].masked_fill(given["attention_mask"].roll(1, 1) * given["attention_mask"] == 0, -100)
    both = models(device, "llama", **DECODER)
    for model in both:
        model.train()(**given, labels=labels).loss.backward()
    for ours, theirs in zip(*(model.parameters() for model in both), strict=True):
        assert_near(ours.grad, theirs.grad)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("mistral", {**DECODER, "sliding_window": 4}),
        ("gpt_oss", {**DECODER, "sliding_window": 4, "num_local_experts": 1, "num_experts_per_tok": 1}),
        ("bert", SIZES | {"initializer_range": 0.2}),
        ("gpt2", {"vocab_size": 50, "n_embd": 32, "n_head": 2, "n_layer": 2, "initializer_range": 0.2}),
        ("t5", {"vocab_size": 50, "d_model": 32, "d_ff": 32, "num_layers": 1, "num_heads": 2}),
    ],
)
def test_other_models(device, kind, settings):
    only_if_thorough(device)
    given = batch(device)
    is_real = given["attention_mask"].bool()
    given |= {"decoder_input_ids": given["input_ids"]} if kind == "t5" else {}
    with torch.no_grad():
        assert_near(*(model(**given)[0][is_real] for model in models(device, kind, "AutoModel", **settings)))


def test_an_option_that_would_change_the_result_is_not_ignored(device):
    ours, _ = models(device, "llama", **DECODER)
    with refused("unsupported", "softcap"):
        ours(**batch(device), softcap=30.0)
