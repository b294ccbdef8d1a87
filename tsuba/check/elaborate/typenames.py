"""Type annotations to shapes."""

from __future__ import annotations

from collections.abc import Sequence

from tsuba.check.elaborate import aggregates, annotated, conformance, names, slices, slots
from tsuba.check.elaborate.context import Context, Reported
from tsuba.check.elaborate.conversions import constant_integer, widens
from tsuba.check.elaborate.shapes import (
    ANY,
    FUNCTION,
    NUMBER,
    OPAQUE,
    VOID,
    ArrayShape,
    Loose,
    OptionalShape,
    PointerShape,
    RecordShape,
    Shape,
    TupleShape,
    ViewShape,
    is_optional,
    one_of,
    shape_of_layout,
)
from tsuba.check.elaborate.values import (
    Array,
    Nothing,
    Number,
    Pointer,
    Record,
    Scope,
    Slot,
    Stored,
    Text,
    Typed,
    Union,
    Value,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.diagnostics.diagnostic import Fix
from tsuba.diagnostics.suggest import nearest
from tsuba.intrinsics.record import TENSORCORE
from tsuba.ir import nodes as ir
from tsuba.ir.types import ALL_SCALARS, BF16, BOOL, F16, F32, PACKED, SCALARS, Scalar, Space, declared, join_exact
from tsuba.ir.vectors import SIMD, VECTORS
from tsuba.parse import tree
from tsuba.resolve import Binding, Broken, External, Referent
from tsuba.scalars import ALIASES, TYPED_ARRAYS, number_text

ENUM = Loose("number", is_enum=True)
_NOTHING = Loose("undefined")
_SIZED = ALL_SCALARS | {alias: ALL_SCALARS[name] for alias, name in ALIASES.items()}
_SIZED |= {PACKED[element].name: PACKED[element] for element in (F16, BF16, F32)}
_POINTERS: dict[str, Space] = {
    "global_ptr": "global", "const_ptr": "global", "shared_ptr": "shared", "local_ptr": "local",
}  # fmt: skip
_OURS = [*_SIZED, *_POINTERS, "view", "const_view", "FixedArray", "ref", "mutref", "Integer", "Float"]
_KEYWORDS: dict[str, Shape] = {
    "number": NUMBER, "bigint": NUMBER, "boolean": BOOL, "string": Loose("string"), "void": VOID,
    "null": _NOTHING, "undefined": _NOTHING, **dict.fromkeys(("any", "unknown", "never", "object"), ANY),
}  # fmt: skip
_UTILITIES = {"Awaited", "Date", "Error", "Function", "Iterable", "Map", "Parameters", "Promise", "ReturnType", "Set"}
_DEEPEST_ALIAS = 64


def resolve(cx: Context, node: tree.Type, depth: int = 0) -> Shape:
    """An annotation that depends on no type parameter and no value is worked out only once."""
    if depth or (shape := cx.world.annotations.get(node)) is None:
        uses = cx.world.uses_of_scope
        shape = _resolve(cx, node, depth)
        if not depth and uses == cx.world.uses_of_scope:
            cx.world.annotations[node] = shape
    return shape


def _resolve(cx: Context, node: tree.Type, depth: int) -> Shape:
    match node:
        case tree.TypeName():
            return _named(cx, node, depth)
        case tree.ReadonlyType():
            return resolve(cx, node.inner, depth)
        case tree.ArrayType():
            return ArrayShape(resolve(cx, node.element, depth))
        case tree.TupleType():
            return TupleShape(tuple(resolve(cx, part, depth) for part in node.elements))
        case tree.ObjectType():
            fields = tuple((field.name, of_field(cx, field, depth)) for field in node.fields)
            return RecordShape("record", fields, node.is_open) if fields else ANY
        case tree.UnionType():
            return _union([resolve(cx, part, depth) for part in node.options])
        case tree.IntersectionType():
            return _intersection([resolve(cx, part, depth) for part in node.parts])
        case tree.IndexedType():
            return _indexed(resolve(cx, node.object, depth), node.index)
        case tree.TypeValue():
            return _of_value(cx, node)
        case tree.FunctionType():
            parts = [] if node.type_params else [node.returns, *node.params]
            signature = tuple(_sized_type(cx, part, depth) for part in parts)
            return FUNCTION._replace(signature=signature) if any(signature) else FUNCTION
        case tree.OtherType(is_conditional=True):
            return OPAQUE
        case tree.OtherType(keys_of=tree.Type() as operand):
            record = _only(resolve(cx, operand, depth))
            is_known = isinstance(record, RecordShape) and not record.is_open
            keys = [key for key, _ in record.fields] if isinstance(record, RecordShape) else []
            return one_of(keys) if is_known and keys and all(map(str.isidentifier, keys)) else ANY
    return ANY


def _sized_type(cx: Context, node: tree.Type | None, depth: int) -> Scalar | None:
    """Only names of numbers are followed, as a function type may mention itself, or types that only the host has."""
    if not isinstance(node, tree.TypeName) or node.args or depth > _DEEPEST_ALIAS:
        return None
    referent = referent_of(cx, node)
    declaration = referent.declaration if isinstance(referent, Binding) else None
    if isinstance(declaration, tree.TypeDecl) and not declaration.type_params:
        return _sized_type(cx, declaration.type, depth + 1)
    is_ours = isinstance(referent, External) and referent.name in SCALARS
    shape = resolve(cx, node, depth) if is_ours or isinstance(declaration, tree.TypeParam) else None
    return shape if isinstance(shape, Scalar) else None


def _only(shape: Shape) -> Shape:
    """The type itself, where it stands as one that is only checked."""
    options = shape.options if isinstance(shape, Loose) else ()
    return options[0] if len(options) == 1 else shape


def _literals(shape: Shape) -> list[Loose] | None:
    options = [option for option in conformance.alternatives(shape) if isinstance(option, Loose) and option.is_literal]
    return options if len(options) == len(conformance.alternatives(shape)) and not is_optional(shape) else None


def _of_literals(name: str, first: Shape, second: Shape) -> Shape:
    """`Record`, `Exclude` and `Extract`, where they are given unions of literals."""
    listed, others = _literals(first), _literals(second)
    if name == "Record" and listed and all(isinstance(key.value, str) for key in listed):
        return RecordShape("a record", tuple((str(key.value), ANY._replace(options=(second,))) for key in listed))
    kept = [option for option in listed or () if others and (option in others) == (name == "Extract")]
    return _union([*kept]) if kept and name != "Record" else OPAQUE


def of_field(cx: Context, field: tree.Field | tree.Property | tree.Element, depth: int = 0) -> Shape:
    shape = resolve(cx, field.type, depth) if field.type else ANY
    return _union([shape, _NOTHING]) if field.optional else shape


def _union(options: list[Shape]) -> Shape:
    """A union of different kinds converts nothing, so a value keeps its own type."""
    given = list(dict.fromkeys(option for option in options if option != _NOTHING))
    kinds = list(dict.fromkeys(Loose(option.kind) if isinstance(option, Loose) else option for option in given))
    is_number = all(kind == NUMBER or (isinstance(kind, Scalar) and kind is not BOOL) for kind in kinds)
    mixed = NUMBER if is_number and kinds else ANY
    shape = kinds[0] if len(kinds) == 1 else mixed
    if isinstance(shape, Loose) and given and given != [shape]:
        shape = shape._replace(options=tuple(given))
    if _NOTHING not in options or isinstance(shape, OptionalShape):
        return shape
    return shape._replace(nullable=True) if isinstance(shape, PointerShape) else OptionalShape(shape)


def _intersection(parts: list[Shape]) -> Shape:
    records = [part for part in parts if isinstance(part, RecordShape)]
    if len(records) == len(parts):
        fields = {name: field for record in records for name, field in record.fields}
        return RecordShape(records[0].name, tuple(fields.items()), any(record.is_open for record in records))
    # In `f32 & { brand: "metres" }`, the scalar decides.
    return next((part for part in parts if not isinstance(part, RecordShape) and not _is_vague(part)), ANY)


def _is_vague(shape: Shape) -> bool:
    return isinstance(shape, Loose) and shape.kind in (ANY.kind, OPAQUE.kind, FUNCTION.kind)


def _derived(name: str, args: list[Shape]) -> Shape:
    """`Partial`, `Required`, `Pick` and `Omit`. Their fields are checked, but keep the types that they are given."""
    record = _only(args[0]) if args else ANY
    keys = _literals(args[1]) if len(args) > 1 else None
    listed = [key.value for key in keys or ()]
    if not isinstance(record, RecordShape) or (name in ("Pick", "Omit") and not listed):
        return OPAQUE
    fields: list[tuple[str, Shape]] = []
    for key, field in record.fields:
        if name not in ("Pick", "Omit") or (key in listed) == (name == "Pick"):
            checked = ANY._replace(options=(field,))
            fields.append((key, OptionalShape(checked) if name == "Partial" or is_optional(field) else checked))
    return RecordShape(f"{name}<{record}>", tuple(fields), record.is_open) if fields else OPAQUE


def _indexed(shape: Shape, index: tree.Type) -> Shape:
    key = index.value if isinstance(index, tree.TypeValue) else None
    shape = inner if isinstance(inner := _only(shape), ArrayShape) and isinstance(inner.element, Loose) else shape
    if isinstance(shape, RecordShape) and isinstance(key, tree.String):
        return dict(shape.fields).get(key.value, ANY)
    if isinstance(shape, TupleShape) and isinstance(key, tree.Number) and key.value < len(shape.elements):
        return shape.elements[int(key.value)]
    return shape.element if isinstance(shape, ArrayShape | PointerShape) else ANY


def _of_value(cx: Context, node: tree.TypeValue) -> Shape:
    cx.world.uses_of_scope += node.form != "literal"
    if node.form == "arithmetic":
        return Loose("number", _warn_of_arithmetic(cx, cx.evaluate(node.value), node))
    if node.form == "literal" and isinstance(node.value, tree.Keyword):
        return _NOTHING if node.value.word == "null" else BOOL
    if node.form == "typeof" and isinstance(written := annotated.type_of(cx, node.value), RecordShape | ArrayShape):
        return ANY._replace(options=(written,))
    # The operand of `typeof` is only looked at, so what it emits is dropped.
    with cx.inside([]):
        try:
            value = cx.evaluate(node.value)
        except CompileError:
            return ANY
    if node.form == "literal" and isinstance(value, Text | Number):
        return Loose("string" if isinstance(value, Text) else "number", value.value, is_literal=True)
    return Loose("string") if isinstance(value, Text) else shape_of(value)


def _warn_of_arithmetic(cx: Context, value: Value, node: tree.Type) -> int:
    size = constant_integer(value, cx.at(node), "a size")
    call = cx.program.parent(node)
    fixes, help = [], "pass the size as an argument"
    if isinstance(call, tree.Call) and len(call.type_args) == 2 and not call.args:
        valid = f"{call.callee.span.text}<{call.type_args[0].span.text}>({node.span.text})"
        fixes, help = [Fix("Pass the size as an argument", call.span, valid)], f"write `{valid}`"
    message = f"TypeScript cannot compute in a type, so tsc will refuse this; Tsuba reads it as {number_text(size)}"
    cx.report.warn("type-arithmetic", message, cx.at(node), help, fixes)
    return size


def referent_of(cx: Context, node: tree.TypeName) -> Referent | None:
    referent = cx.program.types.get(node.root)
    for name in node.path if referent else ():
        assert referent is not None
        if isinstance(referent, Binding) and referent.kind in ("enum", "const"):
            break
        if (referent := cx.program.member(referent, name, types=True)) is None:
            raise CompileError("unknown-name", f"there is no type `{name}` in `{node.root.name}`", cx.at(node))
    return referent


def _named(cx: Context, node: tree.TypeName, depth: int) -> Shape:
    referent = referent_of(cx, node)
    if isinstance(referent, Broken):
        raise Reported
    args = [resolve(cx, arg, depth) for arg in node.args]
    if referent is None:
        return _global(node.root.name, args, cx.at(node))
    if isinstance(referent, External) and referent.module == SIMD and referent.name in VECTORS:
        slices.need_native(cx, referent.name, cx.at(node))
        return VECTORS[referent.name]
    if isinstance(referent, External):
        return _ours(referent, args, cx.at(node)) if referent.module.startswith("@tsuba/") else OPAQUE
    if not isinstance(referent, Binding):
        raise CompileError("type-mismatch", f"`{node.root.name}` is a module, not a type", cx.at(node))
    if referent.kind == "type-param":
        scope = cx.scope
        while scope and referent not in scope.types:
            scope = scope.parent
        # A generic type's own parameter stands for an argument, which has been counted.
        cx.world.uses_of_scope += not (depth and isinstance(referent.scope, tree.TypeDecl))
        return scope.types[referent] if scope else ANY
    if isinstance(referent.declaration, tree.TypeDecl):
        return _declared(cx, referent, args, depth)
    if isinstance(made := referent.declaration, tree.ClassDecl | tree.Class):
        return _of_class(cx, made if isinstance(made, tree.Class) else made.value, node.root.name, args, depth)
    if isinstance(referent.declaration, tree.Enum):
        words = [member.value.value for member in referent.declaration.members if isinstance(member.value, tree.String)]
        if not words:
            return ENUM
        is_all_words = len(words) == len(referent.declaration.members) and not referent.merged
        return one_of(words) if is_all_words else ANY
    if referent.kind in ("const", "let", "param"):
        cx.world.uses_of_scope += 1
        return Loose("number", _warn_of_arithmetic(cx, names.type_operand(cx, referent, node), node))
    return ANY


def _declared(cx: Context, binding: Binding, args: Sequence[Shape], depth: int) -> Shape:
    declarations = [node for node in (binding.declaration, *binding.merged) if isinstance(node, tree.TypeDecl)]
    first = declarations[0]
    if first in cx.world.shapes:
        return cx.world.shapes[first]
    if depth > _DEEPEST_ALIAS:
        return ANY
    cx.world.shapes[first] = ANY  # A type that holds itself has no size.
    try:
        with cx.scoped() as scope:
            bind_type_params(cx, scope, first.type_params, args, depth + 1)
            written = [part for declaration in declarations for part in (*declaration.extends, declaration.type)]
            parts = [resolve(cx, part, depth + 1) for part in written]
    finally:
        del cx.world.shapes[first]
    understood = [part for part in parts if not _is_vague(part)]
    shape = parts[0] if len(parts) == 1 else _intersection(understood or [ANY])
    if isinstance(shape, RecordShape) and len(understood) < len(parts):
        shape = shape._replace(is_open=True)
    shape = shape._replace(name=first.name.name) if isinstance(shape, RecordShape) else shape
    if not first.type_params and binding.function is None:
        cx.world.shapes[first] = shape
    return shape


def _of_class(cx: Context, node: tree.Class, name: str, args: Sequence[Shape], depth: int) -> Shape:
    """An instance has its types already. The fields are for a literal that stands for one, as tsc allows."""
    if node in cx.world.shapes or node.extends:
        return RecordShape(name, (), is_open=True, is_class=True) if node in cx.world.shapes else ANY
    params = (
        param for member in node.members if isinstance(member.value, tree.Function) for param in member.value.params
    )
    written: dict[str, tree.Property | tree.Element] = {
        param.target.span.text: param for param in params if param.is_field
    }
    written |= {
        conformance.key_of(member) or "": member for member in node.members if member.type and not member.is_static
    }
    cx.world.shapes[node] = ANY
    try:
        with cx.scoped() as scope:
            bind_type_params(cx, scope, node.type_params, args, depth + 1)
            fields = tuple((key, _of_field_or_any(cx, member, depth + 1)) for key, member in written.items())
    finally:
        del cx.world.shapes[node]
    return RecordShape(name, fields, is_open=True, is_class=True)


def _of_field_or_any(cx: Context, field: tree.Property | tree.Element, depth: int) -> Shape:
    """A class that is only named may be the host's, with types that a kernel does not have."""
    try:
        return of_field(cx, field, depth)
    except CompileError:
        return ANY


def bind_type_params(
    cx: Context, scope: Scope, params: Sequence[tree.TypeParam], args: Sequence[Shape], depth: int = 0
) -> None:
    for index, param in enumerate(params):
        binding = cx.program.types[param.name]
        assert isinstance(binding, Binding)
        if index < len(args):
            scope.types[binding] = args[index]
        elif binding not in scope.types:
            scope.types[binding] = resolve(cx, param.default, depth) if param.default else ANY


def _global(name: str, args: list[Shape], at: Position) -> Shape:
    if name in _KEYWORDS:
        return _KEYWORDS[name]
    if name in TYPED_ARRAYS:
        return ArrayShape(SCALARS[TYPED_ARRAYS[name]])
    if name in ("Array", "ReadonlyArray", "ArrayLike", "Readonly") and args:
        return args[0] if name == "Readonly" else ArrayShape(args[0])
    if name in ("Partial", "Required", "Pick", "Omit"):
        return _derived(name, args)
    if name in ("Record", "Exclude", "Extract"):
        return _of_literals(name, *args) if len(args) == 2 else OPAQUE
    if name == "NonNullable" and args:
        return args[0].inner if isinstance(args[0], OptionalShape) else args[0]
    if name in _UTILITIES:
        return OPAQUE
    help = f'add `import type {{ {name} }} from "@tsuba/gpu/types.js";`' if name in _OURS else _nearest(name)
    raise CompileError("unknown-name", f"there is no type `{name}`", at, help)


def _nearest(name: str) -> str:
    close = nearest(name, _OURS)
    return f"did you mean `{close}`?" if close else "declare it, or import it"


def _ours(referent: External, args: list[Shape], at: Position) -> Shape:
    name = referent.name
    if name in _SIZED:
        return _SIZED[name]
    if referent.module == TENSORCORE:
        name = name.replace("tensor_map", "view")
        if name == "Tile" and args:
            return RecordShape("a tile", (("data", PointerShape("shared", args[0])),))
        if name == "Packed" and args and isinstance(args[0], Scalar):
            if args[0] not in PACKED:
                raise CompileError("type-mismatch", f"no packed register holds {args[0]}", at)
            return PACKED[args[0]]
    if name == "Gpu" and len(args) == 2:
        return PointerShape("global", args[1])
    if name not in _OURS:
        if referent.module.endswith("/types.js"):
            raise CompileError("unknown-name", f"{referent.module} has no type `{name}`", at, _nearest(name))
        return OPAQUE
    if name in ("Integer", "Float"):
        return NUMBER
    count = 1 if name in (*_POINTERS, "ref", "mutref") else 2
    if len(args) != count:
        example = f"{name}<f32{', 2' * (count - 1)}>"
        raise CompileError("type-mismatch", f"`{name}` takes {count} type argument(s)", at, f"write `{example}`")
    if name in _POINTERS:
        return PointerShape(_POINTERS[name], args[0], readonly=name == "const_ptr")
    if count == 1:
        return args[0]
    size = size_in(args[1])
    if size is not None and size < 1:
        raise CompileError("type-mismatch", f"`{name}` needs a size of at least 1", at)
    if name == "FixedArray":
        return ArrayShape(args[0], size)
    return ViewShape(PointerShape("global", args[0], readonly=name == "const_view"), size)


def size_in(shape: Shape) -> int | None:
    return shape.value if isinstance(shape, Loose) and isinstance(shape.value, int) else None


def shape_of(value: Value) -> Shape:
    """The type that a type parameter takes from a value."""
    if isinstance(value, Typed):
        return value.type
    if isinstance(value, Number):
        return Loose("number", value.value)
    if isinstance(value, Pointer):
        pointer = ir.pointer_of(value.expr)
        return PointerShape(pointer.space, shape_of_layout(pointer.element), pointer.readonly, value.nullable)
    return ANY


def _element_of(value: Value, at: Position) -> Shape | None:
    if isinstance(value, Record) and (value.is_view or value.slots.keys() >= {"data", "swizzle"}):
        return _element_of(slots.sample(value.slots["data"], at), at)
    if isinstance(value, Typed):
        return next((element for element, register in PACKED.items() if register is value.type), None)
    if isinstance(value, Pointer):
        return shape_of_layout(ir.pointer_of(value.expr).element)
    if isinstance(value, Stored) and hasattr(value.layout, "element"):
        return shape_of_layout(value.layout.element)
    if isinstance(value, Array):
        kinds = {shape_of(slots.sample(slot, at)) for slot in value.slots}
        return kind if len(kinds) == 1 and isinstance(kind := kinds.pop(), Scalar) else value.element
    return None


class TypeArguments:
    """Infers a call's type parameters. An array's element type, which cannot convert, wins over a scalar's."""

    def __init__(self, cx: Context, params: Sequence[tree.TypeParam]) -> None:
        self.cx = cx
        self.params = {cx.program.types[param.name] for param in params}
        self.exact: dict[Binding, Shape] = {}
        self.loose: dict[Binding, Shape] = {}
        self.written: dict[Binding, tree.Type] = {}
        """The arguments of the generic interfaces and aliases that are being looked into."""

    def param_in(self, node: tree.Type) -> Binding | None:
        node = self._expanded(node)
        referent = self.cx.program.types.get(node.root) if isinstance(node, tree.TypeName) else None
        return referent if isinstance(referent, Binding) and referent in self.params else None

    def _expanded(self, node: tree.Type) -> tree.Type:
        referent = self.cx.program.types.get(node.root) if isinstance(node, tree.TypeName) else None
        return self.written.get(referent, node) if isinstance(referent, Binding) else node

    def _match_declared(self, declaration: tree.TypeDecl, args: list[tree.Type], value: Value) -> None:
        referents = (self.cx.program.types[param.name] for param in declaration.type_params)
        params = [referent for referent in referents if isinstance(referent, Binding)]
        if any(param in self.written for param in params):
            return
        outer = self.written
        self.written = outer | dict(zip(params, map(self._expanded, args), strict=False))
        for part in (*declaration.extends, declaration.type):
            self.match(part, value)
        self.written = outer

    def match(self, node: tree.Type, value: Value) -> None:
        node = self._expanded(node)
        if isinstance(value, Union):
            for option in value.options.values():
                if not isinstance(option, Nothing):
                    self.match(node, option)
        elif param := self.param_in(node):
            self._widen(param, shape_of(value))
        elif isinstance(node, tree.ReadonlyType | tree.UnionType):
            for inner in node.children():
                assert isinstance(inner, tree.Type)
                self.match(inner, value)
        elif isinstance(node, tree.TupleType) and isinstance(value, Array):
            for inner, slot in zip(node.elements, value.slots, strict=False):
                self._match_slot(inner, slot)
        elif isinstance(node, tree.ObjectType) and isinstance(value, Record):
            for field in node.fields:
                if field.type and field.name in value.slots:
                    self._match_slot(field.type, value.slots[field.name])
        elif isinstance(node, tree.ArrayType | tree.TypeName):
            args = [node.element] if isinstance(node, tree.ArrayType) else node.args
            referent = referent_of(self.cx, node) if isinstance(node, tree.TypeName) else None
            if args and not isinstance(referent, Binding):
                self._match_container(args, value)
            elif args and isinstance(referent, Binding) and isinstance(referent.declaration, tree.TypeDecl):
                self._match_declared(referent.declaration, args, value)

    def _match_slot(self, node: tree.Type, slot: Slot) -> None:
        self.match(node, slots.sample(slot, self.cx.at(node)))

    def _match_container(self, args: list[tree.Type], value: Value) -> None:
        at = self.cx.at(args[0])
        if (param := self.param_in(args[0])) and (element := _element_of(value, at)):
            self.exact.setdefault(param, element)
        if len(args) == 2 and (param := self.param_in(args[1])):
            sized = slots.sample(value.slots["shape"], at) if isinstance(value, Record) and value.is_view else value
            self.exact.setdefault(param, Loose("number", aggregates.length_of(sized)))

    def _widen(self, param: Binding, shape: Shape) -> None:
        old = self.loose.setdefault(param, shape)
        if isinstance(shape, Scalar) and isinstance(old, Scalar) and shape.is_int and old.is_int:
            if shape.is_exact or old.is_exact:
                self.loose[param] = join_exact([old, shape])
                return
        if isinstance(shape, Scalar) and (not isinstance(old, Scalar) or widens(old, shape)):
            self.loose[param] = shape

    def found(self) -> dict[Binding, Shape]:
        shapes = self.loose | self.exact
        return {param: declared(shape) if isinstance(shape, Scalar) else shape for param, shape in shapes.items()}


def refuse_swallowed_operator(cx: Context, node: tree.Type) -> None:
    """In `x as u32 & mask`, TypeScript reads `u32 & mask` as the type."""
    if not isinstance(node, tree.UnionType | tree.IntersectionType):
        return
    first, *rest = parts = [part for part in node.children() if isinstance(part, tree.Type)]
    for part in rest:
        referent = cx.program.types.get(part.root) if isinstance(part, tree.TypeName) else None
        is_value = isinstance(referent, Binding) and referent.kind in ("const", "let", "param")
        is_literal = isinstance(part, tree.TypeValue) and isinstance(part.value, tree.Number | tree.Unary)
        if (is_value or is_literal) and not isinstance(first, tree.TypeValue):
            operator = "|" if isinstance(node, tree.UnionType) else "&"
            help = f"parenthesise the cast, as in `(x as {first.span.text}) {operator} ...`"
            raise CompileError("syntax", f"TypeScript reads `{node.span.text}` as one type", cx.at(node), help)
    for part in parts:
        refuse_swallowed_operator(cx, part)
