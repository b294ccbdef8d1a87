"""Random programs with optional values, unions and classes. Node says what each must give."""

import json
import re
import subprocess
from pathlib import Path
from random import Random
from typing import NamedTuple
from unittest.mock import patch

from tests.proof import agreement, buffers
from tests.proof.trees import LENGTH

_PRELUDE = """
type Count = i32 | undefined | null;
type Mode = "a" | "b" | "c";
type Shape = { kind: "a"; x: i32 } | { kind: "b"; x: i32; y: i32 } | { kind: "c"; box: Box; mode: Mode };
type Box = One | Two | undefined;
class One {
  constructor(public n: i32) {}
  get value(): i32 { return this.n; }
  bump(by: i32): i32 { return (this.n = (this.n + by) & 63); }
}
class Two {
  #m: i32 = 1;
  n: i32;
  constructor(n: i32, readonly extra?: Count) { this.n = n; }
  get value(): i32 { return this.n + this.#m + (this.extra ?? 9); }
  bump(by: i32): i32 { this.#m = (this.#m + by) & 63; return this.#m; }
}
const WEIGHTS = { a: 2, b: 3, c: 5 }, TABLE = [4, 0, 6], MODES: Mode[] = ["b", "c", "a", "b"];
let hash = 0;
const see = (value: i32) => { hash = (hash * 31 + value) & 0xffff; };
const inputs = [i32s[0] & 7, i32s[1] & 7, i32s[2] & 7, i32s[3] & 7];
"""

# In a form, `<Count>` is an expression of that type, `@Count` is a place that holds one, and `@` is that place again.
_LEAVES = {
    "int": ["0", "1", "3", "inputs[0]", "inputs[1]", "inputs[2]", "inputs[3]", "(hash & 7)", "(hash & 7)"],
    "bool": ["(hash & 1) === 0", "(hash & 2) === 0", "inputs[0] > 3", "inputs[1] > inputs[2]"],
    "Count": ["undefined", "null", "0", "2", "inputs[1]", "(TABLE[hash & 3] ?? undefined)"],
    "Mode": ['"a"', '"b"', '"c"', "MODES[hash & 3]"],
    "Shape": [
        '({ kind: "a", x: 1 })', '({ kind: "b", x: inputs[0], y: 2 })', '({ kind: "c", box: undefined, mode: "a" })',
    ],
    "Box": ["undefined", "new One(1)", "new One(inputs[2])", "new Two(inputs[3])"],
}  # fmt: skip
_FORMS = {
    "int": [
        "(<Count> ?? <int>)", "(<Count> || <int>)", "((given = 5) => given ?? 6)(<Count>)", "WEIGHTS[<Mode>]",
        "(<Box>?.value ?? 7)", "(<Box>?.n ?? 7)", "(@Box?.bump(<int>) ?? 7)", "((<Shape> as any).x ?? 8)",
        "((<Shape> as any).box?.value ?? 4)", '(@Shape.kind === "b" ? (@ as any).y : <int>)',
        '(@Shape.kind !== "c" ? (@ as any).x : WEIGHTS[(@ as any).mode])', "(@Count != null ? @ + 1 : 0)",
        "(@Box instanceof Two ? @.extra ?? 3 : <int>)", "(@Box ? @.n : 2)", "((<int> + <int>) & 63)",
        '(({ kind, x = 9 }) => (kind === "a" ? x : x + 1))(<Shape>)',
    ],
    "bool": [
        "@Count === undefined", "@Count !== null", "@Count == null", "!@Count", "<Count> === <Count>",
        "[<Count>, 1][hash & 1] > <int>", 'typeof @Count === "number"', '@Mode === "a"', '@Mode !== "b"',
        "<Mode> === <Mode>", '@Shape.kind === "a"', '@Shape.kind !== "c"', '"x" in @Shape', "@Shape.kind === <Mode>",
        "!@Box", "@Box instanceof One", "<Box> === undefined", "(<bool> && <bool>)", "(<bool> || <bool>)", "!(<bool>)",
        "!!(@Box && @.value > 3)",
    ],
    "Count": [
        "<int>", "<Box>?.value", "((<Shape> as any).y ?? undefined)", "(<Count> && <int>)",
        "[<int>, <int>].find((item) => item > 2)",
    ],
    "Mode": ["<Shape>.kind", '((<Shape> as any).mode ?? "b")'],
    "Shape": [
        '({ kind: "a", x: <int> })', '({ kind: "b", x: <int>, y: <int> })', '({ kind: "c", box: <Box>, mode: <Mode> })',
        "({ ...<Shape> })",
    ],
    "Box": ["new One(<int>)", "new Two(<int>, <Count>)", "(<Shape> as any).box", "(<Box> ?? <Box>)"],
}  # fmt: skip
_CHOICES = ["(<bool> ? <T> : <T>)", "[<T>, <T>][hash & 1]", "((): T => { if (<bool>) return <T>; <do> return <T>; })()"]
_STATEMENTS = [
    "@T = <T>;", "@T = <T>;", "@T = <T>;", "see(<int>);", "see(<int>);", "see(<bool> ? 1 : 2);", "@Count ??= <int>;",
    "if (<bool>) { <do> }", "if (<bool>) { <do> } else { <do> }", "if (<bool>) { <do> <jump> }",
    'switch (<Mode>) { case "a": { <do> } case "b": { <do> break; } default: { <do> } }',
    'switch (@Shape.kind) { case "a": see(@.x); break; case "b": see((@ as any).y); case "c": { <do> } }',
    "for (let i = 0; i < inputs[0] % 4; i++) { <loop> }", "for (const i of [0, 1]) { <loop> }",
    "for (let i = 0; <bool> && i < 3; i++) { <loop> }", "{ let i = 0; do { <loop> } while (++i < 3 && <bool>); }",
    "@Box?.bump(<int>);", 'if (@Shape.kind !== "c") @.x = ((@ as any).x + 1) & 63;', "if (@Box) @.n++;",
]  # fmt: skip
_DECLARATIONS = [
    ("let N: T = <T>;", "N"),
    ("let N: T = <T>;", "N"),
    ("let N = <T>;", "N"),
    ("const N = { held: <T> };", "N.held"),
    ("const N: { held: T } = { held: <T> };", "N.held"),
    ("const N: T[] = [<T>, <T>];", "N[inputs[1] & 1]"),
    ("const N = <T>;", "N"),
]
_HOLE = re.compile(r"<(\w+)>|@(\w*)")
_SEEN = {
    "Count": "see(@ ?? (@ === null ? 1 : 2));",
    "Mode": "see(WEIGHTS[@]);",
    "Shape": 'see(@.kind === "c" ? WEIGHTS[(@ as any).mode] : (@ as any).x + ((@ as any).y ?? 0));',
    "Box": "see(@?.value ?? 0);",
}


class Program(NamedTuple):
    seed: int
    body: str
    kind = "aliases"

    @property
    def versions(self):
        return [("", self.body)]

    def __str__(self):
        return self.body


class _Writer:
    def __init__(self, seed):
        self.random = Random(seed)
        self.places = {type: [] for type in _SEEN}
        self.assignable = {type: [] for type in _SEEN}
        self.jumps = []

    def program(self):
        lines = [
            self.declaration(type, f"v{number}")
            for number, type in enumerate([*_SEEN, *self.random.sample([*_SEEN], 2)])
        ]
        lines += [self.fill("<do>", 3) for _ in range(3)]
        lines += [_SEEN[type].replace("@", place) for type, places in self.places.items() for place in places]
        return "{" + _PRELUDE + "\n".join(lines) + "\ni32s[4] = hash;\n}"

    def declaration(self, type, name):
        form, place = self.random.choice(_DECLARATIONS[: None if self.assignable[type] else -1])
        text = self.fill(form.replace("N", name).replace("T", type), 1 if all(self.places.values()) else 0)
        self.places[type].append(place.replace("N", name))
        self.assignable[type] += [place.replace("N", name)] * (form != "const N = <T>;")
        return text

    def fill(self, form, depth):
        place = None

        def part(found):
            nonlocal place
            if found[1]:
                return self.hole(found[1], depth)
            if found[2]:
                is_assigned = form[found.end() :].startswith((" = ", " ??= "))
                place = self.random.choice((self.assignable if is_assigned else self.places)[found[2]])
            return place

        return _HOLE.sub(part, form)

    def hole(self, type, depth):
        choice = self.random.choice
        if type == "jump":
            return choice(self.jumps or [""])
        if type == "loop":
            outer, self.jumps = self.jumps, ["break;", "continue;"]
            text, self.jumps = self.hole("do", depth), outer
            return text
        if type == "do":
            forms = [choice(_STATEMENTS[: None if depth > 1 else 7]) for _ in range(choice([1, 2]))]
            return " ".join(self.fill(form.replace("T", choice([*_SEEN])), max(depth - 1, 0)) for form in forms)
        chance = self.random.random()
        if self.places.get(type) and chance < 0.4:
            return choice(self.places[type])
        if not all(self.places.values()) or (depth <= 0 and (type in _SEEN or chance < 0.4 or depth < 0)):
            return choice(_LEAVES[type])
        if type not in _SEEN or chance < 0.8:
            return self.fill(choice(_FORMS[type]), depth - 1)
        outer, self.jumps = self.jumps, []
        text, self.jumps = self.fill(choice(_CHOICES).replace("T", type), depth - 1), outer
        return text


_RUN = """
const { transformSync } = require("esbuild"), programs = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(programs.map(([body, threads]) => {
  const run = eval(transformSync(`(function (i32s) ${body})`, { loader: "ts", logLevel: "error" }).code);
  return threads.flatMap((i32s) => (run(i32s), i32s));
})));
"""


def run(seeds, setup):
    """Each seed's program, with its outcome."""
    programs, threads = [Program(seed, _Writer(seed).program()) for seed in seeds], setup.threads(Program.kind)
    inputs = [buffers.inputs(program.seed, "i32s", "i32", threads) for program in programs]
    given = [
        [program.body, [values[start : start + LENGTH] for start in range(0, len(values), LENGTH)]]
        for program, values in zip(programs, inputs, strict=True)
    ]
    node = subprocess.run(
        ["node", "-e", _RUN],
        input=json.dumps(given),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        cwd=Path(__file__).parent,
    )
    results = dict(zip(seeds, json.loads(node.stdout), strict=True))
    with patch.object(agreement, "expected", lambda program, _: {"i32s": results[program.seed]}):
        return dict(zip(programs, agreement.outcomes_of(programs, setup), strict=True))
