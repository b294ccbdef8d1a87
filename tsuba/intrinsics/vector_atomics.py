"""The PTX of `atomicAddVec`: the widest additions that the target has. `%0` is the address, and the values follow."""

from tsuba.intrinsics.record import registers
from tsuba.ir import nodes as ir
from tsuba.ir.types import BF16, F16, F32, Scalar


def add_vector(effect: ir.Effect) -> str:
    pointer, count = ir.pointer_of(effect.args[0]), len(effect.args) - 1
    of, has_vectors = pointer.element, effect.options["has_sm_90"]
    assert isinstance(of, Scalar)
    where = f"relaxed.gpu.{pointer.space}"
    add = f"red.{where}.add" + ".noftz" * (of in (F16, BF16))
    if has_vectors and pointer.space == "global" and of in (F16, BF16, F32) and count * of.size > 4:
        return f"{add}.v{count}.{of} [%0], {registers(1, count)};"
    step = 2 if of in (F16, BF16) and count > 1 else 1
    lines = []
    for first in range(0, count, step):
        address = f"[%0+{first * of.size}]"
        if of is BF16 and not has_vectors:
            lines.append(_by_swaps(where, address, [f"%{1 + first + index}" for index in range(step)]))
        elif step == 2:
            pair = f"mov.b32 pair, {registers(1 + first, 2)};"
            lines.append(f"{{ .reg .b32 pair; {pair} {add}.{of}x2 {address}, pair; }}")
        else:
            lines.append(f"{add}.{of if of.is_float else f'u{of.bits}'} {address}, %{1 + first};")
    return "\n".join(lines)


def _by_swaps(where: str, address: str, values: list[str]) -> str:
    """Adds one or two bf16 by retrying a compare-and-swap."""
    word, halves = f"b{16 * len(values)}", [f"half{index}" for index in range(len(values))]
    parts = f"{{{', '.join(halves)}}}" if len(halves) > 1 else halves[0]
    return "\n".join(
        [
            f"{{ .reg .pred p; .reg .{word} old, seen, sum; .reg .b16 zero, low, half<2>; .reg .b32 a, b;",
            f"mov.b16 zero, 0; ld.{where}.{word} seen, {address};",
            f"again: mov.{word} old, seen; mov.{word} {parts}, old;",
            *(_add_bfloat16(half, value) for half, value in zip(halves, values, strict=True)),
            f"mov.{word} sum, {parts}; atom.{where}.cas.{word} seen, {address}, old, sum;",
            f"setp.ne.{word} p, seen, old; @p bra again; }}",
        ]
    )


def _add_bfloat16(total: str, value: str) -> str:
    """Adds in f32, and rounds to nearest even with integers, as sm_75 has no such conversion."""
    return (
        f"mov.b32 a, {{zero, {total}}}; mov.b32 b, {{zero, {value}}}; add.rn.f32 a, a, b; testp.notanumber.f32 p, a;\n"
        f"bfe.u32 b, a, 16, 1; add.u32 a, a, b; add.u32 a, a, 0x7fff; mov.b32 {{low, {total}}}, a;\n"
        f"@p mov.b16 {total}, 0x7fff;"
    )
