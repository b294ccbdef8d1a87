"""Random well-typed programs: statements, and the whole."""

from itertools import count
from random import Random

from tests.proof.random_scalars import FEATURES, Variable, types_of
from tests.proof.random_values import Values, is_narrow
from tests.proof.scalars import FLOATS, WIDTH, convert, edge_value, limits, promoted
from tests.proof.trees import (
    CONSTANT,
    LENGTH,
    REACH,
    Array,
    Function,
    Node,
    Pointer,
    Record,
    block,
    buffer,
    cast,
    literal,
    named,
    operation,
    part,
    parts,
    slots,
)


def cell_type(features):
    """The record in memory, whose fields need padding."""
    pair = Array("f32" if "singles" in features else "u32", 2)
    fields = [("tag", "u8"), ("mass", "f64"), ("half", "f16"), ("at", pair), ("id", "i32"), ("low", "i16")]
    return Record(tuple(each for each in fields if isinstance(each[1], Array) or each[1] in types_of(features)))


def generate(seed, features=FEATURES):
    """A block: what belongs at the module's level, then the body of a function of the buffers."""
    return Programs(Random(seed), features).program()


def _do(expression):
    return Node("do", None, "@;", (expression,))


def _declare(keyword, name, type, value, annotated=True):
    annotation = f": {type}" if annotated else ""
    return Node("declare", None, f"{keyword} {name}{annotation} = @;", (value,), (name, type))


def _compare(name, left, right):
    return Node("compare", "bool", f"(@ {name} @)", (left, right), (name, None))


def _step(counter, name="+", is_prefix=False):
    form = f"{name * 2}@" if is_prefix else f"@{name * 2}"
    return Node("update", counter.type, form, (counter,), (name, promoted(counter.type), is_prefix))


class Programs(Values):
    def __init__(self, random, features):
        super().__init__(random, features)
        self.budget = random.randint(4, 9 if self.is_structural else 16)
        self.exits = []
        """The kind and label of each statement that a jump can leave."""
        self.result = "void"
        self.shown = {type: count() for type in self.all_types}

    def program(self):
        self.has_memory = False
        top = [self.table() for _ in range(self.chance(0.3, "aggregates"))]
        top += [self.helper() for _ in range(self.chance(0.3, "helpers"))]
        self.has_memory = True
        if "pointers" in self.features and self.chance(0.2, "aggregates"):
            cell = cell_type(self.features)
            self.shapes += [self.one(cell, dict(cell.fields)["at"])]
            self.variables.append(Variable("cells", Pointer(cell)))
        self.budget = max(self.budget, 4)
        return Node("do", None, "@\n@", (block(top, "@"), self.block(3, 99, declarations=2)))

    def table(self):
        name, type = self.fresh("TABLE"), self.some_type()
        shape = self.one(Array(type, 4), Array(Array(type, 2), 3), Array(Record((("a", type), ("b", "i32"))), 2))
        annotated = self.chance(0.5)

        def contents(shape):
            if isinstance(shape, str):
                return self.constant(shape) if annotated else literal(edge_value(self.random, shape))
            keys, items = zip(*((key, contents(inner)) for key, inner in parts(shape)), strict=True)
            if isinstance(shape, Array):
                return Node("array", shape, f"[{slots(len(items))}]", items)
            return Node("record", shape, f"{{ {', '.join(f'{key}: @' for key in keys)} }}", items, keys)

        self.variables.append(Variable(name, shape, vague=not annotated, frozen=True))
        return _declare("const", name, shape, contents(shape), annotated)

    def block(self, depth, most=3, own=(), declarations=0):
        outer = self.variables
        self.variables = [*outer, *own]
        statements = [each for _ in range(declarations) for each in self.declaration()]
        for _ in range(most if most > 3 else self.random.randint(1, most)):
            if self.budget <= 0 and statements:
                break
            self.budget -= 1
            statements += self.statement(depth)
        statements += [shown for each in self.variables[len(outer) :] for shown in self.show(each)]
        self.variables = outer
        return block(statements)

    def show(self, variable):
        """Statements that store what a variable holds."""

        def leaves(node):
            inner = parts(node.type)[:1] if isinstance(node.type, Pointer) else parts(node.type)
            return [leaf for key, type in inner for leaf in leaves(part(node, key, type))] if inner else [node]

        if isinstance(variable.type, Function) or not self.has_memory:
            return []
        stores, found = [], leaves(named(variable.name, variable.type))
        for value in self.random.sample(found, min(len(found), 6)):
            if value.type == "bool":
                value = Node("choose", "i32", "(@ ? @ : @)", (value, literal(1), literal(2)))
            type = self.one(value.type, "f64" if value.type in FLOATS else "i64")
            type = type if type in self.all_types and not variable.vague else value.type
            target = part(buffer(type), REACH + next(self.shown[type]) % (LENGTH - REACH), type)
            stores.append(_do(Node("assign", type, "@ = @", (target, value))))
        return stores

    def statement(self, depth):
        roll = self.random.random()
        if roll < 0.3:
            return self.declaration()
        if roll < 0.38 and depth > 1 and "helpers" in self.features:
            return [self.helper(), *([_do(call)] if (call := self.call(None, 1)) and self.chance(0.5) else [])]
        if 0.38 < roll < 0.62 and depth > 0:
            return [self.one(self.branch, self.branch, self.loop, self.loop, self.loop, self.switch)(depth - 1)]
        if 0.62 < roll < 0.72 and (self.exits or self.result != "void" or depth < 2) and "jumps" in self.features:
            return [Node("if", None, "if (@) @@", (self.condition(1), block([self.jump()]), block([], "@")))]
        found = self.call(None, 2) if self.chance(0.25) else self.bulk_change() if self.chance(0.2) else None
        held = [inner for each in self.variables for _, inner in parts(each.type) if inner != cell_type(self.features)]
        type = self.one(*held, *self.types[:1] * (len(held) // 2)) if held and self.chance(0.6) else self.any_type()
        found = found or self.change(type, self.one(1, 2, 3))
        return [_do(found)] if found else self.declaration()

    def declaration(self):
        type, name, assignable = self.any_type(), self.fresh("v"), self.chance(0.65)
        keyword = "let" if assignable else "const"
        if type in WIDTH and self.has_memory and self.chance(0.15):
            return self.inferred(name, promoted(type))
        if isinstance(type, Array | Record) and not is_narrow(type) and self.chance(0.2):
            value, names = self.source(type, 2), [(key, self.fresh("v")) for key, _ in parts(type)]
            self.variables += [Variable(name, dict(parts(type))[key], assignable) for key, name in names]
            listed = ", ".join(name if isinstance(key, int) else f"{key}: {name}" for key, name in names)
            pattern = f"[{listed}]" if isinstance(type, Array) else f"{{ {listed} }}"
            return [Node("unpack", None, f"{keyword} {pattern} = @;", (value,), names)]
        annotated = self.chance(0.5) or (is_narrow(type) and not (type in WIDTH and assignable))
        depth = self.one(1, 2, 3) if isinstance(type, str) else self.one(1, 2)
        value = self.operand(type, depth) if annotated else self.value(type, depth)
        type = promoted(type) if type in WIDTH and not annotated else type
        self.variables.append(Variable(name, type, assignable))
        return [_declare(keyword, name, type, value, annotated)]

    def inferred(self, name, type):
        """A `let` that starts as a constant, and takes its type from what is assigned to it."""
        start = literal(self.one(0, 1, 7, *([0.1, -1] if type in FLOATS else [])))
        own, loaded, how = named(name, type), part(buffer(type), self.random.randrange(REACH), type), self.one(*"+*")
        early = self.show(Variable(name, type, vague=True))
        change = self.one(
            Node("compound", type, f"@ {how}= @", (own, loaded), (how, type)),
            Node("assign", type, "@ = @", (own, operation(how, type, own, loaded))),
            Node("assign", type, "@ = @", (own, loaded)),
        )
        self.variables.append(Variable(name, type, vague=True))
        statements = (_declare("let", name, type, start, annotated=False), block(early, "@"), _do(change))
        return [Node("pinned", None, "@ @ @", statements)]

    def bulk_change(self):
        """A change to several elements or variables at once."""
        type, roll = self.some_type(), self.random.random()
        shape = self.one(*[each for each in self.shapes if isinstance(each, Array)], Array(type, 2))
        if "aggregates" not in self.features:
            return None
        if roll < 0.3 and (where := self.vector_at(shape, 1)):
            return Node("store_vector", None, "storeVec(@, @, @)", (*where, self.source(shape, 2)))
        if roll < 0.5 and shape.element in WIDTH and (array := self.place(shape, 1, writing=True)):
            in_memory = "cells" in str(array)
            return None if in_memory else Node("fill", None, "@.fill(@)", (array, self.operand(shape.element, 1)))
        targets = [self.place(shape.element, 0, writing=True) for _ in parts(shape)]
        if not all(targets) or (is_narrow(shape) and not isinstance(shape.element, str)):
            return None
        values = Node("array", shape, f"[{slots(shape.length)}]", tuple(reversed(targets)))
        values = values if self.chance(0.4) and (self.shares or shape.element in WIDTH) else self.source(shape, 1)
        return Node("scatter", None, f"[{slots(shape.length)}] = @", (*targets, values))

    def helper(self):
        name, result = self.fresh("h"), "void" if self.has_memory and self.chance(0.25) else self.any_type()
        result = promoted(result) if result in WIDTH else result
        types = [self.any_type() for _ in range(self.one(0, 1, 2, 2, 3))]
        if self.chance(0.2):
            types.append(Function((promoted(self.some_type()),), promoted(self.some_type())))
        own = [Variable(self.fresh("a"), each, not isinstance(each, Function)) for each in types]
        outer = self.variables, self.exits, self.result
        self.variables, self.exits, self.result = [*self.variables, *own], [], result
        body = [each for _ in range(self.one(0, 1, 2, 3)) for each in self.statement(1 + self.chance(0.2))]
        self.budget -= len(body) // 2
        body += [] if result == "void" else [self.leave()]
        self.variables, self.exits, self.result = outer
        loose = self.one(*types) if types and self.chance(0.35) else None
        spelling = self.one("G", "number") if loose in WIDTH else "G"
        loose = None if is_narrow(loose) or isinstance(loose, Function) else loose
        listed = ", ".join(f"{each.name}: {spelling if each.type == loose else each.type}" for each in own)
        head = f"{'<G,>' if loose and spelling == 'G' else ''}({listed})"
        head += f": {result}" if is_narrow(result) or self.chance(0.7) else ""
        type = Function(tuple(types), result)
        self.variables = [*self.variables, Variable(name, type, vague=bool(loose))]
        function = Node("function", type, "@", (block(body),), [each.name for each in own])
        form = self.one(f"const {name} = {head} => @;", f"function {name}{head} @")
        return Node("declare", None, form, (function,), (name, type))

    def leave(self):
        if self.result == "void":
            return Node("return", None, "return;")
        return Node("return", None, "return @;", (self.value(self.result, 2),))

    def jump(self):
        if not self.exits or self.chance(0.2):
            return self.leave()
        kind, label = self.one(*self.exits, self.exits[-1])
        word = "continue" if kind == "loop" and self.chance(0.5) else "break"
        caught_by = [each for kind, each in self.exits if kind == "loop" or (kind, word) == ("switch", "break")]
        is_plain = caught_by[-1:] == [label] and self.chance(0.8)
        return Node("jump", None, f"{word};" if is_plain else f"{word} {label};", (), (word, label))

    def body(self, kind, label, depth, own=(), jumps=0.05):
        self.exits.append((kind, label))
        body = self.block(depth, 3 if kind != "switch" else 1, own)
        last = [self.jump()] if self.chance(jumps, "jumps") else []
        self.exits.pop()
        return block([*body.children, *last])

    def branch(self, depth):
        if self.chance(0.12, "jumps"):
            label = self.fresh("out")
            return Node("labelled", None, f"{label}: @", (self.body("block", label, depth),), label)
        condition, yes = self.condition(2), self.block(depth)
        return Node(
            "if", None, "if (@) @ else @", (condition, yes, self.block(depth) if self.chance(0.5) else block([]))
        )

    def switch(self, depth):
        label, cases = self.fresh("pick"), self.random.sample([0, 1, 2, 3, None], self.random.randint(1, 4))
        form = "".join("default: @\n" if each is None else f"case {each}: @\n" for each in cases)
        value = self.below(4, 1)
        bodies = [block([]) if self.chance(0.15) else self.body("switch", label, depth, jumps=0.6) for _ in cases]
        return Node("switch", None, f"{label}: switch (@) {{\n{form}}}", (value, *bodies), (label, cases))

    def loop(self, depth):
        label, name, type, roll = self.fresh("loop"), self.fresh("k"), self.some_integer(), self.random.random()
        arrays = [each for each in self.shapes if isinstance(each, Array) and each.length < 4]
        if roll < 0.35:
            if arrays and roll < 0.22:
                values = self.source(self.one(*arrays), 1)
                own = Variable(
                    name, values.type.element, vague=values.type.element in WIDTH, frozen=is_narrow(values.type)
                )
            else:
                limit = self.one((2,), (0,), (1, 4), (1, 6, 3), (2, 0, -1))
                values = Node("literal", CONSTANT, f"unroll({', '.join(map(str, limit))})", (), range(*limit))
                own = Variable(name, "i32", vague=True)
            body = self.body("loop", label, depth, [own])
            return Node("for_of", None, f"{label}: for (const {name} of @) @", (values, body), (label, name))
        counter, own = named(name, type), [Variable(name, type)]
        if roll < 0.6:
            return self.open_loop(label, counter, depth)
        first, step, annotated = 0, _step(counter), True
        if roll < 0.85:
            bound = self.one(self.below(4, 1), literal(self.one(0, 1, 3, 4)))
            annotated = self.chance(0.5)
            condition = _compare("<=" if bound.data == 0 or self.chance(0.3) else "<", counter, bound)
            own = own if annotated else [Variable(name, type, vague=True)]
        else:
            stride = self.one(1, 2, -1, -3)
            first = convert(self.one(*limits(type), 9) - stride, type)
            condition = _compare("!==", counter, literal(convert(first + 3 * stride, type)))
            how = "+" if stride > 0 else "-"
            step = Node("compound", type, f"@ {how}= @", (counter, literal(abs(stride))), (how, promoted(type)))
        body = self.body("loop", label, depth, own)
        if roll < 0.65:
            body = block(
                [Node("if", None, "if (@) @ else @", (self.condition(1), block([_do(step)]), block([]))), body]
            )
        start = _declare("let", name, type, literal(first), annotated)
        return Node("for", None, f"{label}: for (@ @; @) @", (start, condition, step, body), label)

    def open_loop(self, label, counter, depth):
        """A `while` or a `do`, whose condition counts its rounds."""
        bounded = _compare("<", cast(_step(counter, is_prefix=self.chance(0.5)), counter.type), literal(3))
        condition = Node("logical", "bool", "(@ && @)", tuple(self.random.sample([bounded, self.boolean(1)], 2)), "&&")
        condition, nothing = self.one(condition, bounded), block([], "@")
        body = self.body("loop", label, depth, [Variable(counter.data, counter.type)])
        if self.chance(0.5):
            loop = Node("for", None, f"{label}: while (@@@) @", (nothing, condition, nothing, body), label)
        else:
            loop = Node("do_while", None, f"{label}: do @ while (@);", (body, condition), label)
        return block([_declare("let", counter.data, counter.type, literal(0)), loop])
