"""The generator's own tree, and its types. A scalar's type is its name."""

from dataclasses import dataclass
from typing import NamedTuple

CONSTANT = "constant"
"""The type of an untyped constant."""
REACH = 8
"""A program computes with this many elements of each buffer, and shows its variables in the rest."""
LENGTH = 32


@dataclass(frozen=True)
class Array:
    element: object
    length: int

    def __str__(self):
        return f"[{', '.join([str(self.element)] * self.length)}]"


@dataclass(frozen=True)
class Record:
    fields: tuple

    def __str__(self):
        return f"{{ {'; '.join(f'{name}: {type}' for name, type in self.fields)} }}"


@dataclass(frozen=True)
class Pointer:
    element: object
    length: int = REACH // 2

    def __str__(self):
        return f"global_ptr<{self.element}>"


@dataclass(frozen=True)
class Function:
    parameters: tuple
    result: object

    def __str__(self):
        return f"({', '.join(f'x{at}: {type}' for at, type in enumerate(self.parameters))}) => {self.result}"


class Node(NamedTuple):
    """`op` and `data` are what the evaluator reads. `form` is the text, with an `@` for each child."""

    op: str
    type: object
    form: str
    children: tuple = ()
    data: object = None

    def __str__(self):
        if self.op == "block":
            return self.form.replace("@", "\n".join(map(str, self.children)))
        pieces = zip(self.form.split("@"), [*self.children, ""], strict=True)
        return "".join(f"{text}{child}" for text, child in pieces)


def parts(type):
    """The key and type of each part of an aggregate."""
    if isinstance(type, Record):
        return list(type.fields)
    return [(at, type.element) for at in range(type.length)] if isinstance(type, Array | Pointer) else []


def slots(count):
    return ", ".join("@" * count)


def block(statements, form="{\n@\n}"):
    return Node("block", None, form, tuple(statements))


def literal(value):
    text = repr(value).replace("inf", "Infinity").replace("nan", "NaN")
    return Node("literal", CONSTANT, f"({text})" if text[0] == "-" else text, (), value)


def named(name, type):
    return Node("name", type, name, (), name)


def cast(node, type):
    return Node("cast", type, f"(@ as {type})", (node,))


def operation(name, type, *operands):
    form = f"{name}({slots(len(operands))})" if name[0].isalpha() else f"(@ {name} @)"
    return Node("operate", type, {"negate": "(-@)", "~": "(~@)"}.get(name, form), operands, name)


def part(whole, key, type):
    """`key` is a field's name, or an index."""
    if isinstance(key, str):
        return Node("part", type, f"@.{key}@", (whole, Node("literal", CONSTANT, "", (), key)))
    return Node("part", type, "@[@]", (whole, literal(key) if isinstance(key, int) else key))


def buffer(type):
    return named("cells" if isinstance(type, Record) else f"{type}s", Pointer(type, REACH))
