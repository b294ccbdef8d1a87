"""The example of each diagnostic of host programs gives that code, and its fix runs."""

import json
import re
from pathlib import Path

from tests.docs.pages import blocks, code_of
from tests.docs.support import run_each, template
from tests.modules.support import needs_node
from tests.workspaces import tsuba

pytestmark = needs_node

BUFFERS = """
import { deviceFree, deviceMalloc, region, toGpu } from "@tsuba/gpu/host.js";
import { ceilDiv, threadIdxX } from "@tsuba/gpu/lang.js";
import type { f32 } from "@tsuba/gpu/types.js";
import { add } from "./kernels/add.js";
import { scale } from "./kernels/scale.js";
import { sum } from "./kernels/sum.js";
const values = Float32Array.of(1, 2, 3), left = values, right = values, n = values.length, last = n > 2;
"""
TENSORS = """
import { Device, dropout, nn, noGrad, saveSafetensors, Tensor } from "@tsuba/tch/index.js";
const device = Device.cuda(0), store = nn.VarStore.new(device), x = Tensor.ones([4], device);
const weight = store.root().ones("encoder", [4]);
weight.sum().backward();
saveSafetensors("encoder-and-decoder.safetensors", { encoder: x, decoder: x });
"""

# The module in which each block stands, at BLOCK, and what the fix then prints.
AFFINE = {
    "diagnostics.md#device-mismatch ts": (
        f"{BUFFERS}const out = toGpu(values); BLOCK console.log(out.toHost()[2]);",
        "6",
    ),
    "diagnostics.md#double-free ts": (f"{BUFFERS}BLOCK console.log(x.length);", "3"),
    "diagnostics.md#host-access ts": (f"{BUFFERS}BLOCK", "1"),
    "diagnostics.md#import ts": ("BLOCK console.log(TILE);", "32"),
    "diagnostics.md#kernel-only ts": (f"{BUFFERS}BLOCK console.log(typeof isFirst);", "function"),
    "diagnostics.md#launch-config ts": (f"{BUFFERS}const x = toGpu(values); BLOCK console.log(x.toHost()[2]);", "6"),
    "diagnostics.md#region-escape ts": (f"{BUFFERS}BLOCK console.log(out.toHost()[0]);", "6"),
    "diagnostics.md#unchecked ts": ("function run() {}\nBLOCK console.log(run.name);", "run"),
    "diagnostics.md#use-after-free ts": (f"{BUFFERS}BLOCK console.log(x.freed);", "true"),
}
LINEAR = {"diagnostics.md#leak ts": (f"{BUFFERS}BLOCK console.log(first(values));", "2")}
LIBTORCH = {
    "diagnostics.md#autograd ts": (f"{TENSORS}BLOCK console.log(weight.at(0).item().toFixed(2));", "0.90"),
    "diagnostics.md#duplicate-variable ts": (f"{TENSORS}BLOCK console.log(second.weight.shape);", "[ 2, 8 ]"),
    "diagnostics.md#libtorch ts": (f"{TENSORS}BLOCK console.log(y.shape);", "[ 4 ]"),
    "diagnostics.md#safetensors ts": (f"{TENSORS}BLOCK console.log(weight.sum().item());", "4"),
    "diagnostics.md#shape-mismatch ts": (f"{TENSORS}BLOCK console.log(y.shape);", "[ 2, 4 ]"),
}


def hold(cases, root, ownership="affine", env=None):
    """What `tsuba check` does not refuse is run."""
    files, expected = {}, {}
    for key, (module, printed) in cases.items():
        code, (example, fix) = code_of(key), blocks(key)
        files |= {f"{code}.ts": module.replace("BLOCK", example), f"{code}-fix.ts": module.replace("BLOCK", fix)}
        expected |= {f"{code}.ts": code, f"{code}-fix.ts": printed}
    package = template(root, {**files, "main.ts": "", "tuning.ts": "export const TILE = 32;"})
    (package / "tsuba.json").write_text(json.dumps({"schema": 1, "name": "hello", "ownership": ownership}))

    found = {}
    if cases is not LIBTORCH:
        for each in json.loads(tsuba("check", package, "--format", "json", status=1).stdout):
            assert found.setdefault(Path(each["file"]).name, each["code"]) == each["code"], each
        for name in found:
            (package / "src" / name).unlink()
    for name, lines in run_each(package, [name for name in files if name not in found], env=env).items():
        output = "\n".join(lines)
        found[name] = error[1] if (error := re.match(r"error\[([a-z-]+)\]", output)) else output
    assert found == expected


def test_buffers(tmp_path):
    hold(AFFINE, tmp_path)


def test_linear_package(tmp_path):
    hold(LINEAR, tmp_path, "linear")


def test_tensors(tmp_path, libtorch):
    hold(LIBTORCH, tmp_path, env=libtorch)
