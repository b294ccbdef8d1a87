"""`tsuba bench`, `tsuba tune` and the lock file."""

import json
import re
import subprocess
from hashlib import sha256

import pytest

import tsuba as library
from tests.modules.support import ROOT, install, needs_node
from tests.workspaces import command, contents, tsuba, write_workspace
from tsuba.cli import measuring
from tsuba.run import contest, tuning

CPU = ("--device", "cpu")

# The first candidate is slow, the second too wide to compile, and the third wrong.
KERNEL = """\
import { blockIdxX, tuned } from "@tsuba/gpu/lang.js";
export const shape = tuned("twice", [
  { threads: 64, waste: 20000, gain: 2 }, { threads: 4096, waste: 0, gain: 2 },
  { threads: 64, waste: 0, gain: 3 }, { threads: 32, waste: 0, gain: 2 },
]);
export const twice = kernel({ name: "twice", block: shape.threads }, (x: const_ptr<f32>, out: global_ptr<f32>) => {
  const i = blockIdxX() * shape.threads + threadIdxX();
  let noise: u32 = i;
  for (let round: u32 = 0; round < shape.waste; round++) noise = (noise ^ (noise >> 7)) * 69069 + 1;
  out[i] = x[i] * shape.gain;
  if (noise === 4000000001) out[i] = 0;
});
console.log("host sees", shape.threads);
"""
BENCH = """\
import { bench } from "@tsuba/bench/index.js";
import { toGpu } from "@tsuba/gpu/host.js";
import { shape, twice } from "./main.js";
bench("Twice", () => {
  const x = toGpu(new Float32Array(2048).fill(1)), out = toGpu(new Float32Array(2048));
  return { run: () => twice.launch({ grid: 2048 / shape.threads }, x, out), bytes: 16384, flops: 2048, result: out };
});
"""
WINNER = {"gain": 2, "threads": 32, "waste": 0}


@pytest.fixture
def package(tmp_path):
    install(tmp_path, "koffi", "esbuild")
    return write_workspace(tmp_path, KERNEL, {"src/twice.bench.ts": BENCH}, sm=[80, 90])


def write_lock(root, **values):
    entry = {"device": "a card", "candidates": "", "kernels": {}}
    choices = {"twice": {target: {"value": value, **entry} for target, value in values.items()}}
    (root / "tsuba.tuning.json").write_text(json.dumps({"schema": 1, "choices": choices}))


def blocks(package, *options):
    tsuba("build", package, *options)
    (kernel,) = json.loads((package / "generated/manifest.json").read_text())["kernels"]
    return {each["target"]: each["block"][0] for each in kernel["variants"] if each["device"] == "cuda"}


def warnings(package):
    return [each["message"] for each in json.loads(tsuba("check", package, *CPU, "--format", "json").stdout)]


@needs_node
def test_bench_reports_rates_against_ceilings(package):
    extra = 'bench("twice, broken", () => ({}) as never);\nbench("other", () => { throw new Error("ran"); });\n'
    extra += """bench("twice, elsewhere", () => {
      const x = toGpu(new Float32Array(128), 1);
      return { run: () => twice.launch({ grid: 1 }, x.subarray(64), x.subarray(0, 64)) };
    });"""
    (package / "src/twice.bench.ts").write_text(BENCH + extra)
    done = tsuba("bench", package, *CPU, "--filter", "twice", "--format", "json", status=1)
    found = json.loads(done.stdout)
    timed, broken, elsewhere = found["benchmarks"]
    assert (found["target"], timed["name"], timed["file"]) == ("cpu", "Twice", "packages/app/src/twice.bench.ts")
    assert timed["fastest"] <= timed["seconds"] <= timed["slowest"]
    assert timed["bytes"]["perSecond"] == pytest.approx(16384 / timed["seconds"])
    assert timed["bytes"]["ceiling"] > 0 and timed["flops"]["ceiling"] > 0
    assert "`run`" in broken["error"] and "error[bench-failed]" in done.stderr
    assert "on cpu:1, and cpu is being timed" in elsewhere["error"]
    assert not (package / "generated").exists()


@needs_node
def test_no_failure_keeps_the_other_benchmarks_from_running(package):
    (package / "src/a.bench.ts").write_text('throw new Error("no data");')
    (package / "src/b.bench.ts").write_text("""import { bench } from "@tsuba/bench/index.js";
        bench("first", () => ({ run() {} }));
        bench("crashes", () => ({ run: () => process.kill(process.pid, "SIGKILL") }));
        bench("exits", () => process.exit(0));
        bench("waits", () => new Promise(() => {}));
        bench("rejects", () => ({ run: () => void Promise.reject(new Error("late")) }));
        bench("last", () => ({ run() {} }));""")
    done = tsuba("bench", package, *CPU, "--format", "json", status=1)
    assert [(row["name"], row.get("error")) for row in json.loads(done.stdout)["benchmarks"]] == [
        ("packages/app/src/a.bench.ts", "no data"),
        ("first", None),
        ("crashes", "a signal ends the process (killed)"),
        ("exits", "it ends the process, with the status 0"),
        ("waits", "it awaits a promise that never settles"),
        ("rejects", "late"),
        ("last", None),
        ("Twice", None),
    ]
    assert "a.bench.ts:1:7" in done.stderr and "runner.ts" not in done.stderr


@needs_node
def test_a_first_candidate_that_hangs_is_dropped(package, monkeypatch, capsys):
    (package / "src/twice.bench.ts").write_text(BENCH.replace("const x", "while (shape.threads === 64);\nconst x"))
    main = package / "src/main.ts"
    main.write_text(main.read_text().replace("{ threads: 64, waste: 0, gain: 3 },", ""))
    monkeypatch.setattr(contest, "_FIRST_PATIENCE_SECONDS", 10)
    assert measuring.tune(str(package), "cpu", None, False) == 0
    printed = capsys.readouterr().out
    assert "in 'Twice', it takes too long" in printed and f"{json.dumps(WINNER)} is now in" in printed


@needs_node
def test_only_benchmarks_that_use_a_choice_can_drop_its_candidates(package):
    """The first candidate is wrong, and breaks `Picky` before its launch. The other benchmarks concern no candidate."""
    main = package / "src/main.ts"
    candidates = [{"threads": 64, "waste": 0, "gain": 3}, WINNER]
    main.write_text(re.sub(r"\[\n.*?\n\]", json.dumps(candidates), main.read_text(), count=1, flags=re.DOTALL))
    picky = BENCH.partition('bench("Twice"')[2].replace("const x", 'if (shape.gain > 2) throw new Error("no");const x')
    (package / "src/twice.bench.ts").write_text(f"""{BENCH}
        bench("broken", () => {{ throw new Error("no data"); }});
        bench("set-up", () => {{
          twice.launch({{ grid: 1 }}, toGpu(new Float32Array(64)), toGpu(new Float32Array(64)));
          return {{ run() {{}} }};
        }});
        bench("Picky"{picky}""")
    done = tsuba("tune", package, *CPU)
    assert f"{json.dumps(WINNER)} is now in" in done.stdout and "in 'Picky', no" in done.stdout
    assert re.findall(r"warning\[bench-failed\]: '(\w+)'", done.stderr) == ["broken"]


@pytest.mark.parametrize(("old", "new"), [("{", "{ // why\n"), ('"device"', '"why": "http://x", "device"')])
def test_tuning_loses_nothing_that_was_added_to_the_lock_file(package, tmp_path, old, new):
    write_lock(tmp_path, sm_90=WINNER)
    lock = tmp_path / "tsuba.tuning.json"
    lock.write_text(text := lock.read_text().replace(old, new, 1))
    assert "would be lost" in tsuba("tune", package, *CPU, status=1).stderr and lock.read_text() == text


@needs_node
def test_a_killed_run_leaves_no_process(package):
    (package / "src/a.bench.ts").write_text('console.log("spinning"); for (;;);')
    with subprocess.Popen(command("bench", package, *CPU), stderr=subprocess.PIPE, text=True) as process:
        assert "spinning\n" in process.stderr
        process.kill()
        process.communicate(timeout=20)  # The pipe ends only when Node has.


@needs_node
def test_tuning_resumes_drops_and_records(package, tmp_path, monkeypatch, capsys):
    tried, try_one = [], tuning.Tuner._run

    def counted(self, name, value, trial):
        tried.append(json.loads(value))
        return try_one(self, name, value, trial)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tuning.Tuner, "_run", counted)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tuning.Tuner, "_record", interrupt)
        measuring.tune(str(package), "cpu", None, False)
    assert measuring.tune(str(package), "cpu", None, False) == 0
    assert tried.count(WINNER) == 1
    printed, logged = capsys.readouterr()
    assert "twice: interrupted" in printed and "Timing twice [4/4]" in logged
    assert "does not compile: error[launch-config]" in printed and "gives another result" in printed

    entries = json.loads((tmp_path / "tsuba.tuning.json").read_text())["choices"]["twice"]
    assert {target: entry["value"] for target, entry in entries.items()} == {"cpu": WINNER}
    assert measuring.tune(str(package), "cpu", None, False) == 0
    assert "is up to date" in capsys.readouterr().out
    assert tsuba("run", package, *CPU).stdout == "host sees 32\n"

    main = package / "src/main.ts"
    main.write_text("// Only a comment.\n" + main.read_text())
    assert warnings(package) == []
    main.write_text(main.read_text().replace("x[i] * shape.gain", "x[i] * shape.gain + 1"))
    assert "for cpu: kernel `twice` has changed" in warnings(package)[0]


def test_the_manuals_example_fits_a_new_workspace(tmp_path):
    tsuba("init", tmp_path)
    for name, text in re.findall(r"```ts\n// (\S+)\n(.*?)```", (ROOT / "docs/tuning.md").read_text(), re.DOTALL):
        (tmp_path / name).write_text(text)
    assert tsuba("check", tmp_path).stdout.startswith("Checked 7 kernels")


def test_builds_follow_the_lock_file_by_target(package, tmp_path):
    (package / "src/twice.bench.ts").write_text("not TypeScript at all")
    write_lock(tmp_path, cpu=WINNER)
    assert blocks(package) == {"sm_80": 64, "sm_90": 64}
    write_lock(tmp_path, sm_90=WINNER)
    assert blocks(package) == {"sm_80": 64, "sm_90": 32}


def test_entries_that_do_not_fit_are_reported(package, tmp_path):
    write_lock(tmp_path, sm_90={"threads": 7})
    assert "no longer a candidate" in warnings(package)[0]
    (tmp_path / "tsuba.tuning.json").write_text("<<<<<<< HEAD\n")
    before = contents(tmp_path / "packages")
    for name in ("build", "doctor"):
        said = tsuba(name, package, status=1).stderr
        assert said.count("tsuba.tuning.json:1:1: error[config]: tsuba.tuning.json has a merge conflict") == 1
    assert contents(tmp_path / "packages") == before
    (tmp_path / "tsuba.tuning.json").unlink()
    (tmp_path / "tsuba.tuning.json").symlink_to("gone.json")
    assert "a link to nothing" in tsuba("check", package, status=1).stderr


@pytest.mark.parametrize("block", ['tuned("a", [])', 'tuned("a", [() => 1])', 'tuned("a", [1]) + tuned("a", [2])'])
def test_wrong_choices_are_refused(block):
    source = (
        f'import {{ kernel, tuned }} from "@tsuba/gpu/lang.js";\nkernel({{ name: "k", block: {block} }}, () => {{}});'
    )
    with pytest.raises(library.TsubaError) as caught:
        library.compile(source, device="cpu")
    assert caught.value.code == "tuning"


@needs_node
@pytest.mark.gpu
def test_on_a_gpu(tmp_path):
    major, minor = library.device("cuda").capability
    sm = f"{major}{minor}{'a' * (major == 9)}"
    copy = """\
bench("copy", () => {
  const x = toGpu(new Float32Array(2 ** 26)), y = toGpu(new Float32Array(2 ** 26));
  return { run: () => memcpyDtoD(y, x), bytes: 2 ** 29, flops: 1, ceiling: "tensor16" };
});
"""
    install(tmp_path, "koffi", "esbuild")
    files = {"src/twice.bench.ts": BENCH.replace("{ toGpu }", "{ memcpyDtoD, toGpu }") + copy}
    package = write_workspace(tmp_path, KERNEL, files, sm=sm)
    tsuba("tune", package)
    assert blocks(package) == {f"sm_{sm}": 32}
    twice, copied = json.loads(tsuba("bench", package, "--format", "json").stdout)["benchmarks"]
    print(twice, copied)
    assert copied["bytes"]["ceiling"] > 0 and twice["flops"]["ceiling"] > 0
    assert major < 8 or copied["flops"]["ceiling"] > 0


@pytest.mark.parametrize(("recorded", "built"), [("90", "90a"), ("90a", "90"), ("100", "100a")])
def test_an_entry_serves_its_targets_twin(tmp_path, recorded, built):
    def entry(threads):
        return {"value": threads, "device": "a card", "candidates": digest, "kernels": {"app/twice": "2:older"}}

    def record(entries):
        (tmp_path / "tsuba.tuning.json").write_text(json.dumps({"schema": 1, "choices": {"threads": entries}}))

    source = """import { tuned } from "@tsuba/gpu/lang.js";
    export const twice = kernel({ name: "twice", block: tuned("threads", [32, 64, 96]) }, () => {});"""
    package, digest = write_workspace(tmp_path, source, sm=built), sha256(b"(['32', '64', '96'],)").hexdigest()[:16]
    record({f"sm_{recorded}": entry(64)})
    assert blocks(package) == {f"sm_{built}": 64}
    assert f"out of date for sm_{built}: kernel `twice` has changed" in tsuba("check", package).stderr
    record({f"sm_{recorded}": entry(64), f"sm_{built}": entry(96)})
    assert blocks(package) == {f"sm_{built}": 96}


def test_a_released_digest_does_not_make_its_entry_stale(tmp_path):
    source = """import { tuned } from "@tsuba/gpu/lang.js";
    export const twice = kernel({ name: "twice", block: tuned("threads", [32, 64]) }, () => {});"""
    package, digest = write_workspace(tmp_path, source), sha256(b"(['32', '64'],)").hexdigest()[:16]
    entry = {"value": 64, "device": "a card", "candidates": digest, "kernels": {"app/twice": "0123456789abcdef"}}
    (tmp_path / "tsuba.tuning.json").write_text(json.dumps({"schema": 1, "choices": {"threads": {"sm_80": entry}}}))
    assert tsuba("check", package).stderr == "" and blocks(package) == {"sm_80": 64}
