"""Under `tsuba run`, a call of a factory gets the kernel that was compiled for that call, or an error."""

from tests.modules.support import install, needs_node
from tests.workspaces import tsuba

FACTORIES = """
import type { f32, global_ptr } from "@tsuba/gpu/types.js";
import { kernel } from "@tsuba/gpu/lang.js";
export const store = (value: number, name = "same") => kernel({ name, block: 1 }, (x: global_ptr<f32>) => {
  x[0] = value;
});
export const negated = (value: number) => kernel({ name: "same", block: 1 }, (x: global_ptr<f32>) => {
  x[0] = -value;
});
export const own = (value: number) => store(value, `own${value}`);
"""
START = """
import * as all from "./factories.js";
import { negated, own, store } from "./factories.js";
const x = toGpu(data), key = process.argv[2], table = { store, negated };
function show(made) {
  try { made.launch(one, x); console.log(x.toHost()[0]); } catch (error) { console.log(error.code); }
}
Error.stackTraceLimit = 0;
Error.prepareStackTrace = () => "";
"""
REFUSED = "unknown-kernel"
CASES = {
    "show(store(1));": "1",
    "'😀😀😀😀😀😀😀😀'; deviceMalloc<f32>(1); show(table.store(1));": "1",
    "show(all\n  .own(\n2));": "2",
    "show([1, 2].map(own)[1]);": "2",
    "const apply = (f, n) => f(n); show(apply(own, 1));": "1",
    "const times = (a) => (b) => own(a * b); show(times(2)(1));": "2",
    "show(((n) => own(n))(2));": "2",
    "async function later(n) { await 0; return own(n); } show(await later(2));": "2",
    "function defer(n) { return new Promise((done) => setTimeout(() => done(own(n)))); } show(await defer(1));": "1",
    "class Holder { made = own(2); } show(new Holder().made);": "2",
    "show({ store: own(1), negated: own(2) }[key]);": "1",
    "show({ store: () => own(2), negated: () => own(1) }[key]());": "2",
    "show(table[key](5));": REFUSED,
    "show(table[process.argv[3]](1));": REFUSED,
    "show(all[key](5));": REFUSED,
    "show((key ? negated : store)(1));": REFUSED,
    'show((await import("./factories.js"))[key](5));': REFUSED,
    "const pick = (name) => table[name](1); pick('store'); show(pick(process.argv[3]));": REFUSED,
}


@needs_node
def test_a_call_gets_its_own_kernel_or_none(write, tmp_path):
    install(tmp_path, "koffi", "esbuild")
    package = write(
        START + "\n".join(CASES),
        {"factories.ts": FACTORIES, "kernels.ts": "export let bump, copy, anyBlock, family, headOf, twoHeads, heads;"},
    )
    printed = tsuba("run", package, "--device", "cpu", "--", "store", "negated").stdout.split()
    assert dict(zip(CASES, printed, strict=True)) == CASES
