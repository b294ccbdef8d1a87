"""Compiles the body of a kernel, with every name of the language imported."""

import os
import re

import pytest

import tsuba
from tsuba.intrinsics import INTRINSICS, LANG
from tsuba.ir.types import SCALARS

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SLOW = pytest.mark.skipif(not os.environ.get("TSUBA_TEST_SLOW"), reason="it compiles for a minute: set TSUBA_TEST_SLOW")
SLOW_DEVICES = [pytest.param("cpu", marks=SLOW), DEVICES[1]]

_TYPES = [*SCALARS, "global_ptr", "const_ptr", "shared_ptr", "local_ptr", "view", "const_view", "FixedArray"]
_NAMES = sorted({name.partition(".")[0] for name, each in INTRINSICS.items() if each.module == LANG})
IMPORTS = (
    f'import type {{ {", ".join(_TYPES)} }} from "@tsuba/gpu/types.js";\n'
    f'import {{ {", ".join(_NAMES)} }} from "@tsuba/gpu/lang.js";\n'
)


def source_of(params, body, block=1, top=""):
    """With no block, the launch gives it."""
    sizes = [*block, 1, 1][:3] if isinstance(block, tuple) else [block, 1, 1]
    spec = f'name: "probe", block: {sizes}' if block else 'name: "probe"'
    return f"{IMPORTS}{top}\nexport const probe = kernel({{ {spec} }} as const, ({params}): void => {{\n{body}\n}});\n"


def probe(params, body, block=1, top="", device="cpu", checked=False):
    return tsuba.compile(source_of(params, body, block, top), device=device, checked=checked).probe


def run(kernel, *arguments, grid=1, **options):
    """Launches on copies of the arrays, and gives all the arguments back."""
    placed = [kernel.device.upload(each) if hasattr(each, "flags") else each for each in arguments]
    kernel.launch(*placed, grid=grid, **options)
    return tsuba.gather(placed)


def marked_lines(source):
    return [number for number, line in enumerate(source.split("\n"), 1) if re.search(r"// here\b", line)]
