"""The table's cases for `grid` and `expects`, through NAME.h."""

import math
import subprocess

from tests.launch import fixture
from tests.modules.test_glue import compile_c, generate

KERNELS = dict(fixture.formulas())
CASES = [case for case in fixture.CASES if case["kernel"] in KERNELS]


def literal(given):
    match given:
        case {"buffer": _, "shape": [rows, columns]}:
            return f"(app_view2){{256, {{{rows}, {columns}}}, {{{columns}, 1}}}}"
        case {"buffer": _}:
            return "256"
        case {"integer": text}:
            return text
        case {"float": text}:
            return {"nan": "NAN", "inf": "INFINITY"}[text]
    return str(given or 0).lower()


def test_header_agrees_with_the_table(tmp_path):
    driver = fixture.fake_driver(tmp_path)
    generate(tmp_path / "generated", kernels=KERNELS, exports={})
    calls = "".join(
        f"RUN({f'tsuba_grid({grid}, 1, 1)' if (grid := case['launch']['grid']) else 'tsuba_spec_grid()'}, "
        f"app_launch_{case['kernel']}(&kernels, config, {', '.join(map(literal, case['arguments']))}));\n"
        for case in CASES
    )
    (tmp_path / "main.c").write_text(f"""
#include <cuda.h>
#include <math.h>
#include <stdio.h>
#undef cuLaunchKernel
#define cuLaunchKernel(function, x, y, z, ...) (y > 65535 ? 1 : (printf("%u %u %u", x, y, z), (void)values, 0))
#include "generated/app.h"
#define RUN(grid, call) config = grid, config.failed = &why; if (call) printf("no: %s", why ? why : ""); puts("")
int main(void) {{
  CUcontext context;
  app_kernels kernels;
  tsuba_config config;
  const char* why;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || app_load(&kernels)) return 1;
  {calls}
}}
""")
    compile_c(("cc", "-std=c99"), tmp_path / "main.c", "-o", tmp_path / "main", "-L", tmp_path, "-l:libcuda.so.1")
    lines = subprocess.run([tmp_path / "main"], env=driver, capture_output=True, text=True).stdout.splitlines()
    for case, line in zip(CASES, lines, strict=True):
        blocks = case.get("blocks", [case["launch"]["grid"], 1, 1])
        if "error" in case:
            assert line.startswith("no: ") and (case["error"] != "expects" or line not in ("no: ", "no: grid")), case
        else:
            assert line == (" ".join(map(str, blocks)) if math.prod(blocks) else ""), case
