import json
import re

import pytest

from tsuba.check import check_package
from tsuba.check.host import check_host
from tsuba.diagnostics import Report
from tsuba.limits import deep_recursion
from tsuba.resolve import Program
from tsuba.target import Target
from tsuba.workspace import open_workspace

PRELUDE = (
    'import type { f16, f32, u32, global_ptr, ref } from "@tsuba/gpu/types.js";'
    'import { kernel, deviceMalloc, deviceFree, memcpyHtoD, memcpyDtoH, memcpyDtoDAsync } from "@tsuba/gpu/lang.js";'
    'import { toGpu, toGpuAsync, hostMalloc, unifiedMalloc, gather, region, taskGraph } from "@tsuba/gpu/host.js";'
    'import type { Gpu, Host } from "@tsuba/gpu/host.js";'
    'import { bump, copy, anyBlock, family, headOf, twoHeads, heads } from "./kernels.js";'
    "const one = { grid: 1 }, data = new Float32Array(4);\n"
)
KERNELS = """
import type { f32, u32, global_ptr, view } from "@tsuba/gpu/types.js";
import { kernel, overloads, routine, threadIdxX } from "@tsuba/gpu/lang.js";
export const bump = kernel({ name: "bump", block: [64, 1, 1] } as const, (x: global_ptr<f32>, n: u32): void => {
  if (threadIdxX() < n) x[threadIdxX()] += 1;
});
export const copy = kernel({ name: "copy", block: 1 } as const, (to: global_ptr<f32>, from: global_ptr<f32>): void => {
  to[0] = from[0];
});
export const anyBlock = kernel({ name: "anyBlock" } as const, (x: global_ptr<f32>): void => { x[0] = 1; });
const make = (n: number) => kernel({ name: `set${n}`, block: n } as const, (x: global_ptr<f32>): void => {
  if (threadIdxX() === 0) x[0] = n;
});
export const family = { sizes: [make(8), make(16)] };
function makeFirst(name: string) {
  return routine({ name, results: () => ({ out: [1] }) }, (x: global_ptr<f32>, out: view<f32, 1>) => {
    copy.launch({ grid: 1 }, out.data, x);
  });
}
export const headOf = makeFirst("first");
const byName = { a: headOf, b: makeFirst("second") };
export const heads = overloads([byName.a, byName.b], byName);
export const twoHeads = routine(
  { name: "both", results: () => ({ a: [1], b: [1] }) },
  (x: global_ptr<f32>, a: view<f32, 1>, b: view<f32, 1>) => { headOf.launch({}, x, a); headOf.launch({}, x, b); },
);
"""


@pytest.fixture
def write(tmp_path):
    """Writes the package `app`, whose `main.ts` has one line of imports before the given text."""

    def write(main, files=None, ownership="affine"):
        workspace = {"schema": 1, "gpu": {"backend": "cpu"}}
        (tmp_path / "tsuba.workspace.json").write_text(json.dumps(workspace))
        package = tmp_path / "packages/app"
        (package / "src").mkdir(parents=True, exist_ok=True)
        (package / "tsuba.json").write_text(json.dumps({"schema": 1, "name": "app", "ownership": ownership}))
        for name, text in {"main.ts": PRELUDE + main, "kernels.ts": KERNELS, **(files or {})}.items():
            (package / "src" / name).write_text(text)
        return package

    return write


@pytest.fixture
def load(write):
    """Gives the program, its modules with `main.ts` first, and the report."""

    def load(*args, **options):
        report = Report()
        workspace = open_workspace(write(*args, **options), report).workspace
        program = Program(workspace, report)
        modules = program.load_package(workspace.packages["app"], False)
        assert not report.failed, list(report)
        return program, sorted(modules, key=lambda module: module.source.name != "app/src/main.ts"), report

    return load


@pytest.fixture
def check(load):
    """Holds the errors of `main.ts` to its `// error: code` comments, and gives them."""

    def check(*args, **options):
        program, modules, report = load(*args, **options)
        with deep_recursion():
            checked = check_package(program, modules, [Target("cuda", 80)], report)
        check_host(program, modules, checked, report)
        lines = enumerate(modules[0].source.text.split("\n"), 1)
        marked = {(code, at) for at, text in lines for code in re.findall(r"// error: ([\w-]+)", text)}
        assert {(each.code, each.position.span.line) for each in report} == marked, [each.message for each in report]
        return list(report)

    return check
