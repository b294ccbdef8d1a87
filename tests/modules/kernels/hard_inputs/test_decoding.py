"""Attention over a paged cache, and sampling."""

import random

import pytest
import torch

import tsuba
from tests.docs.pages import block
from tests.modules.kernels.hard_inputs.layouts import Layouts
from tests.modules.kernels.hard_inputs.support import Draw, assert_accurate, same, sweep
from tests.modules.kernels.running import library

HALVES = ["f16", "bf16"]


class Cache:
    """Pages in a shuffled order. All that no sequence has is NaN, and the table's spare places name no page."""

    def __init__(self, draw, lengths, key_heads, size, page_size, values="normal", has_heads_inside=False):
        counts = [-(-max(length, 0) // page_size) for length in lengths]
        order = torch.randperm(sum(counts) + 2, generator=torch.Generator().manual_seed(size))[2:].split(counts)
        table = torch.full((len(lengths), max(counts, default=0) + 1), 2**31 - 1, dtype=torch.int32)
        shape = (sum(counts) + 2, *((page_size, key_heads) if has_heads_inside else (key_heads, page_size)), size)
        self.k, self.v = (draw.blank(*shape).fill_(torch.nan).transpose(1, 1 + has_heads_inside) for _ in "kv")
        self.tokens = []
        for sequence, (length, pages) in enumerate(zip(lengths, order, strict=True)):
            table[sequence, : len(pages)], places = pages, torch.arange(max(length, 0))
            self.tokens.append([draw.hard(name, key_heads, len(places), size) for name in (values, "normal")])
            for cache, tokens in zip((self.k, self.v), self.tokens[-1], strict=True):
                cache[pages[places // page_size], :, places % page_size] = tokens.transpose(0, 1)
        self.table, self.lengths = table.to(draw.device), torch.tensor(lengths, dtype=torch.int32, device=draw.device)

    @property
    def arrays(self):
        return [self.k, self.v, self.table, self.lengths]


def attention(q, k, v):
    wide = torch.float64 if q.dtype == torch.float64 else torch.float32
    k, v = (x.repeat_interleave(len(q) // len(x), 0) for x in (k, v))
    scores = q.to(wide) @ k.to(wide).mT * q.shape[-1] ** -0.5
    is_seen = torch.ones_like(scores, dtype=torch.bool).tril(k.shape[1] - q.shape[1])
    return scores.masked_fill(~is_seen, -torch.inf).softmax(-1).masked_fill(~is_seen, 0).to(q.dtype) @ v


def assert_attends(out, q, cache, case):
    for found, queries, tokens in zip(out, q, cache.tokens, strict=True):
        assert_accurate(found, attention, queries, *tokens, case=case, size=1)


@sweep(["bf16"], HALVES)
@pytest.mark.parametrize(
    ("lengths", "heads", "key_heads", "tokens", "size", "page_size", "values"),
    [
        ([300, 0, 17, -4, 16, 1], 4, 2, 1, 64, 16, "normal"),
        ([2, 70, 33], 2, 1, 3, 32, 5, "wide"),
        ([1, 3] * 20, 1, 1, 1, 8, 1, "ties"),
    ],
)
def test_paged_decode(place, kind, lengths, heads, key_heads, tokens, size, page_size, values):
    draw = Draw(place, kind, size)
    q, cache = draw.normal(len(lengths), heads, tokens, size), Cache(draw, lengths, key_heads, size, page_size, values)
    assert_attends(library(place).pagedDecode(q, *cache.arrays), q, cache, lengths)


@sweep([], HALVES)
@pytest.mark.parametrize("size", [20, 32, 64, 80, 128, 192, 256])
def test_paged_decode_of_any_shape(place, kind, size):
    for case in range(12 if place == "cuda" else 3):
        layouts = Layouts(draw := Draw(place, kind, size, case), size, case)
        choose, longest = layouts.random.choice, 9000 if place == "cuda" else 100
        lengths = [layouts.length(longest, 16) - 1 for _ in range(layouts.length(70 if place == "cuda" else 4, 1))]
        key_heads, group, tokens = choose([1, 2, 3]), choose([1, 4, 7, 9]), [1, 5, 2][case % 3]
        cache = Cache(draw, lengths, key_heads, size, choose([1, 7, 16, 16, 48, 256]), has_heads_inside=case % 2)
        inputs = [layouts.normal(len(lengths), key_heads * group, tokens, size), *cache.arrays]
        (out,) = layouts.results(library(place).pagedDecode, inputs, [size**-0.5])
        assert_attends(out, inputs[0], cache, case)


@sweep(["bf16"], HALVES)
def test_a_sequence_that_lacks_a_page_gives_nan(place, kind):
    draw = Draw(place, kind)
    q, cache = draw.normal(5, 2, 1, 64), Cache(draw, [40] * 5, 1, 64, 16)
    cache.k.nan_to_num_()
    cache.v.nan_to_num_()
    cache.table[0, 1], cache.table[1, 2], cache.table[3, 3] = -1, len(cache.k), 0
    cache.lengths[2], cache.lengths[3] = 49, 2**31 - 1
    out = library(place).pagedDecode(q, *cache.arrays)
    assert out[:4].isnan().all() and out[4].isfinite().all()
    with pytest.raises(tsuba.TsubaError, match="hasWholeGroups"):
        library(place).pagedDecode(q[:, :1], *(x.expand(-1, 2, -1, -1) for x in cache.arrays[:2]), *cache.arrays[2:])


@sweep(["bf16"], HALVES)
@pytest.mark.parametrize(("size", "page_size"), [(64, 16), (13, 3)])
def test_append_writes_the_last_tokens_and_nothing_else(place, kind, size, page_size):
    draw, lengths = Draw(place, kind), [18, 4, 2, 0, 33, 9]
    cache = Cache(draw, lengths, 2, size, page_size, has_heads_inside=True)
    new, expected = draw.normal(6, 4, 2, 2, size).permute(2, 0, 3, 1, 4), [cache.k.clone(), cache.v.clone()]
    for sequence, length in enumerate(lengths[:4]):
        for token, key in enumerate(range(length - 4, length)):
            for array, tokens in zip(expected, new if key >= 0 else [], strict=False):
                array[cache.table[sequence, key // page_size], :, key % page_size] = tokens[sequence, :, token]
    cache.table[4], cache.lengths[5] = -1, 2**31 - 1
    library(place).appendToPages.launch(*new, *cache.arrays)
    assert same(cache.k, expected[0]).all() and same(cache.v, expected[1]).all()


def sample(place, logits, temperature=1.0, k=0, p=1.0, seed=7, counters=None):
    given = [temperature, k, p, seed, range(len(logits)) if counters is None else counters]
    types = [torch.float32, torch.int32, torch.float32, torch.int64, torch.int32]
    vectors = (torch.tensor(x, dtype=dtype, device=logits.device) for x, dtype in zip(given, types, strict=True))
    return library(place).sample(logits, *(vector.expand(len(logits)) for vector in vectors))


def chances_of(row, temperature, k, p):
    """A token stays if fewer than `k` are above it, and then if those above it have less than `p` of the weight."""
    ordered = row.double().sort(descending=True).values
    weights = ((ordered - ordered[0]) / temperature).exp() * (ordered >= ordered[k - 1 if 0 < k < len(row) else -1])
    last = (weights.cumsum(0) < p * weights.sum()).sum().clamp(max=(weights > 0).sum() - 1)
    return (row.double() / temperature).masked_fill(row < ordered[last], -torch.inf).softmax(0)


SETTINGS = [(1.0, 0, 1.0), (0.7, 5, 1.0), (2.0, 0, 0.6), (1.3, 20, 0.8), (1.0, 1, 0.9), (1.0, 10**6, 0.0)]


@sweep(["bf16"])
@pytest.mark.parametrize("settings", SETTINGS)
def test_sample_follows_the_distribution(place, kind, settings):
    sizes = [(40, 200_000), (5000, 50_000), (128_256, 20_000), (262_147, 8000)] if place == "cuda" else [(40, 24)]
    for (classes, draws), name in zip(sizes, ["normal", "a mask", "normal", "normal"], strict=False):
        row = Draw(place, kind, classes).hard(name, classes) * 2
        chances, tokens = chances_of(row, *settings), sample(place, row.expand(draws, -1), *settings).long()
        assert (chances[tokens] > 0).all()
        # Kolmogorov's test, from the likeliest token down, and in the tokens' own order.
        errors = torch.bincount(tokens, minlength=classes) / draws - chances
        for order in (chances.argsort(), slice(None)):
            assert errors[order].cumsum(0).abs().max() < 2.2 / draws**0.5, classes
        assert (errors + chances)[chances * draws > 20].all()


@sweep(["bf16"])
def test_sample_cuts_a_long_row_exactly(place, kind):
    draw, rows = Draw(place, kind), 64 if place == "cuda" else 1
    for classes in [8193, 50_257, 151_936] if place == "cuda" else [8193]:
        # Two neighbours in the type stand above the rest, and nearly all the weight is in the rest.
        logits, places = draw.normal(classes).clamp(max=0.99), random.Random(classes).sample(range(classes), 2)
        logits[places[0]], logits[places[1]] = 1, 1 + torch.finfo(logits.dtype).eps
        tokens = sample(place, logits.expand(rows, -1), k=2, p=0.9)
        assert set(tokens.tolist()) == set(places) if rows > 1 else tokens.item() in places
        if place == "cuda":
            for settings in ({"k": 1}, {"p": 1e-9}, {"k": 2, "p": 0.4}, {"temperature": 0}, {"temperature": 1e-45}):
                assert (sample(place, logits.expand(rows, -1), **settings) == places[1]).all(), settings


@sweep(["bf16"])
def test_sample_of_hard_rows(place, kind):
    draw = Draw(place, kind)
    logits = draw.normal(9, 2 * 300)[:, ::2]
    logits[:, [270, 11]], logits[1, 5], logits[2], logits[3:5, 7] = 9, torch.nan, -torch.inf, torch.inf
    logits[8] = -torch.inf
    logits[8, 299] = torch.finfo(logits.dtype).min
    temperatures = [0, 0, 0, 0, 1, -1, torch.nan, 1, torch.inf]
    tokens = sample(place, logits, temperatures, k=3, p=[0.5] * 7 + [torch.nan, 0.5])
    assert tokens.tolist() == [11, -1, -1, 7, -1, -1, -1, -1, 299]
    assert sample(place, logits[:2, :0]).tolist() == [-1, -1] and sample(place, logits[:0]).shape == (0,)

    # A draw depends on the row's own seed and counter alone. Equal logits stay together.
    seeds, counters = [1, 2, 1, 1, 2, 1], [0, 0, -1, 0, 0, -1]
    tokens = sample(place, torch.zeros_like(logits[:6]), k=1, p=0.1, seed=seeds, counters=counters).tolist()
    assert tokens[:3] == tokens[3:] and len(set(tokens)) == 3


@sweep(["bf16"], ["bf16"])
def test_the_manual_and_a_compiled_step(place, kind):
    draw, kernels = Draw(place, kind), library(place)
    cache, (new_keys, new_values) = Cache(draw, [20, 3], 1, 64, 16), draw.normal(2, 2, 1, 1, 64)
    ones, q, weights = torch.ones(2, device=draw.device), draw.normal(2, 2, 1, 64), draw.normal(128, 30)
    settings = {"temperatures": 0 * ones, "ks": ones.int(), "ps": ones, "seeds": ones.long()}
    names = dict(zip(["k", "v", "table", "lengths"], cache.arrays, strict=True), library=kernels, q=q, **settings)
    names |= {"new_keys": new_keys, "new_values": new_values, "weights": weights}
    exec(block("decoding.md#decoding python"), names)
    for tokens, *new in zip(cache.tokens, new_keys, new_values, strict=True):
        tokens[:] = (torch.cat(pair, 1) for pair in zip(tokens, new, strict=True))
    assert_attends(names["out"], q, cache, "the manual")
    assert names["tokens"].tolist() == (names["out"].flatten(1) @ weights).argmax(1).tolist()

    @tsuba.torch.op(writes=["k", "v"])
    def append(keys, values, k, v, table, lengths) -> None:
        kernels.appendToPages.launch(keys, values, k, v, table, lengths)

    @torch.compile(fullgraph=True, backend="inductor" if place == "cuda" else "aot_eager")
    def step(*arrays):
        append(new_keys, new_values, *arrays)
        return kernels.sample(kernels.pagedDecode(q, *arrays).flatten(1) @ weights, *settings.values(), arrays[3])

    kernels.appendToPages.launch(new_keys * torch.nan, new_values, *cache.arrays)
    assert torch.equal(step(*cache.arrays), names["tokens"])
