"""Tiles in shared memory, and the tensor cores' products."""

from tsuba.intrinsics.record import TENSORCORE, Intrinsic, Ptx, registers
from tsuba.ir import nodes as ir

TILES = [
    Intrinsic(
        "sharedTile",
        "tile",
        "<T>(rows: number, columns: number, options?: TileOptions): Tile<T>",
        "A matrix in shared memory, laid out so that neither its rows nor its columns conflict in the banks.",
        TENSORCORE,
    ),
    Intrinsic(
        "sharedTiles",
        "tile",
        "<T>(count: number, rows: number, columns: number, options?: TileOptions): Several<Tile<T>>",
        "Several tiles of one shape, such as a pipeline's stages. Any integer indexes them.",
        TENSORCORE,
    ),
    Intrinsic(
        "subtile",
        "subtile",
        "<T>(tile: Tile<T>, row: number, column: number, rows: number, columns: number): Tile<T>",
        "A part of constant size. In a swizzled tile its row is a multiple of 8. A constant column is a multiple of 16 "
        "bytes, and a run-time column a multiple of the swizzle.",
        TENSORCORE,
    ),
    Intrinsic(
        "transposed",
        "transposed",
        "<T>(tile: Tile<T>): Tile<T>",
        "The same memory, with rows and columns exchanged.",
        TENSORCORE,
    ),
    Intrinsic(
        "tileAddr",
        "tile-address",
        "<T>(tile: Tile<T>, row: number, column: number): shared_ptr<T>",
        "A pointer to one element. Its row continues from there only up to the next multiple of 16 bytes.",
        TENSORCORE,
    ),
]

_PTX_TYPES = {"f32": "tf32", "i8": "s8", "u8": "u8", "f8e4m3": "e4m3", "f8e5m2": "e5m2", "f16": "f16", "bf16": "bf16"}
_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}
STEP_BYTES = 32
"""How far along its rows one instruction takes A."""


def _product_types(use: ir.Effect) -> tuple[str, str]:
    a, b = (_PTX_TYPES[str(use.options[key])] for key in "ab")
    return "s32" if a in ("s8", "u8") else "f32", f"{a}.{b}"


def _mma(use: ir.Effect) -> str:
    total, operands = _product_types(use)
    lists = ", ".join(registers(first, count) for first, count in ((0, 4), (4, 4), (8, 2), (10, 4)))
    return f"mma.sync.aligned.m16n8k{use.options['k']}.row.col.{total}.{operands}.{total} {lists};"


def _ldmatrix(use: ir.Effect) -> str:
    count, transposed = len(use.results), ".trans" * int(use.options["transposed"])
    return f"ldmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16 {registers(0, count)}, [%{count}];"


def _stmatrix(use: ir.Effect) -> str:
    count, transposed = len(use.args) - 1, ".trans" * int(use.options["transposed"])
    return f"stmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16 [%0], {registers(1, count)};"


def _descriptors(use: ir.Effect, name: str, operand: int) -> list[str]:
    """Makes `{name}0` and on, which say where each instruction finds its part of a tile."""
    swizzle, pitch, first, across = (
        int(use.options[f"{name}_{key}"]) for key in ("swizzle", "pitch", "first", "across")
    )
    high = _SWIZZLE_MODES[swizzle] << 30 | 8 * swizzle >> 4
    leading = pitch >> 4 if across else 1
    lines = [f"and.b32 at, %{operand}, 0x3ffff; shr.u32 at, at, 4;"]
    for step in range(int(use.options["steps"])):
        panel, within = divmod(first + step * STEP_BYTES, swizzle)
        offset = first + step * 16 * swizzle if across else panel * pitch + within
        lines.append(
            f"add.u32 low, at, {(leading << 16) + (offset >> 4):#x}; mov.b64 {name}{step}, {{low, {high:#x}}};"
        )
    return lines


def _keep_alive(first: int, steps: int) -> list[str]:
    """Stores of A's registers that never happen.

    The assembler of CUDA 13.0 takes a register for dead after a `wgmma` that is its only reader. In a loop with a
    branch it then overwrites an A that the next round needs, with no warning.
    """
    stores = [f"st.shared.v4.b32 [blocks+{16 * step}], {registers(first + 4 * step, 4)};" for step in range(steps)]
    always = ".reg .pred always; .reg .b32 blocks; mov.u32 blocks, %%nctaid.x; setp.ne.u32 always, blocks, 0;"
    return [always, "@always bra kept;", *stores, "kept:"]


def _wgmma(use: ir.Effect) -> str:
    """Its operands are the accumulators, whether to add to them, B's address, and A's address or registers."""
    options, (total, operands) = use.options, _product_types(use)
    count, steps, in_registers = int(options["updates"]), int(options["steps"]), not options["a_swizzle"]
    lines = [f"{{ .reg .pred adds; .reg .b32 at, low; .reg .b64 a<{steps}>, b<{steps}>;"]
    lines += _keep_alive(count + 2, steps) if in_registers else []
    lines += [f"setp.ne.u32 adds, %{count}, 0;", *_descriptors(use, "b", count + 1)]
    lines += [] if in_registers else _descriptors(use, "a", count + 2)
    lines.append("wgmma.fence.sync.aligned;")
    ending = "" if total == "s32" else ", 1, 1"
    if options["b"] in ("f16", "bf16"):
        ending += f", {options['b_across']}" if in_registers else f", {options['a_across']}, {options['b_across']}"
    for step in range(steps):
        a = registers(count + 2 + 4 * step, 4) if in_registers else f"a{step}"
        lines.append(f"wgmma.mma_async.sync.aligned.m64n{2 * count}k{options['k']}.{total}.{operands}")
        lines.append(f" {registers(0, count)}, {a}, b{step}, {'1' if step else 'adds'}{ending};")
    return "\n".join(lines) + " }"


_TILE_OF = "ts::tile_layout<ts::element::{{{0}}}, {{{0}_swizzle}}, {{{0}_pitch}}, {{{0}_first}}, {{{0}_across}}>"

PRODUCTS = [
    Intrinsic(
        "ldmatrix",
        "load-matrices",
        "<T>(row: shared_ptr<T>, count: 1 | 2 | 4, options?: MatrixOptions): Packed<T>[]",
        "A warp loads `count` matrices of 8 rows of 16 bytes, one into each register. Lane `8 * i + r` points to row "
        "`r` of matrix `i`, and lane `4 * r + c` gets that row's word `c`.",
        TENSORCORE,
        min_sm=75,
        effect="warp",
        varies=True,
        cuda=Ptx(_ldmatrix),
        cpu="ts::load_matrices<{count}, {transposed}>(_self, {site}, {0})",
    ),
    Intrinsic(
        "stmatrix",
        "store-matrices",
        "<T>(row: shared_ptr<T>, registers: readonly Packed<T>[], options?: MatrixOptions): void",
        "The reverse of `ldmatrix`.",
        TENSORCORE,
        min_sm=90,
        effect="warp",
        cuda=Ptx(_stmatrix),
        cpu="ts::store_matrices<{transposed}>(_self, {site}, {args})",
    ),
    Intrinsic(
        "mma",
        "mma",
        "<A, B>(sums: Writable<number>, a: readonly Packed<A>[], b: readonly Packed<B>[], first?: number): void",
        "A warp adds the product of 16 rows of 32 bytes (4 registers) and 8 columns of 32 bytes (2 registers) to four "
        "sums, from `sums[first]` on. Each further pair in `b` makes the next four.",
        TENSORCORE,
        min_sm={"*": 80, "f8e4m3x4": 89, "f8e5m2x4": 89},
        effect="warp",
        varies=True,
        cuda=Ptx(_mma),
        cpu="ts::mma<ts::element::{a}, ts::element::{b}>(_self, {site}, {args})",
    ),
    Intrinsic(
        "wgmma",
        "wgmma",
        "<A, B>(sums: Writable<number>, a: Tile<A> | readonly Packed<A>[], b: Tile<B>, options?: ProductOptions): void",
        "A warpgroup starts to add the product of `a` (64 by K) and `b` (K by N) to `sums`, a local array of N / 2. "
        "It includes `wgmma.fence`, and makes one instruction for each 32 bytes of K.",
        TENSORCORE,
        min_sm=90,
        specific=True,
        effect="warp",
        varies=True,
        cuda=Ptx(_wgmma),
        cpu=f"ts::wgmma<{_TILE_OF.format('a')}, {_TILE_OF.format('b')}, {{updates}}, {{steps}}>"
        "(_self, {site}, _frame->_steps, {args})",
    ),
    Intrinsic(
        "wgmmaCommit",
        "plain",
        "(): void",
        "Makes one group of the products that have been started since the last.",
        TENSORCORE,
        min_sm=90,
        specific=True,
        effect="ordered",
        cuda=Ptx("wgmma.commit_group.sync.aligned;"),
        cpu="ts::commit_group<ts::queue::products>(_frame->_steps)",
    ),
    Intrinsic(
        "wgmmaWait",
        "wait-for-groups",
        "(pending: number): void",
        "Waits until at most the latest `pending` groups of products are running. The earlier groups' sums and "
        "tiles can then be used.",
        TENSORCORE,
        min_sm=90,
        specific=True,
        effect="ordered",
        cuda=Ptx("wgmma.wait_group.sync.aligned {pending};"),
        cpu="ts::wait_for_groups<ts::queue::products>(_self, _frame->_steps, {pending})",
    ),
    Intrinsic("wgmma.pin", "", "", "", None, effect="ordered", cuda="ts::pin(*{0})"),
]
