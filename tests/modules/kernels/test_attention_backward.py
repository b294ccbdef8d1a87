"""Attention's backward pass against PyTorch's in float64. Runs on the CPU are checked."""

import os

import pytest

import tsuba
from tests.modules.kernels.test_matmul import library

torch = pytest.importorskip("torch")

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}
# Each has the target that the CPU device imitates, `causal`, the type, the size of a head, and `deterministic`.
ON_CPU = [("90a", True, "f16", 64, False)]
EVERY = [(causal, kind, size) for causal, kind in [(True, "f16"), (False, "bf16")] for size in (64, 128, 256)]
if os.environ.get("TSUBA_TEST_EVERY_TARGET"):
    ON_CPU = [(sm, *form, exact) for form in EVERY for sm, exact in [("90a", False), ("90a", True), (86, True)]]
FORMS = pytest.mark.parametrize(
    "form",
    [
        *(("cpu", *form) for form in ON_CPU),
        *(
            pytest.param(("cuda", "90a", *form, exact), marks=pytest.mark.gpu)
            for form in EVERY
            for exact in (False, True)
        ),
    ],
    ids=lambda form: "-".join(map(str, form)),
)


class Pass:
    def __init__(self, form):
        self.device, sm, self.causal, kind, self.size, self.deterministic = form
        kernels, self.dtype = library(self.device, sm), TYPES[kind]
        self.routine = kernels.causalAttentionBackward if self.causal else kernels.attentionBackward
        # Fewer keys than these take the deterministic form anyway.
        self.earlier = 0 if self.deterministic or self.size > 128 else 10 * self.size
        self.generator = torch.Generator().manual_seed(0)

    def draw(self, *shape):
        return torch.randn(shape, generator=self.generator).to(self.device, self.dtype)

    def operands(self, batch, heads, key_heads, queries, keys, size=None, value_size=None):
        size, keys = size or self.size, keys + (self.earlier + queries // 2 if self.earlier else 0)
        value_size = value_size or size
        shapes = [(heads, queries, size), (key_heads, keys, size), (key_heads, keys, value_size)]
        return [self.draw(batch, *shape) for shape in [*shapes, (heads, queries, value_size)]]

    def exact(self, q, k, v, dout, scale):
        """The result, the log-sum-exps and the gradients. A query with no key gives zeros."""
        leaves = [given.double().requires_grad_() for given in (q, k, v)]
        k, v = (leaf.repeat_interleave(q.shape[1] // k.shape[1], 1) for leaf in leaves[1:])
        seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=self.device)
        seen = seen.tril(k.shape[2] - q.shape[2]) if self.causal else seen
        scores = leaves[0] @ k.mT * scale
        out = (scores.masked_fill(~seen, -1e300).softmax(3) * seen) @ v
        logs = scores.detach().masked_fill(~seen, -torch.inf).logsumexp(3)
        return out.detach().to(self.dtype), logs.float(), torch.autograd.grad(out, leaves, dout.double())

    def check(self, q, k, v, dout, scale=0.125, into=None, slack=1):
        out, logs, wanted = self.exact(q, k, v, dout, scale)
        found = into or [torch.full_like(given, torch.nan) for given in (q, k, v)]
        self.routine.launch(q, k, v, out, logs, dout, None, *found, scale, self.deterministic)
        # Rounding `out` shifts the gradients of q and k, even where they are exactly 0.
        largest = max((float(gradient.abs().max()) for gradient in wanted if gradient.numel()), default=0)
        for name, got, gradient in zip("qkv", found, wanted, strict=True):
            allowed = torch.finfo(self.dtype).eps * slack * (gradient.abs() + largest)
            assert ((got - gradient).abs() <= allowed).all(), (name, q.shape, k.shape)
        return found


@FORMS
def test_ragged_and_empty_sizes(form):
    backward = Pass(form)
    sizes = [(1, 1, 1, 1, 1), (1, 1, 1, 261, 261), (2, 4, 2, 9, 20), (1, 1, 1, 70, 300), (1, 2, 1, 150, 3)]
    sizes += [(0, 1, 1, 4, 4), (1, 1, 1, 0, 5), (1, 1, 1, 5, 0)]
    if backward.device == "cuda":
        sizes += [(2, 8, 4, 1024, 1024), (2, 8, 8, 777, 1301), (1, 3, 1, 3000, 100)]
    for shape in sizes:
        backward.check(*backward.operands(*shape))


@FORMS
def test_heads_may_be_narrower_and_values_may_have_their_own_size(form):
    backward = Pass(form)
    for size, value_size in [(backward.size // 2 + 8, 32), (32, backward.size - 8)]:
        backward.check(*backward.operands(1, 2, 1, 40, 50, size, value_size))


@FORMS
def test_scores_far_below_zero_give_no_weight_to_keys_past_the_edge(form):
    backward = Pass(form)
    q, k, v, dout = backward.operands(1, 1, 1, 20, 45)
    q[..., 0], k[..., 0] = -40, 40
    backward.check(q, k, v, dout, slack=8)


@FORMS
def test_widely_spread_scores(form):
    backward = Pass(form)
    q, k, v, dout = backward.operands(1, 1, 1, 40, 150)
    backward.check(q * 4, k * 4, v, dout, slack=4)


@FORMS
def test_all_may_be_parts_of_fused_tensors_and_leave_the_rest_alone(form):
    backward = Pass(form)
    tokens = 19 + backward.earlier
    fused = backward.draw(2, tokens + 5, 3, 2, backward.size)
    fused[:, tokens:] = torch.nan
    gradients = torch.full_like(fused, 7)
    (q, k, v), (dq, dk, dv) = (whole[:, :tokens].permute(2, 0, 3, 1, 4) for whole in (fused, gradients))
    q, into = q[:, :, :19], [dq[:, :, :19], dk, dv]
    backward.check(q, k, v, backward.draw(2, 19, 2, backward.size).transpose(1, 2), into=into)
    assert (gradients[:, tokens:] == 7).all() and (dq[:, :, 19:] == 7).all()
    # These share 8 elements of each token with `dq` on one side, or with the next token's `dq` on the other.
    for shift in (2 * backward.size - 8, 4 * backward.size + 8):
        dv = dq.as_strided(dq.shape, dq.stride(), shift)
        with pytest.raises(tsuba.TsubaError, match="overlaps"):
            backward.check(q, k, v, q, into=[into[0], torch.empty_like(k), dv])


@FORMS
def test_any_other_layout_goes_through_scratch(form):
    backward = Pass(form)
    q, k, v, dout = backward.operands(1, 2, 2, 11, 13, backward.size - 3)
    backward.check(q.mT.contiguous().mT, k, v, dout[..., :1].expand_as(dout))


@FORMS
def test_a_query_of_nan_spoils_no_other_query_or_head(form):
    backward = Pass(form)
    q, k, v, dout = backward.operands(1, 2, 2, 30, 30)
    q[0, 0, 7] = torch.nan
    out, logs, _ = backward.exact(q, k, v, dout, 0.125)
    dq, dk, dv = backward.routine(q, k, v, out, logs, dout, None, 0.125, backward.deterministic)
    assert (
        dq.isnan().any(3).nonzero().tolist() == [[0, 0, 7]] and dk[0, 1].isfinite().all() and dv[0, 1].isfinite().all()
    )


@FORMS
def test_shapes_that_disagree_are_refused(form):
    backward = Pass(form)
    q, k, v, dout = backward.operands(1, 2, 2, 8, 8)
    right = [q, k, v, *backward.exact(q, k, v, dout, 0.125)[:2], dout]
    for position in range(len(right)):
        wrong = [given[:, :, :7] if place == position else given for place, given in enumerate(right)]
        with pytest.raises(tsuba.TsubaError) as raised:
            backward.routine(*wrong, None, 0.125, backward.deterministic)
        assert raised.value.code == "expects"


@pytest.mark.gpu
@pytest.mark.parametrize(("causal", "kind", "size"), EVERY)
def test_the_deterministic_form_gives_the_same_bits(causal, kind, size):
    backward = Pass(("cuda", "90a", causal, kind, size, True))
    operands = backward.operands(2, 8, 2, 1500, 1500)
    first, *others = (backward.check(*operands) for _ in range(4))
    assert all(torch.equal(*pair) for found in others for pair in zip(first, found, strict=True))
