"""Attention over a paged cache."""

import random
from functools import partial

from benchmarks.harness import Measurement, benchmark
from benchmarks.shapes import cold_seconds
from benchmarks.suites.memory_bound import expect_close, start

BATCH, HEADS, KEY_HEADS, SIZE, PAGE, LONGEST = 64, 32, 8, 128, 16, 8192


@benchmark(peer="a read of the same bytes", target=0.9)
def paged_decode() -> Measurement:
    library, torch = start()
    lengths = random.Random(0).choices(range(1, LONGEST + 1), k=BATCH)
    counts = [-(-length // PAGE) for length in lengths]
    draw = partial(torch.randn, device="cuda", dtype=torch.bfloat16)
    q, cache = draw(BATCH, HEADS, 1, SIZE), draw(2, sum(counts), KEY_HEADS, PAGE, SIZE)
    pages = torch.randperm(sum(counts), device="cuda", dtype=torch.int32).split(counts)
    table = torch.nn.utils.rnn.pad_sequence(pages, batch_first=True, padding_value=-1)
    ours = partial(library.pagedDecode, q, *cache, table, torch.tensor(lengths, device="cuda", dtype=torch.int32))

    for found, queries, own, length in zip(ours(), q, pages, lengths, strict=True):
        k, v = cache[:, own].transpose(1, 2).flatten(2, 3)[:, :, :length].double()
        weights = (queries.view(KEY_HEADS, -1, SIZE).double() @ k.mT * SIZE**-0.5).softmax(-1)
        expect_close(found, (weights @ v).view_as(found), 1e-2, "attention")

    # The peers read one contiguous array, with as many bytes as the sequences have.
    same = cache.view(-1)[: 2 * sum(lengths) * KEY_HEADS * SIZE].view(torch.float32)
    times = cold_seconds({"ours": ours, "Tsuba's sum": partial(library.sum, same), "torch.sum": same.sum})
    seconds, best = times.pop("ours"), min(times, key=times.__getitem__)
    return Measurement(seconds, times[best], {"GB/s": same.nbytes / seconds / 1e9, "at": best})
