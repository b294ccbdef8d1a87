import json
import re
from pathlib import Path

import pytest

from tests.workspaces import tsuba

_, *SECTIONS = re.split(r"^== (.*)\n", Path(__file__).with_name("cases.txt").read_text("utf-8"), flags=re.MULTILINE)
CASES = dict(zip(SECTIONS[::2], SECTIONS[1::2], strict=True))


@pytest.mark.parametrize("name", CASES)
def test_marked_lines(check, name):
    for found in check(CASES[name], ownership="linear" if name.startswith("linear") else "affine"):
        assert found.help
        assert found.notes or found.code in ("type-mismatch", "launch-config")


def test_an_affine_package_has_no_leaks(check):
    check(CASES["linear leaks"].replace("// error: leak", ""))


def test_a_note_is_at_the_free(check):
    (found,) = check("const x = toGpu(data);\nif (more())\ndeviceFree(x);\nx.fill(0); // error: use-after-free")
    assert found.message == "`x` is used after it is freed on some path"
    assert [(note.message, note.span.text) for note in found.notes] == [("freed here", "deviceFree(x)")]


def test_a_leak_says_where_it_is_lost(check):
    source = "function f() {\nconst x = toGpu(data); // error: leak\nif (more()) return;\ndeviceFree(x);\n}"
    (found,) = check(source, ownership="linear")
    assert [note.span.text for note in found.notes] == ["return;"]


def test_a_mismatch_gives_the_transfer(check):
    (found,) = check("const a = toGpu(data), b = toGpu(data, 1);\ncopy.launch(one, a, b); // error: device-mismatch")
    assert "`b.toGpu(0)`" in found.help
    assert [fix.text for fix in found.fixes] == ["b.toGpu(0)"]
    assert [note.span.text for note in found.notes] == ["toGpu(data, 1)", "toGpu(data)"]


def test_places_cross_modules(check):
    other = 'import { toGpu } from "@tsuba/gpu/host.js"; export const far = toGpu(new Float32Array(1), 1);'
    main = 'import * as other from "./other.js";\ncopy.launch(one, toGpu(data), other.far); // error: device-mismatch'
    check(main, {"other.ts": other})


def test_many_conditions_are_all_followed(check):
    parts = (f"const x{n} = toGpu(data); if (c[{n}]) deviceFree(x{n}); if (!c[{n}]) x{n}.fill(0);" for n in range(150))
    check(f"function f(c: boolean[]) {{ {''.join(parts)}\nx149.fill(0); // error: use-after-free\n}}")


def test_deep_nesting_does_not_multiply_the_work(check):
    loops = "while (more()) { try { " * 60 + "x.fill(0); // error: use-after-free\n" + "} finally { work(); } }" * 60
    finalizers = "try { work(); } finally { " * 60 + "deviceFree(x);" + "}" * 60
    check(f"function f(x: any) {{ deviceFree(x); {loops} }}\nfunction g(x: any) {{ {finalizers} }}")


def test_a_failed_import_of_a_type_is_reported_once(write):
    package = write('import type { Body } from "./absent.js"; deviceMalloc<Body>(1);')
    found = json.loads(tsuba("check", package, "--format", "json", status=1).stdout)
    assert [each["code"] for each in found] == ["import"]
