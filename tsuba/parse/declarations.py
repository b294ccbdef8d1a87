"""Declarations, imports and exports."""

from __future__ import annotations

from tsuba.diagnostics import Diagnostic, Position, Source, Span
from tsuba.parse import tree
from tsuba.parse.cursor import AMBIENT, NOT_NAMES
from tsuba.parse.scanner import RESERVED_IN_MODULES, STRING, WORD
from tsuba.parse.statements import Statements

_AFTER_DECLARE = frozenset(
    (
        *("const", "let", "var", "function", "async", "class", "abstract", "enum"),
        *("type", "interface", "namespace", "module", "global"),
    )
)


class Declarations(Statements):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        if source.path.endswith((".d.ts", ".d.mts", ".d.cts")):
            self.context |= AMBIENT

    def declaration(self) -> list[tree.Stmt] | None:
        start = self.start
        found = self._plain_declaration()
        if found and self.context & AMBIENT and not isinstance(found[0], tree.TypeDecl | tree.Ambient):
            return [tree.Ambient(self.span(start), _declared_names(found[0]))]
        return found

    def _plain_declaration(self) -> list[tree.Stmt] | None:
        token = self.token
        if token == "enum" or (token == "const" and self.peek()[1] == "enum"):
            return [self._enum()]
        if kind := self.variable_kind():
            return [self.variables(kind)]
        if self._at_function():
            return self._function(None)
        if self._at_class():
            return [self._class(None)]
        next_kind, following, same_line = self.peek()
        if token == "global" and following == "{" and self.context & AMBIENT:
            return [self._namespace()]
        if not same_line:
            return None
        if token == "declare" and following in _AFTER_DECLARE:
            return self._ambient()
        if token in ("type", "interface") and self.name_follows():
            return [self._type_declaration()]
        if token in ("namespace", "module") and (next_kind == STRING or self.name_follows()):
            return [self._namespace()]
        return None

    def _at_function(self) -> bool:
        return self.token == "function" or (self.token == "async" and self.peek()[1:] == ("function", True))

    def _at_class(self) -> bool:
        return self.token in ("class", "@") or (self.token == "abstract" and self.peek()[1:] == ("class", True))

    def _function(self, default: tree.Name | None) -> list[tree.Stmt]:
        start = self.start
        is_async = self.accept("async")
        self.advance()
        is_generator = self.accept("*")
        name = default if default and self.kind != WORD else self.new_name()
        function = self.function_rest(start, is_async, is_generator)
        if function is not None:
            if name is default:
                return [_constant(function.span, name, function)]
            return [tree.FunctionDecl(function.span, name, function)]
        if not self.at_statement_end():
            raise self.expected("`{`")
        self.semicolon()
        if self.context & AMBIENT:
            return [tree.Ambient(self.span(start), [name])]
        if self.token not in ("function", "async", "export"):
            help = "add one in braces; an overload's signature comes right before the function"
            raise self.fail(f"the function `{name.name}` has no body", help, name.span)
        return []

    def _class(self, default: tree.Name | None) -> tree.Stmt:
        start = self.start
        self.decorators()
        self.accept("abstract")
        value = self.class_expression()
        name, value.name = value.name, None
        if name:
            return tree.ClassDecl(self.span(start), name, value)
        if default is None:
            raise self.fail("this class needs a name", at=value.span._replace(end=value.span.start + len("class")))
        return _constant(self.span(start), default, value)

    def _enum(self) -> tree.Stmt:
        start = self.start
        self.accept("const")
        self.advance()
        name = self.new_name()
        self.expect("{")
        members = []
        while self.token != "}":
            first = self.start
            key = self.property_key()
            if not isinstance(key, tree.String):
                raise self.fail("an enum's member needs a name", at=key.span)
            value = self.initializer()
            members.append(tree.EnumMember(self.span(first), tree.Name(key.span, key.value), value))
            self.more_items("}")
        self.advance()
        return tree.Enum(self.span(start), name, members)

    def _type_declaration(self) -> tree.Stmt:
        start = self.start
        is_interface = self.word().name == "interface"
        name = self.name()
        type_params = self.type_parameters()
        extends: list[tree.Type] = []
        if is_interface:
            while self.accept("," if extends else "extends"):
                extends.append(self.type_name(inherited=True))
            body: tree.Type = self.object_type()
        else:
            self.expect("=")
            body = self.type()
            self.semicolon()
        return tree.TypeDecl(self.span(start), name, type_params, extends, body, is_interface)

    def _namespace(self) -> tree.Stmt:
        start = self.start
        names: list[tree.Name] = []
        if self.word().name != "global":
            if self.kind == STRING and self.context & AMBIENT:
                self.advance()
                if self.token != "{":
                    self.semicolon()
                    return tree.Ambient(self.span(start), [])
            else:
                while not names or self.accept("."):
                    names.append(self.word() if names else self.new_name())
                    self.descend()
        opening = self.start
        self.expect("{")
        outer = self.context, self.labels
        self.context, self.labels = self.context & AMBIENT, ()
        self.descend()
        body = self.statement_list(opening, exports=True)
        self.context, self.labels = outer
        self.depth -= len(names) + 1
        span = self.span(start)
        for inner in reversed(names[1:]):
            body = [tree.Export(span, tree.Namespace(span, inner, body), False)]
        return tree.Namespace(span, names[0], body) if names else tree.Ambient(span, [])

    def _ambient(self) -> list[tree.Stmt]:
        self.advance()
        outer = self.context
        self.context |= AMBIENT
        found = self.declaration()
        if found is None:
            raise self.expected("a declaration")
        self.context = outer
        return found

    # Imports

    def at_import_or_export(self) -> bool:
        return self.token == "export" or (self.token == "import" and self.peek()[1] not in ("(", "."))

    def import_or_export(self) -> list[tree.Stmt]:
        return self._export() if self.token == "export" else [self._import_declaration()]

    def _import_declaration(self) -> tree.Stmt:
        start = self.start
        self.advance()
        specifiers: list[tree.Specifier] = []
        if self.kind != STRING:
            type_only = self._import_phase() == "type"
            if self.kind == WORD:
                alias = self.new_name()
                if self.token == "=":
                    return self._import_equals(start, alias, type_only)
                specifiers.append(tree.Specifier(alias.span, tree.Name(alias.span, "default"), alias, type_only))
            if not specifiers or self.accept(","):
                if self.token == "*":
                    star = tree.Name(self.take(), "*")
                    self.expect("as")
                    alias = self.new_name()
                    specifiers.append(tree.Specifier(self.span(star.span.start), star, alias, type_only))
                else:
                    specifiers += self._specifiers(type_only, imports=True)
            self.expect("from")
        module = self._module_name()
        self.sized_callees.update([item.alias.name for item in specifiers if item.name.name in self.sized_callees])
        return tree.Import(self.span(start), specifiers, module)

    def _import_phase(self) -> str:
        """Reads `type` or `defer`, unless that is the name of a default import."""
        phase = self.token
        if phase not in ("type", "defer"):
            return ""
        mark = self.mark()
        self.advance()
        if self.token in ("{", "*") or (self.at_name() and (self.token != "from" or self.peek()[0] != STRING)):
            return phase
        self.reset(mark)
        return ""

    def _import_equals(self, start: int, alias: tree.Name, type_only: bool) -> tree.Stmt:
        self.advance()
        first = self.start
        root = self.name()
        if root.name == "require" and self.accept("("):
            module = self.string()
            self.expect(")")
            self.semicolon()
            specifier = tree.Specifier(alias.span, tree.Name(alias.span, "*"), alias, type_only)
            return tree.Import(self.span(start), [specifier], module)
        value: tree.Expr = root
        while self.accept("."):
            name = self.word().name
            value = tree.Member(self.span(first), value, name, False)
        self.semicolon()
        return _constant(self.span(start), alias, value)

    def _module_name(self) -> tree.String:
        """With the attributes and the semicolon after it."""
        module = self.string()
        if self.token in ("with", "assert") and not self.on_new_line():
            self.advance()
            self.expect("{")
            while not self.accept("}"):
                self._exported_name()
                self.expect(":")
                self.string()
                self.more_items("}")
        self.semicolon()
        return module

    def _specifiers(self, type_only: bool, imports: bool) -> list[tree.Specifier]:
        self.expect("{")
        found = []
        while self.token != "}":
            start = self.start
            words = [self._exported_name()]
            while len(words) < 4 and self.kind in (WORD, STRING):
                words.append(self._exported_name())
            # `a`, `type a`, `a as b` or `type a as b`, where any name may itself be `type` or `as`.
            is_type = len(words) % 2 == 0
            if is_type and words[0].span.text != "type":
                lacks_alias = words[1].name == "as" and len(words) == 2
                stray = words[3 if words[1].name == "as" and not lacks_alias else 1]
                raise self.expected("a name") if lacks_alias else self.fail("expected `,` or `}`", at=stray.span)
            name, *renaming = words[is_type:]
            if renaming and renaming[0].span.text != "as":
                raise self.fail("expected `as`, `,` or `}`", at=renaming[0].span)
            alias = renaming[1] if renaming else tree.Name(name.span, name.name)
            if imports and (alias.name in NOT_NAMES or alias.span.text[0] in "\"'"):
                raise self.fail(f"`{alias.name}` cannot be the name of an import", "rename it with `as`", alias.span)
            found.append(tree.Specifier(self.span(start), name, alias, type_only or is_type))
            self.more_items("}")
        self.advance()
        return found

    def _exported_name(self) -> tree.Name:
        if self.kind != STRING:
            return self.word()
        string = self.string()
        return tree.Name(string.span, string.value)

    # Exports

    def _export(self) -> list[tree.Stmt]:
        start = self.start
        self.advance()
        type_only = self.token == "type" and self.peek()[1] in ("{", "*") and self.accept("type")
        if self.token in ("{", "*"):
            return [self._export_list(start, type_only)]
        if self.token == "=":
            return [self._export_assignment(start)]
        if self.context & AMBIENT and self.accept("as"):
            self.expect("namespace")
            self.name()
            self.semicolon()
            return []
        is_default = self.token == "default"
        if is_default:
            found = self._default_export()
        elif self.token == "import":
            found = [self._import_declaration()]
        else:
            declared = None if self.token in ("using", "await") else self.declaration()
            if declared is None:
                raise self.expected("a declaration, `default`, `{` or `*` after `export`")
            found = declared
        return [tree.Export(self.span(start), declaration, is_default) for declaration in found]

    def _export_list(self, start: int, type_only: bool) -> tree.Stmt:
        if self.token == "{":
            specifiers = self._specifiers(type_only, imports=False)
            module = self._module_name() if self.accept("from") else None
            if module is None:
                self.semicolon()
            return tree.ExportList(self.span(start), specifiers, module)
        star = tree.Name(self.take(), "*")
        alias = self._exported_name() if self.accept("as") else None
        if alias and alias.span.text in RESERVED_IN_MODULES:
            raise self.fail(f"`{alias.name}` is a reserved word in a module", "choose another name", alias.span)
        span = self.span(star.span.start)
        self.expect("from")
        module = self._module_name()
        if alias is None:
            return tree.ExportAll(self.span(start), module, type_only)
        return tree.ExportList(self.span(start), [tree.Specifier(span, star, alias, type_only)], module)

    def _default_export(self) -> list[tree.Stmt]:
        default = tree.Name(self.take(), "default")
        if self._at_function():
            return self._function(default)
        if self._at_class():
            return [self._class(default)]
        if self.token == "interface" and self.name_follows():
            return [self._type_declaration()]
        start = self.start
        value = self.assignment()
        self.semicolon()
        return [_constant(self.span(start), default, value)]

    def _export_assignment(self, start: int) -> tree.Stmt:
        """`export = value` is valid TypeScript for CommonJS, and the tree has no node for it."""
        at = Position(Span(self.source, start, self.end))
        self.advance()
        value = self.assignment()
        self.semicolon()
        if self.context & AMBIENT:
            return tree.Ambient(self.span(start), [])
        message = "Tsuba does not read `export =`, so this statement goes unchecked"
        problem = Diagnostic("unchecked", message, at, "write `export default`, or export each name", (), "warning")
        self.problems.append(problem)
        names = [node for node in tree.walk(value) if isinstance(node, tree.Name)]
        return tree.ExprStmt(self.span(start), tree.Unreadable(self.span(start), problem, names))


def _constant(span: Span, name: tree.Name, value: tree.Expr) -> tree.Variables:
    return tree.Variables(span, "const", [tree.Declarator(span, name, None, value)])


def _bound_names(target: tree.Target) -> list[tree.Name]:
    if isinstance(target, tree.ArrayPattern | tree.ObjectPattern):
        return [name for element in target.elements if element for name in _bound_names(element.target)]
    return [target] if isinstance(target, tree.Name) else []


def _declared_names(declaration: tree.Stmt) -> list[tree.Name]:
    if isinstance(declaration, tree.Variables):
        return [name for declarator in declaration.declarators for name in _bound_names(declarator.target)]
    assert isinstance(declaration, tree.FunctionDecl | tree.ClassDecl | tree.Enum | tree.Namespace)
    return [declaration.name]
