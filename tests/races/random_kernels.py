"""Random small kernels, each of which is sound or nearly so. All take `x`, `out`, `other` and `n`."""

from random import Random

LARGEST_N = 6
_EXPECTS = f"expects: (x, out, other, n) => n <= {LARGEST_N}"
IMPORTS = """\
import type { const_ptr, f16, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { addr, atomicAdd, atomicLoad, atomicStore, blockDimX, blockIdxX, gridDimX, kernel, laneId,
  localArray, sharedArray, shfl, shflXor, storeVec, syncthreads, syncthreadsOr, syncwarp, threadfenceBlock, threadIdxX,
  warpId } from "@tsuba/gpu/lang.js";
import { bulkLoad, clusterLoad, clusterRank, clusterStore, clusterSync, cpAsync, cpAsyncCommit, cpAsyncWait, electOne,
  mbarrierArrive, mbarrierInit, mbarriers, mbarrierWait, namedBarrierArrive, namedBarrierSync, sharedTiles, tileAddr,
  transposed, wgmma, wgmmaCommit, wgmmaWait } from "@tsuba/gpu/tensorcore.js";
"""


class Writer:
    def __init__(self, seed):
        self.random = Random(seed)
        self.block = 64
        """None leaves it to the launch."""
        self.cluster = 1
        self._slips = self.random.choice([0, 0.04, 0.08, 0.15])
        self._loops = 0

    def any(self, *choices):
        return self.random.choice(choices)

    def usually(self, right, *wrong):
        return self.any(*wrong) if self.random.random() < self._slips else right

    def kernel(self, name):
        rarer = self.hand_over, self.copies, self.flag, self.neighbours, self.products
        lines = self.any(*[self.phases] * 5, *[self.ring] * 4, *[self.rows] * 3, *rarer)()
        spec = f"block: {self.block}, " * bool(self.block) + f"cluster: {self.cluster}, " * (self.cluster > 1)
        head = [
            f'export const {name} = kernel({{ name: "{name}", {spec}{_EXPECTS} }},',
            "(x: const_ptr<u32>, out: global_ptr<u32>, other: global_ptr<u32>, n: u32): void => {",
            "const t = threadIdxX(), i = blockIdxX() * blockDimX() + t; let v: u32 = 0;",
        ]
        return "\n".join([*head, *filter(None, lines), "});\n"])

    # Barriers of blocks and warps

    def phases(self):
        self.block = self.any(32, 64, 64, 96, 128, None)
        start = [
            "const s = sharedArray<u32>(512, { align: 16 });",
            "for (let at = t; at < 512; at += blockDimX()) s[at] = x[at];",
        ]
        return [*start, "syncthreads();", *self._steps(2, "n"), "out[i] = v;"]

    def _steps(self, depth, round):
        return [line for _ in range(self.random.randint(1, 3)) for line in self._step(depth, round)]

    def _step(self, depth, round):
        kind = self.any("exchange", "exchange", "warp", "tree", "swap", "atomic", *["loop", "branch"] * depth)
        own = self.usually(
            self.any("t", "t ^ 3", "2 * t + 1", "blockDimX() - 1 - t"), "t >> 1", "t % 48", "t * n", "t | 1"
        )
        anothers = self.any("(t + 1) % 64", "t ^ 32", "t ^ 1", round, f"t + {round}", "t >> 1", "x[t] & 63", "warpId()")
        test = self.any("", "", "if (t < 40) ", f"if (t >= {round}) ", "if (t % 2 === 0) ", "if (x[t] > 3) ")
        if kind == "exchange":
            write = self.any(f"s[{own}] = v;", f"s[{own}] += 1;", "storeVec(s, t * 2, [v, v]);")
            return [test + write, self._barrier(), f"v += s[{anothers}];", self._barrier()]
        if kind == "warp":
            mate = self.usually(self.any("t ^ 1", "t ^ 16", "warpId() * 32", "shflXor(t, 4)", "shfl(t, 0)"), anothers)
            wait = self.usually("syncwarp();", "", "if (n > 1) syncwarp();", "v += shflXor(v, 1);")
            return ["s[t] = v;", wait, f"v += s[{mate}];", self._barrier()]
        if kind == "tree":
            test, width = self.usually("t < w", "t <= w", "t < 2 * w"), self.any(16, 32, "blockDimX() / 2")
            return [
                f"for (let w: u32 = {width}; w > 0; w >>= 1) {{",
                f"if ({test}) s[t] += s[t + w];",
                self._barrier(),
                "}",
            ]
        if kind == "atomic":
            update = self.usually(f"atomicAdd(addr(s, {anothers}), 1);", f"s[{anothers}] += 1;")
            return [test + update, self._barrier()]
        self._loops += 1
        k = f"k{self._loops}"
        if kind == "swap":
            target = self.usually(f"(({k} + 1) & 1)", f"({k} & 1)", f"(({k} + 1) % 3 & 1)")
            step = f"s[{target} * 256 + t] = s[({k} & 1) * 256 + ({anothers})];"
            return [f"for (let {k}: u32 = 0; {k} < n; {k}++) {{", step, self._barrier(), "}"]
        if kind == "branch":
            test = self.any("n > 2", f"{round} % 2 === 0", "n === 5", "syncthreadsOr(t === n)")
            return [f"if ({test}) {{", *self._steps(depth - 1, round), "} else {", *self._steps(0, round), "}"]
        body = self._steps(depth - 1, k)
        jump = self.any("", "", f"if ({k} === 2) break;", f"if ({k} % 2 === 1) continue;")
        body.insert(self.usually(self.any(0, len(body)), min(1, len(body))), jump)
        return [f"for (let {k}: u32 = 0; {k} < {self.any('n', 'n', 2, 3)}; {k}++) {{", *body, "}"]

    def _barrier(self):
        return self.usually("syncthreads();", "", "", "syncwarp();", "if (n !== 3) syncthreads();")

    # Global memory

    def rows(self):
        self.block = self.any(32, 64, None)
        lines, index = (
            [],
            self.any(
                "i",
                "i * 2",
                "i * n",
                "blockIdxX() * n * 16 + t",
                "(i % 8) * 64 + i / 8",
                "t * gridDimX() + blockIdxX()",
                "Math.floor(i / (n + 1)) * 8 + i % (n + 1)",
            ),
        )
        for _ in range(self.random.randint(1, 3)):
            at = self.usually(index, f"({index}) >> 1", f"({index}) ^ 1", f"{index} + 1", f"{index} + n", "t", "n")
            array, test = (
                self.any("out", "out", "other"),
                self.any("", "", "if (i < n * 20) ", "if (t === 0) ", "if (t < n) ", "if (x[i] > 3) "),
            )
            step = self.usually("gridDimX() * blockDimX()", "blockDimX()", "64")
            lines.append(
                self.any(
                    f"{test}{array}[{at}] = v;",
                    f"{test}{array}[{at}] += 1;",
                    f"{test}v += {array}[{at}];",
                    f"{test}atomicAdd(addr({array}, {at}), 1);",
                    f"for (let at = i; at < n * 50; at += {step}) {array}[{self.any(1024, 1024, 0)} + at] += v;",
                )
            )
            lines.append(self.any("", "", "syncthreads();"))
        return [*lines, "out[3072 + i] = v;"]

    # Rings

    def ring(self):
        stages, warps = self.any(1, 2, 2, 3), self.any(1, 2)
        readers, self.block = 32 * warps, 32 * warps + 32
        by_copy, by_lane, has_cursor = (self.any(True, False) for _ in range(3))
        one = self.any("laneId() === 0", "electOne()")
        stage, parity = ("stage", "parity") if has_cursor else (f"k % {stages}", f"((k / {stages}) & 1)")
        advance = f"if (++stage === {stages}) {{ stage = 0; {self.usually('parity ^= 1;', '')} }}" * has_cursor

        def place():
            return self.usually(stage, f"(k + 1) % {stages}", "0")

        def loop(*lines):
            lines = list(lines)
            at = self.usually(None, *range(len(lines) - 1))
            if at is not None:
                lines[at : at + 2] = lines[at + 1], lines[at]
            return [f"for (let k: u32 = 0; k < {self.usually('n', 'n + 1')}; k++) {{", *lines, advance, "}"]

        free = self.usually(f"mbarrierWait(empty[{place()}], {self.usually(f'{parity} ^ 1', '1')});", "")
        if by_copy:
            arrive = f"mbarrierArrive(full[{place()}], {{ bytes: {self.usually(256, 128)} }});"
            fill = [
                f"if ({one}) {{",
                *loop(free, arrive, f"bulkLoad(addr(s, ({place()}) * 64), addr(x, k * 64), 64, full[{place()}]);"),
                "}",
            ]
        else:
            fill = loop(
                free, f"storeVec(s, ({place()}) * 64 + laneId() * 2, [k, k]);", f"mbarrierArrive(full[{place()}]);"
            )
        release = f"mbarrierArrive(empty[{place()}]);"
        take = loop(
            self.usually(f"mbarrierWait(full[{place()}], {self.usually(parity, f'{parity} ^ 1', '0')});", ""),
            f"v += s[({place()}) * 64 + {self.any('t', '63 - t', 'laneId()', 'k')}];",
            self.usually("syncwarp();", "") * by_lane,
            f"if ({one}) " * by_lane + release,
        )
        arrivals = warps if by_lane else readers
        return [
            f"const s = sharedArray<u32>({stages * 64}, {{ align: 16 }});",
            f"const full = mbarriers({stages}), empty = mbarriers({stages});",
            f"if (t === 0) for (let at = 0; at < {stages}; at++) {{",
            f"mbarrierInit(full[at], {1 if by_copy else self.usually(32, 16)});",
            f"mbarrierInit(empty[at], {self.usually(arrivals, max(arrivals // 2, 1))}); }}",
            self.usually("syncthreads();", "", "syncwarp();"),
            "let stage: u32 = 0, parity: u32 = 0;" * has_cursor,
            *[f"if (warpId() === {warps}) {{", *fill, "} else {", *take, "}"],
            f"out[{self.usually('i', 'i >> 1')}] = v;",
        ]

    def hand_over(self):
        self.block = self.any(64, 96)
        full, empty = (f"({name}, {self.block});" for name in (1, 2))
        fill = ["s[t] = k;", f"namedBarrierArrive{full}", f"namedBarrierSync{empty}"]
        take = [f"namedBarrierSync{full}", "v += s[31 - laneId()];", f"namedBarrierArrive{empty}"]
        fill, take = (
            self.usually(lines, [lines[1], lines[0], lines[2]], [lines[0], lines[2], lines[1]])
            for lines in (fill, take)
        )
        loop = "for (let k: u32 = 0; k < n; k++) {"
        return [
            "const s = sharedArray<u32>(32);",
            "if (warpId() === 0) {",
            loop,
            *fill,
            "} } else {",
            loop,
            *take,
            "} }",
            "out[i] = v;",
        ]

    def copies(self):
        stages = self.any(2, 3)
        ahead = self.usually(stages - 1, stages)

        def fetch(step):
            return f"if ({step} < n) cpAsync(addr(s, ({step}) % {stages} * 64 + t), addr(x, t), 1); cpAsyncCommit();"

        return [
            f"const s = sharedArray<u32>({stages * 64});",
            f"for (let k = 0; k < {ahead}; k++) {{ {fetch('k')} }}",
            "for (let k: u32 = 0; k < n; k++) {",
            self.usually(f"cpAsyncWait({ahead - 1});", f"cpAsyncWait({ahead});", ""),
            self._barrier(),
            fetch(f"k + {ahead}"),
            f"v += s[k % {stages} * 64 + {self.any('t', '63 - t', 't ^ 1')}];",
            "} cpAsyncWait(0); out[i] = v;",
        ]

    def flag(self):
        fence = "threadfenceBlock();"
        tell = self.any("atomicStore(flag, 1);", f"{self.usually(fence, '')} atomicAdd(flag, 1);")
        ask = self.any(
            "while (atomicLoad(flag) === 0) {}", f"while (atomicAdd(flag, 0) === 0) {{}} {self.usually(fence, '')}"
        )
        return [
            "const s = sharedArray<u32>(64), flag = addr(sharedArray<u32>(1), 0);",
            "s[t] = 0; if (t === 0) flag[0] = 0;",
            self._barrier(),
            f"if (t === 5) {{ s[0] = n; {tell} {self.usually('', 's[1] = n;')} }}",
            f"if (t === 40) {{ {self.usually(ask, '')} v = s[0] + s[1]; }}",
            self._barrier(),
            f"s[{self.usually('t', 't >> 1')}] = v; out[i] = v;",
        ]

    def neighbours(self):
        self.cluster = 2
        there = self.usually("clusterRank() ^ 1", "0")
        first, second = (self.usually("clusterSync();", "syncthreads();") for _ in range(2))
        exchange = self.any(
            ["s[t] = k;", first, f"v += clusterLoad(addr(s, 63 - t), {there});"],
            [f"clusterStore(addr(s, t), {there}, k);", first, "v += s[63 - t];"],
        )
        start = ["const s = sharedArray<u32>(64);", "s[t] = 0; clusterSync();"]
        return [
            *start,
            "for (let k: u32 = 0; k < n; k++) {",
            *exchange,
            second,
            "}",
            self.usually("clusterSync();", ""),
            "out[i] = v;",
        ]

    def products(self):
        self.block, stages = 128, self.any(1, 2)
        return [
            f"const tiles = sharedTiles<f16>({stages}, 64, 16), sums = localArray<f32>(32);",
            "for (let k: u32 = 0; k < n; k++) {",
            f"const tile = tiles[k % {stages}];",
            "for (let c = 0; c < 8; c++) tileAddr(tile, t >> 1, (t & 1) * 8 + c)[0] = 1;",
            self._barrier(),
            "wgmma(sums, tile, transposed(tile)); wgmmaCommit();",
            f"wgmmaWait({self.usually(stages - 1, stages)});",
            self._barrier(),
            "} wgmmaWait(0); out[i] = sums[0] as u32;",
        ]
