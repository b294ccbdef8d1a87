"""Parsing a string, and holding the result against tsc's."""

import json
import subprocess
from pathlib import Path

from tsuba.diagnostics import Report, Source
from tsuba.parse import tree
from tsuba.parse.parser import parse_module

# tsc gives each of these numbers to some mistakes of grammar and to some of meaning: a loop's target, a missing
# body, a private name. The code is invalid either way, and the parser need only refuse the first sort.
_ALSO_ABOUT_MEANING = {2405, 2390, 2391, 18016}


def parse(text, path="main.ts"):
    report = Report()
    module = parse_module(Source(path, path, text), report)
    return module, list(report)


def ask_tsc(files, *flags):
    script = Path(__file__).with_name("tsc_trees.mjs")
    done = subprocess.run(["node", script, *flags], input=json.dumps(files), capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def difference(ours, theirs, spans):
    """The first pair of nodes that differ, if there is one."""
    pending = [(ours, theirs, None)]
    while pending:
        mine, other, parent = pending.pop()
        if isinstance(mine, tree.Node) and isinstance(other, list) and other[:1] == [type(mine).__name__]:
            if spans and other[1] not in (None, [mine.span.start, mine.span.end]):
                return f"the span of {mine.span.text!r} should be {other[1]}"
            fields = [getattr(mine, field) for field in mine.__match_args__[1:]]
            if isinstance(mine, tree.Number):
                fields[0] = float(mine.value) if mine.value < 1e308 else other[2]
                other = [*other[:2], other[2] and float(other[2]), other[3]]
            pending.append((fields, other[2:], mine))
        elif isinstance(mine, list) and isinstance(other, list) and len(mine) == len(other):
            pending += [(a, b, parent) for a, b in zip(mine, other, strict=True)]
        elif mine != other and other != "unchecked":
            return f"in {parent and parent.span.text[:200]!r}: {str(mine)[:300]} should be {str(other)[:300]}"
    return None


def _guessed_at(module, offset):
    """Whether an arrow function or type arguments start there."""
    for node in tree.walk(module):
        if isinstance(node, tree.Function) and node.span.start == offset:
            return True
        if getattr(node, "type_args", None) and node.children()[0].span.end <= offset < node.type_args[0].span.start:
            return True
    return False


def disagreement(path, text, verdict):
    """How Tsuba's reading of a text differs from tsc's, if it does."""
    module, found = parse(text, path)
    errors = [problem for problem in found if problem.severity == "error"]
    if verdict["errors"]:
        # tsc refuses the comparison `a < (b > (c))`, which it takes for type arguments with an error in them.
        guessed_wrongly = any(not _guessed_at(module, offset) for offset in verdict["guesses"])
        return None if errors or guessed_wrongly else f"accepted, but tsc says {verdict['errors'][0]}"
    if errors:
        others = [other[0] for other in verdict["others"]]
        if _ALSO_ABOUT_MEANING.intersection(others):
            return None
        return f"refused at {errors[0].position.span.start}: {errors[0].message}; tsc has only {others}"
    # tsc counts in UTF-16 units.
    return difference(module.body, verdict["tree"], spans=max(text, default="") <= "\uffff")


def disagreements(files, *flags):
    verdicts = ask_tsc(files, *flags)
    results = [(text, disagreement(path, text, v)) for (path, text), v in zip(files, verdicts, strict=True)]
    return [result for result in results if result[1]], sum(not verdict["errors"] for verdict in verdicts)
