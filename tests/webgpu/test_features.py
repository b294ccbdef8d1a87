"""Subgroups and f16: a shader gives the same results with them and without."""

import json
import re

import numpy as np
import pytest

import tsuba
from tests.modules.support import NODE_MODULES, ROOT, needs_node, node
from tests.sources import probe, run, source_of
from tests.workspaces import tsuba as command
from tests.workspaces import write_workspace

RANDOM = np.random.default_rng(0)
WARP_PARAMS = "x: const_ptr<u32>, out: global_ptr<u32>"
WARP_BODY = """
    const t = threadIdxY() * blockDimX() + threadIdxX(), v = x[t];
    const results = [
      shflXor(v, 1), shflXor(v, 6), shflXor(v, 16), shflXor(v, v % 4, { width: 4 }), shflUp(v, 3),
      shflDown(v, 1, { width: 4 }), shfl(v, v % 8, { width: 8 }), shfl(v, v % 32), ballot(v % 3 === 0),
      warpAny(v % 29 === 0) ? 1 : 0,
    ];
    for (const i of unroll(10)) out[10 * t + i] = results[i] as u32;
    // An index from memory gives it a guard.
    if (t === 0) out[x[0] % 4096] = 7;
"""
HALF_PARAMS = (
    "x: const_ptr<f32>, halves: global_ptr<f16>, wide: global_ptr<f32>, kept: const_ptr<f16>, copy: global_ptr<f16>"
)
HALF_BODY = """
    const t = threadIdxX(), i = blockIdxX() * 64 + t, passed = sharedArray<f16>(64);
    passed[t] = x[i];
    syncthreads();
    copy[i] = kept[i];
    wide[3 * i] = halves[i];
    wide[3 * i + 1] = x[i] as f16;
    wide[3 * i + 2] = passed[63 - t];
    halves[i] = x[i];
"""


@pytest.fixture(params=["all", "none"])
def shaders(request, gpu, monkeypatch):
    """The texts that the adapter is given."""
    if request.param == "none":
        monkeypatch.setattr(gpu._features, "subgroups", ())
        monkeypatch.setattr(gpu._features, "f16", ())
    seen, create = [], gpu._native.create_shader_module
    monkeypatch.setattr(gpu._native, "create_shader_module", lambda code: seen.append(code) or create(code=code))
    return seen


def uses(shader, word):
    return word in re.sub("//.*", "", shader)


def warp_case(threads):
    """The arguments, and what the kernel must make of the second."""
    x = RANDOM.integers(0, 2**32, threads, "u4")
    x[0], t, out = 4095, np.arange(threads), np.zeros(4096, "u4")

    def of(source):
        return x[np.where(source < threads, source, t)]

    def votes(holds):
        return np.bitwise_or.reduceat(holds.astype("u4") << (t % 32).astype("u4"), t[::32])[t // 32]

    sources = [t ^ 1, t ^ 6, t ^ 16, t ^ (x % 4), np.where(t % 32 < 3, t, t - 3), np.where(t % 4 == 3, t, t + 1)]
    columns = [*map(of, [*sources, t - t % 8 + x % 8, t - t % 32 + x % 32]), votes(x % 3 == 0), votes(x % 29 == 0) > 0]
    want = out.copy()
    want[: 10 * threads], want[4095] = np.stack(columns, 1).ravel(), 7
    return {"x": x, "out": out}, want


@pytest.mark.parametrize("block", [(96, 1), (7, 1), (16, 4), (9, 5)], ids=str)
@pytest.mark.filterwarnings("ignore:.*divergent-warp")
def test_warps_on_wgpu(gpu, shaders, block):
    arguments, want = warp_case(block[0] * block[1])
    got = run(probe(WARP_PARAMS, WARP_BODY, block, device=gpu), *arguments.values())[1]
    np.testing.assert_array_equal(got, want)
    assert uses(shaders[-1], "subgroupShuffle") == bool(gpu._features.subgroups)


def test_subgroups_that_are_out_of_order_are_not_used(gpu, monkeypatch):
    """Any numbering of the threads is a lawful one."""
    create = gpu._native.create_shader_module
    mixing = "thread_rank = given * 5u % 64u; let thread_idx = vec3u(thread_rank, 0u, 0u);"

    def mixed(code):
        code = code.replace(") thread_idx:", ") unused:").replace(") thread_rank:", ") given:")
        return create(code=code.replace("\n) {\n", f"\n) {{\n  let {mixing}\n"))

    monkeypatch.setattr(gpu._native, "create_shader_module", mixed)
    arguments, want = warp_case(64)
    np.testing.assert_array_equal(run(probe(WARP_PARAMS, WARP_BODY, 64, device=gpu), *arguments.values())[1], want)


def test_halves_on_wgpu(gpu, shaders):
    bits = RANDOM.permutation(1 << 16).astype("u2")
    halves, steps = bits.view("f2"), np.array([0x1000, 0xFFF, 0x1001, 0], "u4")
    with np.errstate(all="ignore"):
        x = (halves.astype("f4").view("u4") + RANDOM.choice(steps, len(bits))).view("f4")
        x[:6] = 65519.99, 65520, -1e30, 2.0**-25, 3 * 2.0**-25, -1e-30
        rounded = x.astype("f2")
        wanted = np.stack([halves, rounded, rounded.reshape(-1, 64)[:, ::-1].ravel()], 1).ravel().astype("f4")
    kernel = probe(HALF_PARAMS, HALF_BODY, 64, device=gpu)
    _, stored, wide, _, copy = run(kernel, x, halves, np.zeros_like(wanted), halves, rounded, grid=1024)
    numbers = ~np.isnan(x)
    assert np.isnan(stored[~numbers]).all() and stored[numbers].tobytes() == rounded[numbers].tobytes()
    np.testing.assert_array_equal(wide, wanted)
    assert copy.tobytes() == bits.tobytes()
    assert uses(shaders[-1], "halves: array<f16>") == uses(shaders[-1], "array<f16, 64>") == bool(gpu._features.f16)


@pytest.mark.parametrize("use", ["out[1] = bitcast<u16>(h);", "reinterpret<f16>(out)[2] = h;"])
def test_a_nan_that_is_only_moved_keeps_its_bits(gpu, use):
    kernel = probe("x: global_ptr<f16>, out: global_ptr<u32>", f"const h = x[0]; x[1] = 2; {use}", device=gpu)
    assert run(kernel, np.uint16([0x7C01, 0]).view("f2"), np.zeros(2, "u4"))[1][1] == 0x7C01


def test_one_buffer_as_halves_and_as_bytes(gpu):
    body = "halves[threadIdxX()] = 1; reinterpret<u8>(same)[8 + threadIdxX()] = 7;"
    both = gpu.upload(np.zeros(6, "f2"))
    probe("halves: global_ptr<f16>, same: global_ptr<f16>", body, 4, device=gpu).launch(both, both, grid=1)
    assert tsuba.gather(both).view("u2").tolist() == [0x3C00] * 4 + [0x0707] * 2


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    warps = source_of(WARP_PARAMS, WARP_BODY, 40)
    halves = source_of(HALF_PARAMS, HALF_BODY, 64).replace("probe", "halves")
    files = {"src/main.ts": warps, "src/halves.ts": halves}
    package = write_workspace(tmp_path_factory.mktemp("features"), files=files)
    command("build", package, "--device", "webgpu")
    return package / "generated"


WITH_FEATURES = """
const module = await import(data.module), adapter = await navigator.gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: data.features }), create = device.createShaderModule;
let shader;
device.createShaderModule = (given) => ((shader = given.code), create.call(device, given));
const gpu = await module.requestGpu({ device }), out = gpu.alloc(4096, "u32");
module.loadByName(gpu).probe.launch({ grid: 1 }, gpu.toGpu(data.x, "u32"), out);
return [[...(await out.toHost())], shader];
"""


@pytest.mark.parametrize("features", [["subgroups"], []], ids=str)
def test_warps_in_chromium(browser, generated, features):
    arguments, want = warp_case(40)
    module = browser.serve((generated / "app.webgpu.js").read_bytes())
    got, shader = browser.evaluate(
        WITH_FEATURES, {"module": module, "features": features, "x": arguments["x"].tolist()}
    )
    assert got == want.tolist()
    assert uses(shader, "subgroupShuffle") == bool(features)


@needs_node
@pytest.mark.skipif(not (NODE_MODULES / "webgpu").is_dir(), reason="needs `npm install`")
def test_dawn_compiles_the_lines_for_f16(generated):
    """No software adapter of Dawn's has f16. This one runs nothing, so the test passes the trial for it."""
    script = f"""
        const {{ create }} = await import("webgpu"), dawn = create(["backend=null"]);
        const module = await import({json.dumps((generated / "app.webgpu.js").as_uri())});
        const device = await (await dawn.requestAdapter()).requestDevice({{ requiredFeatures: ["shader-f16"] }});
        const {{ createShaderModule, createBuffer }} = device;
        let shader;
        device.createShaderModule = (given) => ((shader = given.code), createShaderModule.call(device, given));
        device.createBuffer = (given) => {{
          const buffer = createBuffer.call(device, given);
          if (given.size === 4) buffer.getMappedRange = () => Uint32Array.of(4).buffer;
          return buffer;
        }};
        const gpu = await module.requestGpu({{ device }});
        const buffers = ["f32", "f16", "f32", "f16", "f16"].map((type) => gpu.alloc(192, type));
        module.loadByName(gpu).halves.launch({{ grid: 1 }}, ...buffers);
        await gpu.synchronize();
        console.log(shader);
        process.exit();
    """
    shader = node("--input-type=module", "-e", script, cwd=ROOT).stdout
    assert uses(shader, "array<f16>") and uses(shader, "select(pack2x16float")
