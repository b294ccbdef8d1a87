"""The example on each page of the kernel language gives that code, and its fix gives none."""

import re

import pytest

from tsuba.diagnostics.catalogue import pages

CODES = """address-space aliasing ambiguous-conversion assertion capability divergent-barrier kernel-spec limit
    literal-range not-constant out-of-bounds read-only recursion shared-limit type-arithmetic type-mismatch
    unknown-name unsigned-compare unsupported"""


@pytest.mark.parametrize("code", CODES.split())
def test_example_and_fix(code, check):
    def codes(text):
        in_kernel = f'kernel({{ name: "k", block: 64 }}, (out: global_ptr<f32>, n: u32): void => {{ {text} }});'
        return [each.code for each in check(text if "kernel(" in text else in_kernel)[1]]

    example, fix = re.findall(r"```ts\n(.*?)```", pages()[code].text, re.S)
    assert (codes(example), codes(fix)) == ([code], [])
