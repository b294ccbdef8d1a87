"""`dot` for each type, layout and shape of tile, on whole numbers, whose products are exact."""

import numpy as np
import pytest

from tests.modules.tiles.forms import GPU_FORMS, build, forms, launch, ragged_sizes, whole_numbers
from tests.tensorcore.support import product

# The type, the tile's rows, columns and depth, and which operands lie transposed in memory.
PRODUCTS = {
    "wide": ("bf16", (128, 256, 64), ""),
    "odd": ("f16", (128, 176, 48), "b"),
    "turned": ("f16", (64, 48, 32), "a"),
    "short": ("bf16", (24, 40, 16), ""),
    "three groups": ("f16", (192, 128, 32), "ab"),
    "four groups": ("bf16", (256, 64, 64), ""),
    "tf32": ("f32", (64, 64, 32), "b"),
    "tf32 gathered": ("f32", (64, 32, 16), "a"),
    "e4m3": ("f8e4m3", (128, 128, 128), "b"),
    "e5m2": ("f8e5m2", (64, 32, 32), ""),
    "i8": ("i8", (128, 96, 64), "b"),
    "u8": ("u8", (32, 64, 32), "ab"),
    "shallow": ("f16", (32, 32, 8), ""),
}
ON_CPU = [("odd", "90a"), ("e5m2", 120)]


@pytest.mark.parametrize(
    ("name", "device", "sm"),
    [
        *((name, "cpu", sm) for name, sm in ON_CPU),
        *(pytest.param(name, *form, marks=pytest.mark.gpu) for name in PRODUCTS for form in GPU_FORMS),
    ],
)
def test_types_layouts_and_shapes(name, device, sm):
    kind, (rows, columns, depth), turned = PRODUCTS[name]
    total = "i32" if kind[0] in "iu" else "f32"

    def region(view, start, shape):
        order = -1 if view in turned else 1
        return f"tileOf({view}, [{', '.join(start[::order])}], {list(shape[::order])})"

    left, right = (f"{tile}{'.transposed()' * (view in turned)}" for tile, view in ("xa", "yb"))
    body = f"""const sums = zeros<{total}>(c);
    stream(ceilDiv(k, {depth}), (step) => [
      {region("a", ("top", f"step * {depth}"), (rows, depth))},
      {region("b", (f"step * {depth}", "left"), (depth, columns))},
    ]).forEach(([x, y]) => sums.addDot({left}, {right}, {{ tf32: true }}));
    store(c, sums);"""
    params = [f"a: const_view<{kind}, 2>", f"b: const_view<{kind}, 2>", "k: u32", f"c: view<{total}, 2>"]
    kernel, generator = build(device, sm, params, body, (rows, columns)), np.random.default_rng(1)
    for m, n, k in ragged_sizes(generator, device, rows, columns, depth):
        a, b = whole_numbers(generator, kind, m, k), whole_numbers(generator, kind, k, n)
        c = np.full((m, n), 99, np.int32 if total == "i32" else np.float32)
        found = launch(kernel, a.T if "a" in turned else a, b.T if "b" in turned else b, k, c)
        np.testing.assert_array_equal(found, product(a, b))


@forms(80)
def test_f32_is_exact_unless_tf32_is_chosen(device, sm):
    params = ["a: const_view<f32, 2>", "c: view<f32, 2>"]
    kernel = build(device, sm, params, "const x = fetch(a); store(c, dot(x, x.transposed()));", (16, 16))
    a = np.diag(np.full(16, 1 + 2**-20, np.float32))
    np.testing.assert_array_equal(launch(kernel, a, np.zeros_like(a)), a @ a)


@forms("90a")
def test_operands_may_be_registers_slices_and_earlier_products(device, sm):
    """Past the edges `map` makes ones, which no product may count."""
    body = """
    const x = load(tileOf(a, [top, 0], [64, 64])).map((value) => value + 1).to<f16>();
    const y = fetch(tileOf(b, [0, 0], [64, 64]));
    const first = dot(x, y).to<f16>();
    const sums = dot(first.slice([0, 16], [64, 32]), y.slice([16, 0], [32, 64]));
    sums.addDot(y.transposed(), x.transposed());
    store(c, sums);"""
    params = ["a: const_view<f16, 2>", "b: const_view<f16, 2>", "c: view<f32, 2>"]
    kernel, generator = build(device, sm, params, body, (64, 64)), np.random.default_rng(2)
    for size in (64, 41):
        a, b = (whole_numbers(generator, "f16", size, size) for _ in range(2))
        expected = product(a + 1, b)[:, 16:48] @ b[16:48].astype(np.float64) + product(a + 1, b).T
        np.testing.assert_array_equal(launch(kernel, a, b, np.zeros((size, size), np.float32)), expected)


@forms()
def test_a_left_operand_in_registers_lasts_through_a_loop_with_a_branch(device, sm):
    """An assembler gave its registers to the next product's operand."""
    body = """
    const [x, sums] = [fetch(tileOf(a, [0, 0], [64, 64])).load(), zeros(c)];
    stream(ceilDiv(b.shape[0], 64), (step) => [tileOf(b, [64 * step, 0], [64, 64])]).forEach(([y], step) => {
      const first = dot(x, y);
      if (step === 1) sums.update((sum) => 2 * sum);
      sums.addDot(first.to<f16>(), y);
    });
    store(c, sums);"""
    params = ["a: const_view<f16, 2>", "b: const_view<f16, 2>", "c: view<f32, 2>"]
    generator = np.random.default_rng(3)
    a, b = whole_numbers(generator, "f16", 64, 64), whole_numbers(generator, "f16", 192, 64)
    steps = [product(a, y) @ y.astype(np.float64) for y in np.split(b, 3)]
    found = launch(build(device, sm, params, body, (64, 64)), a, b, np.zeros((64, 64), np.float32))
    np.testing.assert_array_equal(found, 2 * steps[0] + steps[1] + steps[2])
