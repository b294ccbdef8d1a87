from tests.sources import IMPORTS
from tsuba.check import check_package
from tsuba.diagnostics import Report
from tsuba.resolve import Program
from tsuba.target import Target

PARAMS = "out: global_ptr<f32>, points: global_ptr<Point>, n: u32, x: f32"


def kernel_of(body, spec=""):
    """The IR of a kernel that has `PARAMS`."""
    text = f"""{IMPORTS}interface Point {{ x: f32; y: f32 }}
        kernel({{ name: "k", block: 32, {spec} }}, ({PARAMS}): void => {{ {body} }});"""
    return checked_kernel(text)


def checked_kernel(text, target=None):
    report, target = Report(), target or Target("cuda", 80)
    program = Program(None, report)
    package = check_package(program, [program.load_text(text, "main.ts")], [target], report)
    assert not report.failed, [found.message for found in report]
    (kernel,) = package.kernels[0].variants.values()
    return kernel
