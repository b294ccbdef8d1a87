"""The manual's benchmarks, and its lock file."""

import json

import numpy

import tsuba as library
from tests.docs.pages import block, blocks
from tests.docs.support import shell, template
from tests.modules.support import needs_node
from tests.workspaces import tsuba
from tsuba.run import timing

pytestmark = needs_node


def named(text):
    """A block whose first line says which file it is."""
    return {text.partition("\n")[0].removeprefix("// packages/hello/src/"): text}


def test_tuning(tmp_path):
    kernel, bench = blocks("tuning.md#measuring-and-tuning ts")
    assert "2 ** 24" in bench
    template(tmp_path, named(kernel) | named(bench.replace("2 ** 24", "2 ** 16")), backend="cpu", sm="90a")
    lock = tmp_path / "tsuba.tuning.json"
    lock.write_text(block("tuning.md#the-lock-file json"))
    (shown,) = json.loads(lock.read_text())["choices"]["twice"].values()

    # The page's digest of the kernel is made up, as the real one changes with the compiler.
    assert block("diagnostics.md#stale-tuning text") in tsuba("check", "--device", "cuda", cwd=tmp_path).stderr
    assert "committed" in shell(f"git() {{ echo committed; }}\n{block('diagnostics.md#stale-tuning sh')}", tmp_path)
    found = json.loads(lock.read_text())["choices"]["twice"]["cpu"]
    assert found["candidates"] == shown["candidates"]
    assert [list(each) for each in (found, found["value"], found["kernels"])] == [
        list(each) for each in (shown, shown["value"], shown["kernels"])
    ]


def test_choices_by_size_from_python(tmp_path, monkeypatch):
    template(tmp_path, named(block("tuning.md#choices-by-size ts")), backend="cpu")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(timing, "_EVICTED_BYTES", {"cpu": 2**14})
    monkeypatch.setattr(timing, "_MOST_SAMPLES", 5)
    names = {"tsuba": library, "numpy": numpy, "gpu": library.device("cpu")}
    exec(block("tuning.md#tuning-from-python python"), names)
    assert list(names["times"]["double"]) == ["64", "256", "1024"]
    assert (library.gather(names["hello"].double(names["arrays"][1])) == 2).all()


def test_benchmarks(tmp_path):
    package = template(tmp_path, backend="cpu")
    assert block("diagnostics.md#no-benchmarks text") in tsuba("bench", cwd=tmp_path, status=1).stderr

    ((name, text),) = named(block("diagnostics.md#no-benchmarks ts")).items()
    example, fix = blocks("diagnostics.md#bench-failed ts")
    text += "const n = 256, grid = 1, x = toGpu(new Float32Array(n));\n"
    (package / "src" / name).write_text(
        text + example.replace('"scale"', '"example"') + fix.replace('"scale"', '"fix"')
    )
    done = tsuba("bench", "--format", "json", cwd=tmp_path, status=1)
    timed = {each["name"]: "seconds" in each for each in json.loads(done.stdout)["benchmarks"]}
    assert timed == {"scale": True, "example": False, "fix": True} and "[bench-failed]" in done.stderr
