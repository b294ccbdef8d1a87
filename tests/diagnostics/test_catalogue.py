import ast
import re

import pytest

from tests.modules.support import ROOT
from tsuba.diagnostics.catalogue import pages, reference

RAISERS = re.compile(r"Diagnostic|\w*(Compile|Tsuba|NoAttribute|NoItem)Error|_?(error|warn|fail|refuse)")


def codes_in(path):
    """A code is the first argument of a call that reports, or the value of a parameter called `code`."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Call):
            name = getattr(node.func, "attr", getattr(node.func, "id", ""))
            given = [keyword.value for keyword in node.keywords if keyword.arg == "code"]
            takes_code = RAISERS.fullmatch(name) and len(node.args) > 1 and name != "refuse"
            for value in given + (node.args[:1] if takes_code else []):
                for option in (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,):
                    if isinstance(option, ast.Constant) and re.fullmatch("[a-z]+(-[a-z]+)*", str(option.value)):
                        yield option.value


def test_every_code_has_a_page():
    used = {code: path.name for path in (ROOT / "tsuba").rglob("*.py") for code in codes_in(path)}
    assert {"toolchain", "config", "no-device"} <= set(used)
    assert {code: file for code, file in used.items() if code not in pages()} == {}


@pytest.mark.parametrize("page", pages().values(), ids=pages())
def test_page_has_a_summary_an_example_and_a_fix(page):
    fenced = r"(?:(?!\n## ).)*```.+?```.*"
    assert re.fullmatch(rf"# {page.code}\n\n\S.*\n## Example\n{fenced}\n## Fix\n{fenced}", page.text, re.DOTALL)
    assert len(page.summary) <= 200


def test_reference_is_current():
    assert (ROOT / "docs/diagnostics.md").read_text("utf-8") == reference(), "run `make docs`"
