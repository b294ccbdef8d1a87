"""Types."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tsuba import limits
from tsuba.diagnostics import Source
from tsuba.parse import tree
from tsuba.parse.bindings import Bindings
from tsuba.parse.cursor import Failure
from tsuba.parse.scanner import NUMBER, PRIVATE, RESERVED, STRING, TEMPLATE_TEXT, WORD

_T = TypeVar("_T")

_NO_CONDITIONAL = 1
_KEYWORD_TYPES = frozenset(
    ("any", "unknown", "string", "number", "bigint", "symbol", "boolean", "undefined", "never", "object")
) | {"void", "null"}
_TYPE_STARTS = frozenset(
    ("void", "null", "this", "typeof", "new", "true", "false", "import", "function", "{", "[", "<", "|", "&", "!", "`")
)


class Annotations(Bindings):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.open_angles = 0
        self.too_many_angles: Failure | None = None
        """Only a guess may have gone too deep: `[a < b, c < d, ...]` starts like nested type arguments."""

    def at_type(self) -> bool:
        """Whether tsc would take the token in hand for the start of a type."""
        if self.token == "(":
            mark = self.mark()
            while self.accept("("):
                pass
            found = self.token in (")", "...") or self.at_type()
            self.reset(mark)
            return found
        if self.token == "-":
            return self.peek()[0] == NUMBER
        return self.at_name() or self.kind in (NUMBER, STRING) or self.token in _TYPE_STARTS

    def type(self, mode: int = 0) -> tree.Type:
        if self.guessing:
            return self.remembered((self.start, mode), self._type, mode)
        return self._type(mode)

    def _type(self, mode: int) -> tree.Type:
        self.descend()
        start = self.start
        if self.token in ("(", "<", "new", "abstract") and self._at_function_type():
            found = self._function_type(mode)
        else:
            found = self._union(mode)
            if self.token == "extends" and not mode and not self.on_new_line():
                self.advance()
                self.type(_NO_CONDITIONAL)
                self.expect("?")
                self.type()
                self.expect(":")
                self.type()
                found = tree.OtherType(self.span(start))
        self.depth -= 1
        return found

    def _union(self, mode: int) -> tree.Type:
        start = self.start
        self.accept("|")
        options = [self._intersection(mode)]
        while self.accept("|"):
            options.append(self._intersection(mode))
        return options[0] if len(options) == 1 else tree.UnionType(self.span(start), options)

    def _intersection(self, mode: int) -> tree.Type:
        start = self.start
        self.accept("&")
        parts = [self._operand(mode)]
        while self.accept("&"):
            parts.append(self._operand(mode))
        return parts[0] if len(parts) == 1 else tree.IntersectionType(self.span(start), parts)

    def _operand(self, mode: int) -> tree.Type:
        start, token = self.start, self.token
        if token in ("keyof", "unique", "readonly"):
            self.descend()
            self.advance()
            inner = self._operand(mode)
            self.depth -= 1
            span = self.span(start)
            return tree.ReadonlyType(span, inner) if token == "readonly" else tree.OtherType(span)
        if token == "infer":
            self.advance()
            self.name()
            if self.token == "extends":
                self.guess(lambda: self._infer_constraint(mode))
            return tree.OtherType(self.span(start))
        found = self._primary_type()
        links = 0
        while self.token == "[" and not self.on_new_line():
            if (links := links + 1) > limits.MAX_CHAIN:
                raise self.chain_too_long()
            self.advance()
            index = None if self.token == "]" else self.type()
            self.expect("]")
            span = self.span(start)
            found = tree.IndexedType(span, found, index) if index else tree.ArrayType(span, found)
        return found

    def _infer_constraint(self, mode: int) -> None:
        self.advance()
        self.type(_NO_CONDITIONAL)
        if self.token == "?" and not mode:
            raise self.fail("this `extends` belongs to a conditional type")

    def _primary_type(self) -> tree.Type:
        start, kind, token = self.start, self.kind, self.token
        if kind == WORD:
            if token in _KEYWORD_TYPES and (token in RESERVED or not self.text.startswith(".", self.end)):
                name = self.word()
                return tree.TypeName(name.span, name, [], [])
            if token not in RESERVED:
                return self.type_name()
        if token == "(":
            self.advance()
            inner = self.type()
            self.expect(")")
            return inner
        if token == "[":
            return self._tuple()
        if token == "{":
            return self._mapped_type() if self._at_mapped_type() else self.object_type()
        if token == "typeof":
            return self._type_query()
        if token == "import":
            return self._import_type(start)
        if token == "this":
            return tree.OtherType(self.take())
        literal = self._literal_type()
        return tree.TypeValue(literal.span, literal, "literal") if literal else tree.OtherType(self.span(start))

    def _literal_type(self) -> tree.Expr | None:
        """None for a template with types in it."""
        start = self.start
        if self.kind == NUMBER:
            return self.number()
        if self.kind == STRING:
            return self.string()
        if self.token in ("true", "false"):
            word = self.token
            return tree.Keyword(self.take(), "true" if word == "true" else "false")
        if self.token == "-" and self.peek()[0] == NUMBER:
            self.advance()
            number = self.number()
            return tree.Unary(self.span(start), "-", number)
        if self.token != "`":
            raise self.expected("a type")
        texts, parts = self.template_parts(self.type, tagged=False)
        return None if parts else tree.String(self.span(start), texts[0])

    def template_parts(self, read: Callable[[], _T], tagged: bool) -> tuple[list[str], list[_T]]:
        opening = self.start
        texts: list[str] = []
        parts: list[_T] = []
        while True:
            found = TEMPLATE_TEXT(self.text, self.end)
            if found is None:
                raise Failure("this template is never closed", opening, opening + 1, "end it with a backtick")
            try:
                texts.append(self.decode(found[1], self.end))
            except Failure:
                if not tagged:
                    raise
                texts.append(found[1])
            self.resume_at(found.end())
            if found[2] == "`":
                return texts, parts
            parts.append(read())
            if self.token != "}":
                raise self.expected("`}`")

    def type_name(self, inherited: bool = False) -> tree.TypeName:
        start = self.start
        root = self.name()
        path = []
        while self.accept("."):
            path.append(self.member_name(private=False))
        args = self.type_arguments() if inherited and self.token == "<" else self._optional_type_arguments()
        return tree.TypeName(self.span(start), root, path, args)

    def _optional_type_arguments(self) -> list[tree.Type]:
        return self.type_arguments() if self.token in ("<", "<<") and not self.on_new_line() else []

    def type_arguments(self) -> list[tree.Type]:
        if self.open_angles >= limits.MAX_TYPE_ARGUMENT_NESTING:
            message = f"these type arguments are nested more than {limits.MAX_TYPE_ARGUMENT_NESTING} levels deep"
            self.too_many_angles = Failure(message, self.start, self.end, "give the inner types names", "limit")
            raise self.too_many_angles
        self.resume_at(self.start + 1)
        self.open_angles += 1
        try:
            args = [self.type()]
            while self.accept(","):
                args.append(self.type())
        finally:
            self.open_angles -= 1
        self.expect(">")
        return args

    def type_parameters(self, mode: int = 0) -> list[tree.TypeParam]:
        found: list[tree.TypeParam] = []
        if not self.accept("<"):
            return found
        while not found or self.token != ">":
            start = self.start
            while self.token in ("const", "in", "out") and (self.name_follows() or self.peek()[1] in ("in", "const")):
                self.advance()
            name = self.name()
            constraint = self.type(mode) if self.accept("extends") else None
            default = self.type(mode) if self.accept("=") else None
            found.append(tree.TypeParam(self.span(start), name, constraint, default))
            self.more_items(">")
        self.advance()
        return found

    def return_type(self) -> tree.Type:
        """`x is T` gives `boolean`, and `asserts x` gives `void`."""
        start = self.start
        if self.kind != WORD:
            return self.type()
        kind, token, same_line = self.peek()
        if same_line and token == "is" and (self.at_name() or self.token == "this"):
            result = "boolean"
        elif same_line and kind == WORD and self.token == "asserts":
            result = "void"
            self.advance()
        else:
            return self.type()
        self.advance()
        if self.accept("is"):
            self.type()
        span = self.span(start)
        return tree.TypeName(span, tree.Name(span, result), [], [])

    def _type_query(self) -> tree.Type:
        start = self.start
        self.advance()
        if self.token == "import":
            return self._import_type(start)
        first = self.start
        root = self.word() if self.token in RESERVED else self.name()
        value: tree.Expr = tree.Keyword(root.span, "this") if root.name == "this" else root
        while self.accept("."):
            name = self.member_name()
            value = tree.Member(self.span(first), value, name, False)
        if self.token == "<" and not self.on_new_line():
            args = self.type_arguments()
            value = tree.Instantiation(self.span(first), value, args)
        return tree.TypeValue(self.span(start), value, "typeof")

    def member_name(self, private: bool = True) -> str:
        name = self.token
        if self.kind != WORD and not (private and self.kind == PRIVATE):
            raise self.expected("a property's name")
        if self.start != self.previous_end and self.on_new_line() and self.peek()[::2] == (WORD, True):
            # As for tsc, two words on the next line start a statement.
            raise Failure("a property's name is missing after this `.`", self.previous_end - 1, self.previous_end)
        self.advance()
        return name

    def _import_type(self, start: int) -> tree.Type:
        self.advance()
        self.expect("(")
        self.string()
        if self.accept(",") and self.token != ")":
            self.assignment()
        self.expect(")")
        while self.accept("."):
            self.word()
        self._optional_type_arguments()
        return tree.OtherType(self.span(start))

    def _tuple(self) -> tree.Type:
        start = self.start
        self.advance()
        elements = []
        is_plain = True
        while self.token != "]":
            rest = self.accept("...")
            optional = False
            if self.kind == WORD and (rest or self.at_type()) and self._at_tuple_label():
                self.advance()
                optional = self.accept("?")
                self.advance()
                elements.append(self.type())
            else:
                elements.append(self.type())
                optional = not rest and self.accept("?")
            is_plain &= not (rest or optional)
            self.more_items("]")
        self.advance()
        return tree.TupleType(self.span(start), elements) if is_plain else tree.OtherType(self.span(start))

    def _at_tuple_label(self) -> bool:
        mark = self.mark()
        self.advance()
        self.accept("?")
        found = self.token == ":"
        self.reset(mark)
        return found

    def _at_function_type(self) -> bool:
        if self.token == "abstract":
            return self.peek()[1] == "new"
        if self.token != "(":
            return True
        mark = self.mark()
        self.advance()
        found = self.token in (")", "...")
        if self.at_name() or self.token in ("this", "[", "{"):
            is_binding = not isinstance(self.guess(self.word if self.kind == WORD else self.binding), Failure)
            found = is_binding and (self.token in (":", ",", "?", "=") or (self.accept(")") and self.token == "=>"))
        self.reset(mark)
        return found

    def _function_type(self, mode: int) -> tree.Type:
        start = self.start
        self.accept("abstract")
        constructs = self.accept("new")
        signature = self._signature(start, "=>", mode)
        return tree.OtherType(signature.span) if constructs else signature

    def _signature(self, start: int, arrow: str, mode: int = 0) -> tree.FunctionType:
        type_params = self.type_parameters(mode)
        params = self.parameters(type_mode=mode)
        for param in params:
            if param.default:
                raise self.fail("a parameter in a type cannot have a default", at=param.default.span)
        returns = None
        if arrow == "=>" or self.token == ":":
            self.expect(arrow)
            returns = self.return_type()
        return tree.FunctionType(self.span(start), type_params, [param.type for param in params], returns)

    def _at_mapped_type(self) -> bool:
        mark = self.mark()
        self.advance()
        if self.token in ("+", "-"):
            found = self.peek()[1] == "readonly"
        else:
            self.accept("readonly")
            found = self.accept("[") and self.at_name() and self.peek()[1] == "in"
        self.reset(mark)
        return found

    def _mapped_type(self) -> tree.Type:
        start = self.start
        self.advance()
        if self.token in ("+", "-"):
            self.advance()
        self.accept("readonly")
        self.expect("[")
        self.name()
        self.expect("in")
        self.type()
        if self.accept("as"):
            self.type()
        self.expect("]")
        if self.accept("+") or self.accept("-") or self.token == "?":
            self.expect("?")
        self.annotation()
        self.accept(";")
        self.expect("}")
        return tree.OtherType(self.span(start))

    def object_type(self) -> tree.ObjectType:
        start = self.start
        self.expect("{")
        fields = []
        while self.token != "}":
            if field := self._field():
                fields.append(field)
            if not self.accept(","):
                self.semicolon()
        self.advance()
        return tree.ObjectType(self.span(start), fields)

    def _field(self) -> tree.Field | None:
        start = self.start
        if self.token in ("(", "<") or (self.token == "new" and self.peek()[1] in ("(", "<")):
            self.accept("new")
            self._signature(start, ":")
            return None
        readonly = self.token == "readonly" and self.key_follows(same_line=True) and self.accept("readonly")
        if self.index_signature():
            return None
        accessor = ""
        if self.token in ("get", "set") and self.key_follows(same_line=False):
            accessor = self.word().name
        key = self.property_key()
        if isinstance(key, tree.Binary):
            raise self.fail("a computed key in a type must be a name or a literal", at=key.span)
        optional = self.accept("?")
        declared: tree.Type | None
        if accessor or (self.token in ("(", "<") and not readonly):
            declared = signature = self._signature(self.start, ":")
            if accessor:
                declared = signature.params[0] if signature.params else signature.returns
        else:
            declared = self.annotation()
        if not isinstance(key, tree.String | tree.Number):
            return None
        return tree.Field(self.span(start), str(key.value), declared, optional, readonly)

    def index_signature(self) -> bool:
        """Reads `[key: K]: V`, if that is what comes."""
        if self.token != "[":
            return False
        mark = self.mark()
        self.advance()
        if not (self.at_name() and self.peek()[1] == ":"):
            self.reset(mark)
            return False
        self.name()
        self.annotation()
        self.expect("]")
        self.expect(":")
        self.type()
        return True
