"""Ordinary launches take the fast form. The general one gives the same results, so no other test can tell."""

import math
from itertools import product
from typing import NamedTuple

import pytest

from tsuba.build.passes import check_unit
from tsuba.check.result import PlansAlone
from tsuba.ir import walk
from tsuba.library import library_unit
from tsuba.limits import deep_recursion
from tsuba.lower.explanation import Explanation
from tsuba.lower.forms import forms_of
from tsuba.runtime.python.formulas import NAMES, source_of
from tsuba.target import Target

HOPPER, AMPERE = Target("cuda", 90, True), Target("cuda", 80)
LENGTHS = [0, 1, 5, 4096, 70001, 2**28]
MATRICES = list(product([0, 1, 7, 1000, 32768], [0, 1, 5, 768, 4099, 50257]))
PRODUCTS = list(product([0, 1, 16, 129, 4099, 8192], [0, 8, 264, 4104, 8192], [0, 8, 4120]))
# The batch, the heads of queries and of keys, the queries, and the keys.
HEADS = [
    (batch, *heads, *tokens)
    for batch in (0, 1, 4, 33)
    for heads in [(1, 1), (16, 16), (71, 1), (24, 2), (32, 8)]
    for tokens in [(0, 0), (1, 1), (1, 9000), (100, 229), (1000, 1000), (16384, 16384)]
]


def attention(size):
    return [
        ((b, h, m, size), *[(b, g, n, size)] * 2, (b, h, m, size), (b, h, m), 0.1, (0, 0, 0, 0), False)
        for b, h, g, m, n in HEADS
    ]


def decoding(last):
    return [((b, h, 64), (b, g, n, 64), (b, g, n, 64), (b,), last(b, h), 0.1) for b, h, g, _, n in HEADS]


def scratch_of_sort(n):
    return (1280 + 1024 * math.ceil(n / 8192),)


MULTIPLIED = [((m, k), (k, n), (m, n)) for m, n, k in PRODUCTS]
LINEAR = [((1, m, k), (1, n, k), (biases,), (1, m, n)) for m, n, k in PRODUCTS for biases in (0, n)]
# One kernel of each factory: how many guards it keeps, and its launches. A tuple is the shape of a dense array.
LAUNCHES = {
    ("fill_f32", HOPPER): (0, [((n,), 1) for n in LENGTHS]),
    ("sum_f32", HOPPER): (0, [((n,), (parts,)) for n in LENGTHS for parts in (1, 1024)]),
    ("rms_norm_backward_bf16", HOPPER): (0, [((m, n), (n,), (m, n), (m, n), (512, n), 0) for m, n in MATRICES]),
    ("sum_rows_f32", HOPPER): (0, [((m, n), (n,)) for m, n in MATRICES]),
    ("transpose_bf16", HOPPER): (0, [((m, n), (n, m)) for m, n in MATRICES]),
    ("scan_f32", HOPPER): (0, [((n,), (n,), (math.ceil(n / 16384) + 1,)) for n in LENGTHS]),
    ("two_pass_scan_f32_first", HOPPER): (0, [((n,), (parts,)) for n in LENGTHS for parts in (1, 1024)]),
    ("two_pass_scan_f32_second", HOPPER): (0, [((n,), (parts,), (n,)) for n in LENGTHS for parts in (1, 7, 1024)]),
    ("histogram_i32", HOPPER): (0, [((n,), (bins,)) for n in LENGTHS for bins in (0, 10, 256)]),
    ("sort_i32_count", HOPPER): (0, [((n,), scratch_of_sort(n)) for n in LENGTHS]),
    ("sort_i32_sweep", HOPPER): (0, [((n,), (n,), scratch_of_sort(n), place) for n in LENGTHS for place in (0, 3)]),
    ("tiled_matmul", HOPPER): (0, [*MULTIPLIED, ((5, 7), (7, 3), (5, 3))]),
    ("moe_top_k_f32", HOPPER): (1, [((m, n), (m, min(n, 8)), (m, min(n, 8))) for m, n in MATRICES]),
    ("moe_assign", HOPPER): (0, [((m, k), (m, k), (65,)) for m in LENGTHS[:-1] for k in (0, 1, 8)]),
    ("moe_dispatch_bf16", HOPPER): (0, [((m, n), (m, 2), (2 * m, n)) for m, n in MATRICES]),
    ("moe_combine_bf16", HOPPER): (0, [((2 * m, n), (m, 2), (m, 2), (m, n)) for m, n in MATRICES]),
    ("decode_f16_64_whole", HOPPER): (0, decoding(lambda batch, heads: (batch, heads, 64))),
    ("decode_f16_64_split", HOPPER): (0, decoding(lambda batch, heads: (batch, heads, 96, 68))),
    ("decode_f16_64_merge", HOPPER): (0, [((b, h, 96, 68), (b, h, 64)) for b, h, *_ in HEADS]),
    ("product_bf16_rounds_96x128_nt", HOPPER): (0, LINEAR),
    ("product_bf16_parts_8x64_nt_2", HOPPER): (0, LINEAR),
    ("int4_bf16_8x1024_by_128", HOPPER): (
        0,
        [((m, 8192), (n, 4096), (n, 64), (n, 64), (n,), (m, n), 0) for m in (1, 8) for n in (5, 28672)],
    ),
    ("product_bf16_vector_8x16_nt", HOPPER): (0, [((m, k), (n, k), (n,), (m, n)) for m, n, k in PRODUCTS]),
    ("product_bf16_wide_64x64_nt", AMPERE): (0, LINEAR),
    ("causal_attention_f16_64", HOPPER): (0, attention(64)),
    ("causal_attention_f16_64", AMPERE): (2, attention(64)),
}


class Strided(NamedTuple):
    shape: tuple
    strides: tuple


@pytest.fixture(scope="module")
def kernels():
    found = {}
    for target in (HOPPER, AMPERE):
        names = [name for name, wanted in LAUNCHES if wanted is target]
        with deep_recursion():
            checked = check_unit(library_unit("@tsuba/kernels", lambda *_, names=names: names), [target])
        found |= {(kernel.name, target): kernel.variants[target] for kernel in checked.kernels}
    return found


@pytest.fixture(scope="module", params=LAUNCHES, ids=lambda which: f"{which[0]}-{which[1].sm}")
def case(request, kernels):
    with deep_recursion():
        return kernels[request.param], forms_of(kernels[request.param]), *LAUNCHES[request.param]


def laid_out(shape, step=1, padding=0):
    """With `step` between neighbours, and `padding` after each row."""
    sizes = [*shape[:-1], shape[-1] + padding]
    return Strided(shape, tuple(step * math.prod(sizes[axis + 1 :]) for axis in range(len(shape))))


def leaves_of(argument):
    if not isinstance(argument, tuple):
        return [argument]
    shape, strides = argument if isinstance(argument, Strided) else laid_out(argument)
    return [4096, *shape, *strides]


def evaluate(formula, facts):
    source = source_of(formula, lambda kind, index: f"{kind}[{index}]")
    return eval(source, {**NAMES, "multiprocessors": 132, **facts})


def failures(kernel, conditions, arguments, grid=None, block=None):
    """The numbers of the conditions that this launch fails. With no blocks, nothing runs."""
    facts = {"argument": [leaf for each in arguments for leaf in leaves_of(each)], "term": []}
    facts["given"] = [True] * len(facts["argument"])
    facts |= {"grid": grid or [evaluate(size, facts) for size in kernel.grid], "block": block or kernel.block}
    found = []
    for number, condition in enumerate(conditions if all(facts["grid"]) else []):
        for term in condition.get("terms", []):
            facts["term"].append(evaluate(term, facts))
        if not evaluate(condition["holds"], facts):
            found.append(number)
    return found


def test_ordinary_launches_take_the_fast_form(case):
    kernel, forms, _, launches = case
    failed = {number: launch for launch in launches for number in failures(kernel, forms.unless, launch)}
    with deep_recursion():
        conditions = Explanation(kernel).conditions if failed else []
    assert not failed, [(launch, conditions[number].text) for number, launch in failed.items()]


def guards_in(forms):
    nodes = [*walk.statements(forms.fast.body), *walk.all_expressions(forms.fast.body)]
    return sum(getattr(node, "op", "").startswith(("guard.", "fit.")) for node in nodes)


def test_few_guards_are_left(case):
    _, forms, guards, _ = case
    assert guards_in(forms) <= guards


def test_another_layout_is_fast_too_or_is_refused_at_launch(case):
    """A fault in the kernel would stop it halfway, and with PyTorch's arrays would end the CUDA context."""
    kernel, forms, _, launches = case
    launch = launches[-1]
    # These take any step between neighbours, in their general form.
    steps = [] if kernel.unit_strides else [{"step": 2}]
    for position, shape in enumerate(launch):
        for layout in (laid_out(shape, **how) for how in [*steps, {"padding": 1}] if isinstance(shape, tuple)):
            changed = [*launch[:position], layout, *launch[position + 1 :]]
            is_refused = any(failures(kernel, [check], changed) for check in (*kernel.expects, *forms.refusals))
            assert is_refused or not failures(kernel, forms.unless, changed), changed


def padded(*shape):
    return (1,) * (6 - len(shape)) + shape


ROWS = [(m, n) for m, n in product([1, 7, 4000, 2**22], [1, 64, 77, 768, 4099, 50257, 2**18, 2**21]) if m * n < 2**31]
# The calls of some routines, and the kernels to look at.
ROUTINES = {
    "softmax_bf16": (("softmax_bf16_lean_4", "softmax_bf16_general_4"), [(padded(*shape),) * 2 for shape in ROWS]),
    "sum_f32_along": (("sum_f32_rows",), [(padded(m, n), padded(m, 1)) for m, n in ROWS]),
}


def launches_of(steps, arguments):
    """Each gives a kernel's name, its arguments, and its grid and block if the routine gives them."""
    facts = {"argument": [leaf for each in arguments for leaf in leaves_of(each)], "term": []}
    facts["given"] = [True] * len(facts["argument"])
    facts["length"] = [math.prod(shape) for shape in arguments for _ in leaves_of(shape)]
    for term in steps["terms"]:
        facts["term"].append(evaluate(term, facts))
    for step in (step for step in steps["launches"] if evaluate(step["when"], facts)):
        given = [each["offset"] if isinstance(each, dict) else each for each in step["arguments"]]
        parts = given, step.get("grid", ()), step.get("block", ())
        yield step["kernel"], *([evaluate(formula, facts) for formula in part] for part in parts)


@pytest.mark.parametrize("name", ROUTINES)
def test_ordinary_calls_of_routines_take_fast_forms_with_no_guards(name):
    names, calls = set(ROUTINES[name][0]), ROUTINES[name][1]
    with deep_recursion():
        checked = check_unit(library_unit("@tsuba/kernels", lambda *_: PlansAlone({name, *names})), [HOPPER])
        launches = [(call, *one) for call in calls for one in launches_of(checked.routines[name][HOPPER].steps, call)]
        assert {kernel.name for kernel in checked.kernels} == names <= {launch[1] for launch in launches}
        for kernel in (kernel.variants[HOPPER] for kernel in checked.kernels):
            forms = forms_of(kernel)
            own = [(call, given) for call, launched, *given in launches if launched == kernel.name]
            failed = {number: call for call, given in own for number in failures(kernel, forms.unless, *given)}
            conditions = Explanation(kernel).conditions if failed else []
            assert not failed, [(kernel.name, call, conditions[number].text) for number, call in failed.items()]
            assert guards_in(forms) == 0, kernel.name
