"""Makes a failing program smaller."""

from tests.proof.scalars import WIDTH
from tests.proof.trees import buffer, part

_BATCH = 16


def _simpler(node):
    """Each tree that one simplification gives."""
    children = node.children
    if node.op == "block":
        halves = [children[: len(children) // 2], children[len(children) // 2 :]] if len(children) > 3 else []
        yield from (node._replace(children=each) for each in halves)
        for at, child in enumerate(children):
            for inner in [(), *(each.children for each in (child, *child.children) if each.op == "block")]:
                yield node._replace(children=(*children[:at], *inner, *children[at + 1 :]))
    elif node.type is not None:
        yield from (each for child in children for each in (child, *child.children) if each.type == node.type)
        if node.type in WIDTH:
            yield part(buffer(node.type), len(str(node)) % 8, node.type)
    for at, child in enumerate(() if node.op == "pinned" else children):
        for simpler in _simpler(child):
            yield node._replace(children=(*children[:at], simpler, *children[at + 1 :]))


def shrink(program, still_fail, rounds=60):
    """`still_fail` tells that of each of several programs. Many are ill-formed, and so do not fail in the same way."""
    tried = set()
    for _ in range(rounds):
        size = len(str(program))
        texts = {text: each for each in _simpler(program) if len(text := str(each)) < size and text not in tried}
        if not (batch := sorted(texts, key=len)[:_BATCH]):
            break
        tried.update(batch)
        candidates = [texts[text] for text in batch]
        program = next((each for each, fails in zip(candidates, still_fail(candidates), strict=True) if fails), program)
    return program
