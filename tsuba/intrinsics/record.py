"""What Tsuba knows of one intrinsic."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from tsuba.ir.nodes import Effect
from tsuba.ir.types import Scalar

LANG = "@tsuba/gpu/lang.js"
TENSORCORE = "@tsuba/gpu/tensorcore.js"
GLOBAL = "global"
"""The module of what JavaScript itself provides, such as `Math.exp`."""


class Ptx(NamedTuple):
    """Inline PTX. `%0` and on are the results, then the operands, and `{name}` is an option or a `Lowering` field.

    A function writes the text where its length varies. With the option `updates`, the first operand points to that many
    registers, which are read and written, and are numbered in its place.
    """

    text: str | Callable[[Effect], str]


def registers(first: int, count: int) -> str:
    return f"{{{', '.join(f'%{first + index}' for index in range(count))}}}"


class Until(str):
    """A condition that a thread on the CPU waits for, while the others run. It is tested again and again."""


Template = str | Ptx
Lowering = Template | Mapping[str, Template]
"""How a back end prints an intrinsic: a template, or one for each type of its first operand or of what that points to.

A key is a scalar's name, else `signed`, `unsigned` or `float`, else `*`. In a template, `{0}` and on are the operands,
`{args}` is all of them, `{type}` is that scalar's name and `{space}` the pointer's space.
"""


class Intrinsic(NamedTuple):
    name: str
    """As a kernel spells it, and as the IR does."""
    form: str
    """Which of the elaborator's handlers checks a call."""
    signature: str
    """In TypeScript, one overload a line."""
    doc: str
    module: str | None = LANG
    """None for an operation that the compiler alone uses."""
    params: tuple[Scalar, ...] = ()
    result: Scalar | None = None
    accepts: tuple[Scalar, ...] = ()
    """The types that a generic operand may have."""
    min_sm: int | Mapping[str, int] = 0
    """The first target that has it, perhaps by type, with `*` for the others."""
    specific: bool = False
    """That target alone has it, as `sm_90a`."""
    effect: Literal["none", "ordered", "memory", "warp", "barrier", "debug"] = "none"
    """Any but `none` makes it an `ir.Effect`. Every thread of a block must reach a `barrier`."""
    varies: bool = False
    """The threads of a block may get different results from the same operands."""
    divides: bool = False
    """Its second operand is an integer divisor."""
    evaluate: Callable[..., int | float] | None = None
    """Its value at compile time, before rounding or wrapping."""
    cuda: Lowering | None = None
    cpu: Lowering | None = None
    """Where `cuda` is no C++. `_self` is the `ts::Thread`, `{site}` its site in a checked run, and `{shared}` whether
    the first operand points to shared memory. That of a `warp` or `barrier` effect goes to a meeting: see `cpu.h`."""


def choose(lowering: Lowering, subject: Scalar | None) -> Template | None:
    if isinstance(lowering, str | Ptx):
        return lowering
    keys = ["*"]
    if subject is not None:
        keys[:0] = subject.name, "float" if subject.is_float else "signed" if subject.signed else "unsigned"
    return next((lowering[key] for key in keys if key in lowering), None)
