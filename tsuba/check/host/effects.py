"""What a call or a store means for ownership: whether it frees, throws, ends the program or keeps a value."""

from __future__ import annotations

from tsuba.check.host.annotations import buffer_type, expanded, global_name
from tsuba.check.host.buffers import DESCRIPTIONS, Buffers
from tsuba.check.host.expected import declared_function
from tsuba.check.host.known import Known, method_of, returned
from tsuba.parse import tree
from tsuba.resolve import External

_NEVER_THROWING = (
    "Array", "Boolean", "Date", "Error", "Map", "Math", "Number", "Object", "Set", "String", "console", "performance",
)  # fmt: skip
_ADDING_METHODS = {"push": "Array", "unshift": "Array", "set": "Map", "add": "Set"}


def released_by(buffers: Buffers, call: tree.Call) -> tree.Expr | None:
    """The buffer in `x.free()` or `x[Symbol.dispose]()`."""
    match call.callee:
        case tree.Member(object=receiver, name="free"):
            return receiver if buffers.place(receiver) else None
        case tree.Index(object=receiver, index=tree.Member(object=tree.Name(name="Symbol"), name="dispose")):
            return receiver if buffers.place(receiver) else None
    return None


def may_throw(known: Known, call: tree.Call | tree.New) -> bool:
    callee = call.callee.object if isinstance(call.callee, tree.Member) else call.callee
    return not known.is_global(callee, *_NEVER_THROWING)


def never_returns(known: Known, call: tree.Call) -> bool:
    if (function := declared_function(known, call)) is None:
        return _node_function(known, call) == ("assert", "fail")
    if global_name(known, function.returns) == "never":
        return True
    if function.is_async or not isinstance(function.body, tree.Block):
        return False
    match function.body.body:
        case [*_, tree.Throw()]:
            return not returned(function)
        case [*_, tree.ExprStmt(value=tree.Call() as last)]:
            return ends_process(known, last) and not returned(function)
    return False


def ends_process(known: Known, call: tree.Call) -> bool:
    return _node_function(known, call) in (("process", "exit"), ("process", "abort"))


def _node_function(known: Known, call: tree.Call) -> tuple[str, str] | None:
    owner, name = method_of(call)
    referent = known.program.referent(receiver := owner or call.callee)
    if isinstance(referent, External):
        return referent.module.removeprefix("node:").removesuffix("/strict"), name or referent.name
    return ("process", name) if name and known.is_global(receiver, "process") else None


def stores_arguments(known: Known, receiver: tree.Expr, method: str | None) -> bool:
    """Whether it is `push`, `set` or the like on a builtin collection. The program's own `add` may keep nothing."""
    if (container := _ADDING_METHODS.get(method or "")) is None:
        return False
    origin = known.origin(receiver)
    if isinstance(origin, tree.ArrayLiteral | tree.New):
        return isinstance(origin, tree.ArrayLiteral) or known.is_global(origin.callee, container)
    if written := known.annotation(receiver):
        written = expanded(known, written)
        return isinstance(written, tree.ArrayType) or global_name(known, written) == container
    return container == "Array" and method not in known.own_properties


def is_graph_task(known: Known, call: tree.Call) -> bool:
    receiver, method = method_of(call)
    graph = known.origin(receiver) if receiver and method in ("add", "copy") else None
    return isinstance(graph, tree.Call) and known.tsuba_name(graph.callee) == "taskGraph"


def needs_buffer(known: Known, param: tree.Element) -> bool:
    """Whether the parameter must be a live buffer. It need not be if the function reads `freed`, or only its size."""
    binding = known.binding(param.target)
    if binding is None or buffer_type(known, param.type) is None:
        return False
    takers = [known.program.parent(use) for use in binding.uses]
    members = [taker.name if isinstance(taker, tree.Member) else "" for taker in takers]
    return "freed" not in members and (not members or not DESCRIPTIONS.issuperset(members))


def root_of(target: tree.Expr) -> tree.Expr:
    while isinstance(target, tree.Member | tree.Index | tree.Cast):
        target = target.value if isinstance(target, tree.Cast) else target.object
    return target


def outlives(known: Known, root: tree.Expr, body: tree.Function) -> bool:
    """Whether a name, or `this`, stands for something from outside a function."""
    if isinstance(root, tree.Keyword):
        return body.is_arrow
    if (binding := known.binding(root)) is None:
        return isinstance(root, tree.Name)
    source, start, _ = binding.name.span
    return source is not body.span.source or not body.span.start <= start < body.span.end
