"""What WebGPU lacks is refused on its line, and what it has is printed whole. None of this needs an adapter."""

import json
import re

import pytest

import tsuba
from tests.sources import marked_lines, source_of
from tests.workspaces import contents, kernel, write_workspace
from tests.workspaces import tsuba as command
from tsuba.emit.wgsl.prelude import paragraphs
from tsuba.intrinsics import INTRINSICS

REFUSED = {
    "has no f64": "out[0] = (out[1] as f64) * 0.1 > 1 ? 1 : 0;",
    "unless you write `as f32`": "out[0] = (((out[1] as i32) + out[2]) * 0.5) as u32;",
    "`atomicAdd` on u64": "atomicAdd(addr(reinterpret<u64>(out), 0), 1);",
    "`atomicAdd` on f16": "atomicAdd(addr(reinterpret<f16>(out), 0), 1);",
    "the order `acquire`": "out[1] = atomicLoad(addr(out, 0));",
    "no `threadfence`": "threadfence();",
    "no `console.log`": "console.log(out[0]);",
    "must reach `shflXor`": "if (threadIdxX() < 32) out[0] = shflXor(out[1], 1);",
    "take 40,000 bytes": "const big = sharedArray<u32>(10000); big[0] = 1;",
    "at most 8,192 bytes": "const big = localArray<u32>(2049); big[out[2]] = 1; out[0] = big[out[1]];",
    "nest at most": "if (out[0]++) {" * 40 + "out[1] = 1;" + "}" * 40,
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusal(words):
    source = source_of("out: global_ptr<u32>", f"out[3] = 1;\n{REFUSED[words]} // here", 64)
    with pytest.raises(tsuba.TsubaError, match=re.escape(words)) as caught:
        tsuba.compile(source, device="webgpu")
    assert (caught.value.code, [caught.value.line]) == ("capability", marked_lines(source))


def test_there_are_no_checked_runs():
    with pytest.raises(tsuba.TsubaError, match="no checked runs") as caught:
        tsuba.compile(source_of("out: global_ptr<u32>", "out[0] = 1;"), device="webgpu", checked=True)
    assert caught.value.code == "capability"


def test_a_compile_time_branch_leaves_the_rest_out(tmp_path):
    imports = 'import { targetSm, threadfence } from "@tsuba/gpu/lang.js";\n'
    body = "if (targetSm() > 0) threadfence();\nout[0] = out[1] * 2;"
    package = write_workspace(tmp_path, imports + kernel(body, block=1))
    assert json.loads(command("check", package, "--device", "webgpu", "--format", "json").stdout) == []
    command("build", package, "--device", "webgpu")
    assert "out[out_start] = out[out_start + 1u] * 2.0f;" in (package / "generated/webgpu/twice.wgsl").read_text()


def test_builds_are_the_same_anywhere_and_keep_other_devices(tmp_path):
    one, other = (write_workspace(tmp_path / name) for name in ("one", "other"))
    for package, devices in ((one, ("cuda", "webgpu")), (other, ("webgpu", "cuda"))):
        for device in devices:
            command("build", package, "--device", device)
    files = contents(one / "generated")
    assert files == contents(other / "generated")
    assert {"app.webgpu.js", "app.webgpu.d.ts", "webgpu/twice.wgsl", "sm_80/twice.cubin"} <= set(files)
    assert not re.search(rb"\bimport\s*[{(*\"]|\"node:", files["app.webgpu.js"])


def test_the_table_names_real_things():
    text = str([[record.wgsl for record in INTRINSICS.values()], paragraphs()])
    assert set(re.findall(r"\b(ts_\w+)\(", text)) <= set(paragraphs())
