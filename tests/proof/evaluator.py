"""Runs the generator's tree as JavaScript would, with sized numbers. It imports nothing of Tsuba.

Arrays and records are lists and dicts, shared as JavaScript shares them.
"""

from collections import ChainMap
from contextlib import suppress
from copy import deepcopy
from fractions import Fraction

from tests.proof.scalars import COMPARISONS, FLOATS, ROUNDINGS, WIDTH, convert, from_bits, fused, operate, to_bits
from tests.proof.trees import Array, Record, parts

_MOST_ROUNDS = 20


class Address:
    def __init__(self, memory, offset=0):
        self.memory, self.offset = memory, offset

    def __getitem__(self, index):
        return self.memory[self.offset + index]

    def __setitem__(self, index, value):
        self.memory[self.offset + index] = value


class Break(Exception):
    pass


class Continue(Exception):
    pass


class Return(Exception):
    pass


def truth(value):
    return bool(value) and value == value


def fitted(value, type):
    return convert(value, type) if type in WIDTH else value


def put(holder, key, in_memory, value):
    """A record in memory is overwritten where it lies."""
    if not (in_memory and isinstance(value, list | dict)):
        holder[key] = value
        return
    for inner in value if isinstance(value, dict) else range(len(value)):
        put(holder[key], inner, True, value[inner])


def evaluate(program, memory):
    """Changes `memory`, a list for each buffer's name."""
    with suppress(Return):
        Frame(ChainMap({name: Address(values) for name, values in memory.items()})).run(program)


class Frame:
    """One call. Names are unique in a program, so blocks need no scopes."""

    def __init__(self, names):
        self.names = names

    def run(self, node):
        return getattr(self, f"_{node.op}")(node, *node.children)

    def place(self, node):
        """The holder, the key, and whether they are in memory."""
        if node.op == "name":
            return next(scope for scope in self.names.maps if node.data in scope), node.data, False
        if node.op != "part":
            return [self.run(node)], 0, False
        holder, key, in_memory = self.place(node.children[0])
        whole = holder[key]
        key = self.run(node.children[1])
        if not isinstance(key, str) and key < 0:
            raise IndexError(key)
        return whole, key, in_memory or isinstance(whole, Address)

    def _literal(self, node):
        return node.data

    def _name(self, node):
        return self.names[node.data]

    def _part(self, node, *_):
        holder, key, in_memory = self.place(node)
        return deepcopy(holder[key]) if in_memory else holder[key]

    def _cast(self, node, value):
        return fitted(self.run(value), node.type)

    def _operate(self, node, *operands):
        if node.data in ("+", "-"):
            return self.sum(node.data, node.type, *(self.term(each, node.type) for each in operands))
        return operate(node.data, node.type, *map(self.run, operands))

    def term(self, node, type):
        """A value, or the two factors of a product that may fuse."""
        if type in FLOATS and (node.op, node.data, node.type) == ("operate", "*", type):
            return [convert(self.run(each), type) for each in node.children]
        return [convert(self.run(node), type)]

    def sum(self, name, type, left, right):
        sign = 1 if name == "+" else -1
        if len(left) == 2:
            return fused(*left, sign * (operate("*", type, *right) if len(right) == 2 else right[0]), type)
        return fused(sign * right[0], right[1], *left, type) if len(right) == 2 else operate(name, type, *left, *right)

    def _quotient(self, node, dividend, divisor):
        return convert(ROUNDINGS[node.data](Fraction(self.run(dividend), self.run(divisor))), node.type)

    def _compare(self, node, left, right):
        name, type = node.data
        return COMPARISONS[name](fitted(self.run(left), type), fitted(self.run(right), type))

    def _test(self, node, value):
        return node.data(self.run(value))

    def _logical(self, node, left, right):
        first = self.run(left)
        return fitted(first if truth(first) == (node.data == "||") else self.run(right), node.type)

    def _choose(self, node, condition, yes, no):
        return fitted(self.run(yes if truth(self.run(condition)) else no), node.type)

    def _sequence(self, node, first, second):
        self.run(first)
        return self.run(second)

    def _bitcast(self, node, operand):
        value, type = self.run(operand), operand.type
        values, type = (value, type.element) if isinstance(type, Array) else ([value], type)
        bits = sum(to_bits(each, type) << at * WIDTH[type] for at, each in enumerate(values))
        pieces = [from_bits(bits >> at * WIDTH[type], type) for at, type in parts(node.type)]
        return pieces or from_bits(bits, node.type)

    def _assign(self, node, target, value):
        put(*self.place(target), result := fitted(self.run(value), target.type))
        return result

    def _compound(self, node, target, value):
        name, type = node.data
        holder, key, _ = self.place(target)
        old = holder[key]
        if name in ("&&", "||"):
            if truth(old) == (name == "||"):
                return old
            new = self.run(value)
        elif name in ("+", "-"):
            new = self.sum(name, type, [convert(old, type)], self.term(value, type))
        else:
            new = operate(name, type, old, self.run(value))
        holder[key] = result = fitted(new, target.type)
        return result

    def _update(self, node, target):
        name, type, is_prefix = node.data
        holder, key, _ = self.place(target)
        old = holder[key]
        holder[key] = convert(operate(name, type, old, 1), target.type)
        return holder[key] if is_prefix else old

    def _array(self, node, *items):
        values = []
        for item in items:
            values += self.run(item.children[0]) if item.op == "spread" else [self.run(item)]
        return [fitted(each, node.type.element) for each in values]

    def _record(self, node, *items):
        values = {}
        for key, item in zip(node.data, items, strict=True):
            values |= {key: self.run(item)} if key else self.run(item)
        return {key: fitted(values[key], type) for key, type in node.type.fields}

    def _zeros(self, node):
        return [convert(0, node.type.element)] * node.type.length

    def _from(self, node, function):
        return [self.run(function)(None, at) for at in range(node.type.length)]

    def _map(self, node, array, function):
        return [self.run(function)(each, at) for at, each in enumerate(self.run(array))]

    def _reduce(self, node, array, function, start):
        values, total = self.run(array), self.run(start)
        for each in values:
            total = self.run(function)(total, each)
        return total

    def _fill(self, node, array, value):
        values = self.run(array)
        values[:] = [fitted(self.run(value), array.type.element)] * len(values)
        return values

    def _addr(self, node, pointer, index):
        base = self.run(pointer)
        return Address(base.memory, base.offset + self.run(index))

    def _load_vector(self, node, pointer, index):
        base, first = self.run(pointer), self.run(index)
        return [base[first + at] for at in range(node.type.length)]

    def _store_vector(self, node, pointer, index, values):
        base, first = self.run(pointer), self.run(index)
        for at, each in enumerate(self.run(values)):
            base[first + at] = convert(each, pointer.type.element)

    def _function(self, node, body):
        def call(*arguments):
            pairs = zip(node.data, arguments, node.type.parameters, strict=True)
            try:
                result = Frame(self.names.new_child({name: fitted(x, type) for name, x, type in pairs})).run(body)
            except Return as returned:
                (result,) = returned.args
            return fitted(result, node.type.result)

        return call

    def _call(self, node, function, *arguments):
        return self.run(function)(*map(self.run, arguments))

    def _block(self, node, *statements):
        for statement in statements:
            self.run(statement)

    _do = _pinned = _block

    def _declare(self, node, value):
        name, type = node.data
        self.names[name] = fitted(self.run(value), type)

    def _unpack(self, node, value):
        whole = self.run(value)
        self.names.update({name: whole[key] for key, name in node.data})

    def _scatter(self, node, *children):
        values = self.run(children[-1])
        for at, target in enumerate(children[:-1]):
            put(*self.place(target), values[at])

    def _if(self, node, condition, yes, no):
        self.run(yes if truth(self.run(condition)) else no)

    def _jump(self, node):
        kind, label = node.data
        raise (Break if kind == "break" else Continue)(label)

    def _return(self, node, *value):
        raise Return(self.run(*value) if value else None)

    def goes_on(self, label, body):
        """Runs the body of what `label` names, and tells whether no `break` left it."""
        try:
            self.run(body)
        except (Break, Continue) as jump:
            if jump.args != (label,):
                raise
            return isinstance(jump, Continue)
        return True

    def _labelled(self, node, body):
        self.goes_on(node.data, body)

    def _for(self, node, start, condition, step, body):
        self.run(start)
        for _ in range(_MOST_ROUNDS):
            if not (truth(self.run(condition)) and self.goes_on(node.data, body)):
                return
            self.run(step)
        raise ValueError("the loop does not end")

    def _do_while(self, node, body, condition):
        for _ in range(_MOST_ROUNDS):
            if not (self.goes_on(node.data, body) and truth(self.run(condition))):
                return
        raise ValueError("the loop does not end")

    def _for_of(self, node, values, body):
        label, name = node.data
        for each in self.run(values):
            self.names[name] = each
            if not self.goes_on(label, body):
                return

    def _switch(self, node, value, *bodies):
        label, cases = node.data
        value = self.run(value)
        first = next((cases.index(each) for each in (value, None) if each in cases), len(cases))
        all(self.goes_on(label, body) for body in bodies[first:])


def flattened(value, type):
    """Every scalar of a value, as text that tells -0 from 0."""
    if isinstance(type, Array | Record):
        return [text for key, inner in parts(type) for text in flattened(value[key], inner)]
    return [repr(float(value) if type in FLOATS else int(value))]
