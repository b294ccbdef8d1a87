"""What the functions of JavaScript, Node and Tsuba do with the objects that they are given.

A function that is not listed here is foreign, like those of npm: it may change all that it is given.
"""

from __future__ import annotations

import re
from functools import partial

from tsuba.resolve.model import TILES
from tsuba.resolve.mutation.graph import DATA, Call, Cell, Graph, Object, Write

# A function is named by its path, such as `Object.assign` or `node:fs.writeFile`. All that comes from Tsuba, methods
# included, is `@tsuba.NAME`.
_READS = re.compile(
    r"(Math|console|Number|String|Boolean|BigInt|Symbol|Date|JSON|parseInt|parseFloat|isNaN|isFinite|ceilDiv"
    r"|structuredClone|process|performance|node:(assert|console|os|path|process|util|zlib|v8))\b.*"
    r"|Array\.isArray|Reflect\.has|Object\.(is|isFrozen|hasOwn)|node:fs.*\.(write|append)\w*|Buffer\.(concat|compare)"
)
_GIVES_ARGUMENT = re.compile(r"Object\.(freeze|seal|preventExtensions)|Promise\.(resolve|all)|@tsuba\.gather")
_GIVES_NUMBERS = re.compile(r"Object\.(keys|getOwnPropertyNames)|@tsuba\.(unroll|toArray)")
_WRITES_FIRST = re.compile(r"@tsuba\.(memcpy\w+|copy|store|storePartial)")
_ON_HOST_ARRAY = re.compile(r"@tsuba\.(push|unshift|splice|concat|map|flatMap|reduce)")
_TYPED_ARRAY = re.compile(r"((Big)?(Int|Uint|Float)\d+(Clamped)?Array|DataView|Buffer)(\.from|\.of)?")

# The methods of arrays, maps and sets. One that is not listed gives a new collection of the same elements.
_STORING = re.compile(r"push|unshift|splice|fill|set|add|next")
_WRITING = re.compile(r"pop|shift|sort|reverse|copyWithin|clear|delete|resize|transfer|swap\d+|(set|write)\w+")
_GIVING_SELF = re.compile(r"fill|set|add|sort|reverse|copyWithin|subarray|valueOf")
_GIVING_ELEMENT = re.compile(r"at|get|pop|shift|find|findLast")
_GIVING_SCALAR = re.compile(
    r"push|unshift|forEach|join|includes|has|some|every|toString|\w*[iI]ndex(Of)?|(get|read)\w+"
)


class Builtins:
    def __init__(self) -> None:
        self._named: dict[str, Object] = {}
        self.graph = Graph(self.named, self._member)
        self.foreign = self.graph.foreign

    def named(self, path: str) -> Object:
        if path not in self._named:
            self._named[path] = Object("builtin", partial(self._call, path), path)
        return self._named[path]

    def _member(self, container: Object, key: str | None) -> Object | None:
        path = container.name
        if container.kind != "builtin":
            # A method that is taken off its array, as in `[].push.apply(...)`.
            is_method = container.kind in ("array", "map") and key is not None and key.isalpha() and key != "length"
            return self.foreign if is_method else None
        if path.startswith("@tsuba") or key == "launch":  # A kernel may come from a generated folder too.
            return self.named(f"@tsuba.{key}")
        if _READS.fullmatch(path) or path in ("foreign", "crowd"):
            return container
        if path == "globalThis" and key:
            return self.named(key)
        return self.foreign if "." in path else self.named(f"{path}.{key}")

    def _call_back(self, callee: Cell, call: Call) -> None:
        def run(function: Object) -> None:
            if function.kind != "builtin" and function.call:
                function.call(call)
            # Builtins that called each other back might never end.
            elif function.kind == "builtin" and call.receiver is not self.foreign.cell:
                self._call(function.name, call._replace(receiver=self.foreign.cell))

        self.graph.watch(callee, run)

    def _call(self, path: str, call: Call) -> None:
        self.graph.copy(self._result_of(path, call), call.result)

    def _result_of(self, path: str, call: Call) -> Cell:
        graph, first = self.graph, call.arg(0)
        if _READS.fullmatch(path):
            return self.foreign.cell
        if _GIVES_ARGUMENT.fullmatch(path):
            return first
        if _GIVES_NUMBERS.fullmatch(path):
            return graph.array()
        if path == TILES:  # It changes no argument, and what it gives is new, to any depth.
            inner = Cell()
            graph.copy(graph.array(inner), inner)
            return inner
        if path == "@tsuba.tuned":
            candidate = graph.load(call.arg(1), None)
            self._call_back(call.arg(3), Call(call.span, [candidate], Cell(), self.foreign.cell))
            return candidate
        if path.startswith("@tsuba") and not _ON_HOST_ARRAY.fullmatch(path):
            graph.writes += [Write(first, call.span, DATA)] if _WRITES_FIRST.fullmatch(path) else []
            for argument in call.rest() if path != "@tsuba.kernel" else ():  # `region(work)` gives what `work` does.
                self._call_back(argument, Call(call.span, [self.foreign.cell], call.result, self.foreign.cell))
            return self.named("@tsuba").cell
        if path in ("Array", "Array.of"):
            return graph.array(*call.rest())
        if path in ("ArrayBuffer", "SharedArrayBuffer"):
            return Object("bytes").cell
        if path == "Object.assign":
            for source in call.rest(1):
                graph.store(first, None, graph.load(source, None), call.span)
            return first
        elements = graph.load(first, None)
        if path == "Object.entries":
            return self._entries(elements)
        if path == "Object.fromEntries":
            return graph.array(graph.load(elements, None), kind="record")
        if path in ("Map", "WeakMap"):
            # A map gives its values when asked and pairs when iterated, so it stands for its own pairs.
            pairs = Cell()
            graph.copy(graph.array(graph.load(elements, None), pairs, kind="map"), pairs)
            return pairs
        if path in ("Object.values", "Set", "WeakSet", "Array.from") or _TYPED_ARRAY.fullmatch(path):
            mapped = Cell()
            self._call_back(call.arg(1), Call(call.span, [elements], mapped, Cell()))
            if _TYPED_ARRAY.fullmatch(path):
                return self._typed_array(first)
            return graph.array(mapped) if len(call.args) > 1 else graph.array(mapped, elements)
        for argument in call.rest():
            graph.give_away(argument, call.span)
        return (graph.crowd if path == "crowd" else self.foreign).cell

    def _entries(self, elements: Cell) -> Cell:
        pair = Object("array")
        self.graph.copy(elements, self.graph.field(pair, "1"))
        return self.graph.array(pair.cell)

    def _typed_array(self, source: Cell) -> Cell:
        """It shares the bytes of an `ArrayBuffer`, and copies anything else."""
        made, result = Object("array"), Cell()
        self.graph.copy(Object("bytes").cell, self.graph.field(made, "buffer"))
        self.graph.copy(made.cell, result)
        result.sources.append(source)
        self.graph.watch(source, lambda held: self.graph.copy(held.cell, result) if held.kind == "bytes" else None)
        return result

    def call_method(self, key: str | None, call: Call) -> None:
        """`receiver.key(...)`, where a key of None is computed."""
        graph, receiver, callee = self.graph, call.receiver, Cell()
        is_modelled = False

        def dispatch(held: Object) -> None:
            nonlocal is_modelled
            if held.kind in ("array", "map", "bytes") and key is not None and not key.isdecimal():
                graph.copy(graph.field(held, key), callee)
                if not is_modelled:
                    is_modelled = True
                    graph.copy(self._collection_method(key, call), call.result)
            elif held.kind == "function" and key in ("call", "apply", "bind"):
                self._call_indirectly(key, call)
            else:
                graph.load(held.cell, key, callee)

        graph.watch(receiver, dispatch)
        graph.call(callee, call)
        if key is None:
            # `list[name]()` may be `push`, unless the list holds functions.
            graph.writes.append(Write(receiver, call.span, ("array", "map"), unless=callee))
        elif key in ("split", "match"):
            graph.copy(graph.array(), call.result)
        elif key in ("then", "catch", "finally"):
            # A promise is followed as the value that it will give.
            graph.copy(receiver, call.result)
            for handler in call.rest():
                self._call_back(handler, Call(call.span, [receiver], call.result, Cell()))

    def _call_indirectly(self, key: str, call: Call) -> None:
        if key == "call":
            self._call_back(call.receiver, call._replace(receiver=call.arg(0), args=call.args[1:]))
        elif key == "bind" and len(call.rest()) == 1:
            self._call_back(call.receiver, Call(call.span, [], Cell(), call.arg(0)))
            self.graph.copy(call.receiver, call.result)
        else:
            self._call("foreign", call._replace(args=[call.receiver, *call.args]))

    def _collection_method(self, name: str, call: Call) -> Cell:
        graph, receiver, span = self.graph, call.receiver, call.span
        elements, returned = graph.load(receiver, None), Cell()
        if _STORING.fullmatch(name) or _WRITING.fullmatch(name):
            for value in (elements, *(call.rest() if _STORING.fullmatch(name) else ())):
                graph.store(receiver, None, value, span)
        if name == "copy":  # Of Node's `Buffer`.
            graph.writes.append(Write(call.arg(0), span, DATA))
        if name in ("reduce", "reduceRight"):
            graph.copy(call.arg(1) if len(call.args) > 1 else elements, returned)
            self._call_back(call.arg(0), Call(span, [returned, elements, Cell(), receiver], returned, Cell()))
            return returned
        if not _STORING.fullmatch(name):
            has_two = name in ("sort", "toSorted") or any(held.kind == "map" for held in receiver.objects)
            given = [elements, elements if has_two else Cell(), receiver]
            self._call_back(call.arg(0), Call(span, given, returned, call.arg(1)))
        if _GIVING_SELF.fullmatch(name):
            return receiver
        if _GIVING_ELEMENT.fullmatch(name):
            return elements
        if _GIVING_SCALAR.fullmatch(name):
            return Cell()
        if name == "entries":
            return self._entries(elements)
        if name in ("map", "flatMap"):
            return graph.array(returned, graph.load(returned, None) if name == "flatMap" else Cell())
        if name == "flat":
            return graph.array(graph.load(elements, None, elements))
        added = [] if name in ("filter", "toSorted") else call.rest()
        return graph.array(elements, *added, *(graph.load(argument, None) for argument in added))
