"""The race detector agrees with plain vector clocks on random scripts, which one kernel interprets."""

import random

import numpy as np

import tsuba
from tests.sources import probe

BLOCKS, SIZE, CELLS, STEPS = 3, 80, 3, 120
READ, WRITE, BARRIER, SYNCWARP, HALF_WARP, SET, WAIT, FENCE, SET_RELAXED, WAIT_RELAXED = range(10)
LANES = (0, 1, 17, 32, 33, 64)

INTERPRETER = f"""
  const t = threadIdxX(), own = blockIdxX() * {SIZE} + t, tile = sharedArray<u32>({CELLS});
  if (t < {CELLS}) tile[t] = 0;
  syncthreads();
  for (let step = 0; step < n; step++) {{
    const op = script[3 * step], who = script[3 * step + 1], at = script[3 * step + 2];
    if (op === {BARRIER} && ((who / {SIZE}) as u32) === blockIdxX()) syncthreads();
    const isNear = ((who / {SIZE}) as u32) === blockIdxX() && (who % {SIZE}) >> 5 === t >> 5;
    if (op === {SYNCWARP} && isNear) syncwarp();
    if (op === {HALF_WARP} && isNear && t % 32 < 16) syncwarp({{ mask: 0xffff }});
    if (who !== own) continue;
    if (op === {READ}) assert((at < {CELLS} ? cells[at] : tile[at - {CELLS}]) < 2);
    if (op === {WRITE} && at < {CELLS}) cells[at] = 1;
    if (op === {WRITE} && at >= {CELLS}) tile[at - {CELLS}] = 1;
    if (op === {SET}) atomicStore(addr(flags, at), 1);
    if (op === {WAIT}) while (atomicLoad(addr(flags, at)) === 0) {{}}
    if (op === {FENCE}) threadfence();
    if (op === {SET_RELAXED}) atomicExch(addr(flags, at), 1);
    if (op === {WAIT_RELAXED}) while (atomicOr(addr(flags, at), 0) === 0) {{}}
  }}"""


def random_script(rng, with_race):
    """What a thread knows is the set of the steps that come before its next. Each flag has one waiter."""
    threads = [block * SIZE + lane for block in range(BLOCKS) for lane in LANES]
    known, fenced, unfenced = ({thread: frozenset() for thread in threads} for _ in range(3))
    script, flags, accesses, has_race = [], {}, [], False
    for step in range(STEPS):
        op, who, at = rng.choice([READ] * 4 + [WRITE] * 3 + list(range(10))), rng.choice(threads), step
        block, warp = who // SIZE, who % SIZE // 32
        if op in (READ, WRITE):
            at = rng.randrange(2 * CELLS)
            cell = (at, block if at >= CELLS else None)
            if any(c == cell and WRITE in (op, other) and s not in known[who] for s, other, c in accesses):
                if has_race or not with_race or step < STEPS // 2:
                    continue
                has_race = True
            accesses.append((step, op, cell))
            known[who] |= {step}
        elif op in (BARRIER, SYNCWARP, HALF_WARP):
            group = [t for t in threads if t // SIZE == block and (op == BARRIER or t % SIZE // 32 == warp)]
            group = [t for t in group if op != HALF_WARP or t % SIZE % 32 < 16]
            for clocks in (known, fenced, unfenced):
                clocks.update(dict.fromkeys(group, frozenset().union(*(clocks[t] for t in group))))
        elif op == FENCE:
            known[who] |= unfenced[who]
            fenced[who] |= known[who]
        elif op in (SET, SET_RELAXED):
            flags[step] = fenced[who] | (known[who] if op == SET else set())
        elif flags:
            at = rng.choice(list(flags))
            (known if op == WAIT else unfenced)[who] |= flags.pop(at)
        else:
            continue
        script.append((op, who, at))
    return np.array(script, np.uint32), has_race


def test_a_race_is_reported_exactly_when_there_is_one(seeds=range(400)):
    params = "script: const_ptr<u32>, n: u32, cells: global_ptr<u32>, flags: global_ptr<u32>"
    kernel = probe(params, INTERPRETER, SIZE, checked=True)
    for seed in seeds:
        script, has_race = random_script(random.Random(seed), with_race=seed % 2)
        try:
            kernel.launch(script, len(script), np.zeros(CELLS, np.uint32), np.zeros(STEPS, np.uint32), grid=BLOCKS)
        except tsuba.TsubaError as error:
            assert (error.code, has_race) == ("race", True), f"seed {seed}: {error}"
        else:
            assert not has_race, f"seed {seed}"
