"""Random expressions of every type: effects, calls, records, arrays and pointers."""

from tests.proof.random_scalars import Scalars, Variable
from tests.proof.scalars import FLOATS, WIDTH, common, promoted
from tests.proof.trees import (
    REACH,
    Array,
    Function,
    Node,
    Pointer,
    Record,
    buffer,
    cast,
    literal,
    named,
    operation,
    parts,
    slots,
)

_TYPED_ARRAYS = {"f32": "Float32Array", "f64": "Float64Array", "i32": "Int32Array", "u8": "Uint8Array"}


def is_narrow(type):
    return WIDTH.get(type, 32) < 32 or any(is_narrow(inner) for _, inner in parts(type))


def is_flat(type):
    return all(isinstance(inner, str) for _, inner in parts(type))


class Values(Scalars):
    def __init__(self, random, features):
        super().__init__(random, features)
        self.names = 0
        self.calls = 8
        self.is_structural = self.chance(0.4, "aggregates")
        """Such a program is mostly about records and arrays, and its numbers are simple."""
        self.shares = self.chance(0.8 if self.is_structural else 0.3)
        """Whether one record or array may get several names, which the compiler is free to refuse."""
        self.shapes = []
        if self.is_structural:
            self.types = [promoted(self.some_type()), self.some_type()][: self.one(1, 2)]
        for _ in range(self.one(2 * self.is_structural, 1, 2, 2, 3) if "aggregates" in features else 0):
            inner = [self.some_type(), *self.shapes[-1:] * 3]
            fields = tuple((name, self.one(*inner, *inner, "bool")) for name in "abc"[: self.one(1, 2, 3)])
            length = self.one(2, 2, 3, 4) if len(self.shapes) == 0 else 2
            self.shapes.append(self.one(Record(fields), *[Array(self.one(*inner), length)] * 2))

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def any_type(self):
        if self.shapes and self.chance(0.85 if self.is_structural else 0.3):
            return self.one(*self.shapes)
        if self.has_memory and self.chance(0.07, "pointers"):
            return Pointer(self.some_type())
        return "bool" if self.chance(0.08) else self.some_type()

    def value(self, type, depth):
        if isinstance(type, Function):
            return self.arrow(type, depth)
        if depth > 0 and not (type in WIDTH and is_narrow(type)):
            if self.chance(0.25 if self.is_structural else 0.13, "effects") and (found := self.effect(type, depth - 1)):
                return found
            if self.chance(0.3) and (found := self.call(type, depth - 1)):
                return found
            if self.chance(0.06) and (found := self.part_of_temporary(type, depth - 1)):
                return found
        if isinstance(type, str):
            depth = min(depth, self.chance(0.15)) if self.is_structural else depth
            return self.boolean(depth) if type == "bool" else self.number(type, depth)
        if depth > 0 and self.chance(0.15):
            arms = self.value(type, depth - 1), self.value(type, depth - 1)
            return Node("choose", type, "(@ ? @ : @)", (self.condition(depth - 1), *arms))
        if (self.shares or isinstance(type, Pointer)) and self.chance(0.65) and (found := self.place(type, depth - 1)):
            return found
        if isinstance(type, Pointer):
            return Node("addr", type, "addr(@, @)", (buffer(type.element), self.index(REACH // 2, depth - 1)))
        return self.array(type, depth - 1) if isinstance(type, Array) else self.record(type, depth - 1)

    def effect(self, type, depth):
        if self.chance(0.3) and (first := self.change(self.any_type(), depth)):
            return Node("sequence", type, "(@, @)", (first, self.value(type, depth)))
        return self.change(type, depth, exact=True) if isinstance(type, str) or self.shares else None

    def change(self, type, depth, exact=False):
        """An assignment. With `exact`, its value has the type too."""
        if not (target := self.place(type, depth - 1, writing=True)):
            return None
        roll = self.random.random()
        if roll < 0.35 or type not in WIDTH:
            converts = target.op == "part" and isinstance(target.children[0].type, Pointer) and type in WIDTH
            if converts and not exact:
                value = self.value(self.some_type(lambda each: (each in FLOATS) == (type in FLOATS)), depth)
            else:
                value = self.value(type, depth) if exact else self.operand(type, depth)
            return Node("assign", type, "(@ = @)", (target, value))
        if roll < 0.55:
            name, is_prefix = self.one(*"++-") if type[0] != "u" else "+", self.chance(0.5)
            form = f"({name * 2}@)" if is_prefix else f"(@{name * 2})"
            return Node("update", type, form, (target,), (name, promoted(type), is_prefix))
        name = self.one(*"+++--*/%", "&&", "||", *([] if type in FLOATS else ["&", "|", "^", "<<", ">>", ">>>"]))
        within = promoted(type)
        if name in ("&&", "||"):
            value = self.value(type, depth)
        elif name in ("<<", ">>", ">>>"):
            value, within = self.count(within, depth), f"u{WIDTH[within]}" if name == ">>>" else within
        elif self.chance(0.25):
            value = self.constant(within)
        else:
            mixes = lambda each: common(type, each) in self.all_types and (type in FLOATS or each not in FLOATS)  # noqa: E731
            value = self.value(type if exact else self.some_type(mixes), depth)
            within = common(type, value.type)
        value = self.divisor(value) if name in "/%" and type not in FLOATS else value
        result = Node("compound", type, f"(@ {name}= @)", (target, value), (name, within))
        return cast(result, type) if exact and name in ("-", "/", ">>>") else result

    def call(self, type, depth):
        """Of a helper that gives the type, or of any for None."""
        helpers = [each for each in self.variables if isinstance(each.type, Function)]
        helpers = [each for each in helpers if type in (None, each.type.result)]
        if not helpers or self.calls <= 0:
            return None
        self.calls -= 1
        helper = self.one(*helpers)
        arguments = [self.argument(each, depth, exact=helper.vague) for each in helper.type.parameters]
        callee = named(helper.name, helper.type)
        return Node("call", helper.type.result, f"@({slots(len(arguments))})", (callee, *arguments))

    def argument(self, type, depth, exact):
        if isinstance(type, Array | Record) and self.chance(0.7) and (found := self.place(type, depth, writing=True)):
            return found
        return self.value(type, depth) if exact else self.operand(type, depth)

    def arrow(self, type, depth, has_index=False):
        names, outer = [self.fresh("x") for _ in type.parameters], self.variables
        own = [
            Variable(name, each, vague=each in WIDTH and is_narrow(each), frozen=is_narrow(each))
            for name, each in zip(names, type.parameters, strict=True)
        ]
        own[-1] = own[-1]._replace(vague=own[-1].vague or has_index)
        self.variables = outer + own
        body = self.value(type.result, max(depth, 1))
        self.variables = outer
        return Node("function", type, f"(({', '.join(names)}) => @)", (body,), names)

    def part_of_temporary(self, type, depth):
        if not (shapes := [each for each in self.shapes if each != type and self.reaches(each, type)]):
            return None
        shape = self.one(*shapes)
        if type in WIDTH and isinstance(shape, Array) and shape.element == type and self.chance(0.5):
            join = self.arrow(Function((type, type), type), depth)
            return Node("reduce", type, "@.reduce(@, @)", (self.source(shape, depth), join, self.value(type, depth)))
        return self.descend(self.value(shape, depth), type, depth) if isinstance(type, str) or self.shares else None

    def source(self, type, depth):
        """An aggregate that is only read here."""
        copies = is_flat(type) or self.shares
        return (copies and self.chance(0.7) and self.place(type, depth, copying=is_flat(type))) or self.value(
            type, depth
        )

    def record(self, type, depth):
        fields = self.random.sample(type.fields, len(type.fields))
        spreads = depth >= 0 and self.chance(0.3)
        fields = fields[: self.one(0, 1)] if spreads else fields
        items = [self.source(type, depth)] * spreads if spreads else []
        items += [self.value(inner, depth) for _, inner in fields]
        form = ", ".join(["...@"] * spreads + [f"{name}: @" for name, _ in fields])
        return Node("record", type, f"({{ {form} }})", tuple(items), [None] * spreads + [name for name, _ in fields])

    def vector_at(self, type, depth):
        """The buffer and the index of a vector access, if the type allows one."""
        size = WIDTH.get(type.element, 128) * type.length
        if not (self.has_memory and "pointers" in self.features and type.length in (2, 4) and size <= 128):
            return None
        index = self.below(2, depth)
        return buffer(type.element), operation("*", index.type, index, literal(type.length))

    def array(self, type, depth):
        roll, element = self.random.random(), type.element
        if element in WIDTH and roll < 0.15:
            form = (
                f"new {_TYPED_ARRAYS[element]}"
                if element in _TYPED_ARRAYS and roll < 0.07
                else f"localArray<{element}>"
            )
            zeros = Node("zeros", type, f"{form}({type.length})")
            return Node("fill", type, "@.fill(@)", (zeros, self.operand(element, depth))) if self.chance(0.5) else zeros
        if roll < 0.3 and (where := self.vector_at(type, depth)):
            return Node("load_vector", type, f"loadVec(@, @, {type.length})", where)
        fits = WIDTH.get(element, 0) * type.length in {WIDTH[each] for each in self.all_types}
        if fits and type.length > 1 and self.chance(0.2, "bitcast"):
            return self.bitcast(type, depth)
        if depth >= 0 and roll < 0.42:
            function = self.arrow(Function((element, "i32"), element), depth, has_index=True)
            return Node("map", type, "@.map(@)", (self.source(type, depth), function))
        if depth >= 0 and roll < 0.5:
            function = self.arrow(Function(("void", "i32"), element), depth, has_index=True)
            return Node("from", type, f"Array.from({{ length: {type.length} }}, @)", (function,))
        if depth >= 0 and roll < 0.6:
            return Node("array", type, "[@]", (Node("spread", None, "...@", (self.source(type, depth),)),))
        return Node("array", type, f"[{slots(type.length)}]", tuple(self.value(element, depth) for _ in parts(type)))
