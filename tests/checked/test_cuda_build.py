"""Checked CUDA kernels compile with no GPU, and never trap, which would end the context."""

from tests.checked.test_faults import ANYWHERE, PARAMS
from tests.checked.test_synchronisation import SOURCES
from tests.sources import source_of
from tsuba.build.model import Request
from tsuba.build.passes import compile_units
from tsuba.build.unit import Unit
from tsuba.diagnostics import Report
from tsuba.target import Target
from tsuba.toolchain.pin import Pin


def test_guards_compile(no_race_prover):
    texts = [source_of(PARAMS, case.body, case.block, case.top) for case in ANYWHERE.values()]
    units = [Unit.of_text(text, "source") for text in [*texts, SOURCES[0].read_text("utf-8")]]
    report = Report()
    outputs = compile_units(units, Request("cuda", (Target("cuda", 80),), Pin(), "cuda", checked=True), report)
    assert not report.failed, list(report)
    for output in outputs:
        for kernel in output.manifest["kernels"]:
            (variant,) = kernel["variants"]
            ptx = output.files[variant["binary"].replace(".cubin", ".ptx")].decode()
            assert variant["checks"]["sites"] and "tsubaChecks" in ptx and "exit;" in ptx and "trap;" not in ptx
