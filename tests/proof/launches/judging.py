"""Launches random kernels, and compares each launch with the evaluator's prediction.

A launch is made in several ways, and each must fail exactly when the evaluator finds a fault:

| Way | Is |
|---|---|
| `default` | As users get it |
| `general` | The general form, unless the launch is refused, where the default launch did not run that |
| `checked` | A checked run |
| `again` | Through the launcher that Python generates for later calls |
"""

import re
import traceback
from collections import Counter
from typing import NamedTuple

import tsuba
from tests.proof.launches import building
from tests.proof.launches.arena import Arena
from tests.proof.launches.edges import Edges
from tests.proof.launches.predictions import predictions
from tests.proof.launches.random_kernels import generate
from tests.proof.launches.translation import translate
from tsuba.diagnostics import Diagnostic
from tsuba.runtime.python.plan import Plan
from tsuba.toolchain import cxx, nvrtc

_MAY_BE_REFUSED = (
    "ambiguous-conversion",
    "literal-range",
    "unsigned-compare",
    "out-of-bounds",
    "misaligned",
    "division-by-zero",
)
"""The errors that the language allows, and that the generators cannot always avoid."""


class Setup(NamedTuple):
    device: str = "cpu"
    family: str = "indexing"
    sm: int = 90
    scalar_sets: int = 4
    checked: bool = True
    optimised: bool = False
    compile_only: bool = False


class Outcome(NamedTuple):
    kind: str
    """`agrees`, `accepted` (with no launch), a kind of disagreement, or a diagnostic's code."""
    detail: str = ""
    is_fault: bool = False
    counts: dict = {}  # noqa: RUF012
    """How its launches ended."""

    @property
    def signature(self):
        """What stays the same while a kernel shrinks."""
        return self.kind, re.sub(r"`.*?`|0x\w+|-?\d+", "", self.detail.partition("\n")[0])[:60]


class Ending(NamedTuple):
    form: str
    """`fast`, `general`, or `refused` by the host."""
    error: tsuba.TsubaError | None


def _launch(kernel, arena, prediction, device, is_public=False):
    form, prepare = "fast" if is_public else "refused", Plan.prepare

    def watched(*arguments):
        nonlocal form
        prepared = prepare(*arguments)
        form = "general" if prepared.is_general else "fast"
        return prepared

    arena.reset()
    Plan.prepare = watched
    try:
        launch = kernel.launch if is_public else kernel._launch
        launch(*arena.arguments, grid=prediction.grid, block=prediction.block, stream=None)
        device.synchronize()
    except tsuba.TsubaError as error:
        return Ending(form, error)
    finally:
        Plan.prepare = prepare
    return Ending(form, None)


def _disagreement(ending, arena, prediction, idle_lines):
    """Its kind and its description, or None."""
    error, faults = ending.error, prediction.faults
    if written := arena.changed_outside():
        return "stray write", f"memory beside `{written[0]}` was written"
    if ending.form == "refused" and (written := arena.changed()):
        return "wrote before refusal", f"`{written[0]}` was written"
    if error is None:
        if missed := [(code, line) for code, line in faults if line not in idle_lines]:
            return "missed", f"{min(missed)[0]} at line {min(missed)[1]} was not reported"
        return next((("differs", text) for text in arena.differences(prediction.raced)), None)
    if error.code in prediction.tolerated or (error.code == "race" and prediction.raced):
        return None
    if not faults:
        return "false report", f"{error.code}\n{error}"
    if not {(error.code, error.line), (error.code, None)} & faults:
        return "other report", f"{error.code} at line {error.line}\nThe evaluator has {sorted(faults)}.\n{error}"
    return None


def _summary(ending):
    if ending.error is None:
        return f"{ending.form} form"
    return "refused at launch" if ending.form == "refused" else f"stopped by a guard of the {ending.form} form"


def _judge(kernel, ways, setup):
    translated, device, counts, needless = translate(kernel.text), tsuba.device(setup.device), Counter(), ""
    push = Edges(ways["default"].variant).pushed
    for prediction in predictions(kernel, translated, setup.scalar_sets, setup.device == "cpu", push):
        arena, default = Arena(prediction, translated.parameters, setup.device), None
        for way, launchable in ways.items():
            if (way == "general" and default.form == "general") or (way == "checked" and arena.is_huge):
                continue
            ending = _launch(launchable, arena, prediction, device, is_public=way == "again")
            default = default or ending
            if found := _disagreement(ending, arena, prediction, translated.idle_lines):
                where = f"The {way} launch ({ending.form}) had {prediction.describe()}."
                return Outcome(found[0], f"{way}: {found[1]}\n{where}", is_fault=True)
            if way == "checked" and getattr(ending.error, "code", "") != "race":
                counts["checked runs"] += 1
                if (ending.error is None) != (default.error is None) and not prediction.tolerated:
                    detail = f"{ending.error or default.error}\nThe launches had {prediction.describe()}."
                    return Outcome(
                        "unlike checked",
                        f"only the {'checked' if ending.error else 'default'} one fails\n{detail}",
                        True,
                    )
        counts["broke `expects`" if ("expects", None) in prediction.faults else _summary(default)] += 1
        counts["with a huge array"] += arena.is_huge
        if default == ("general", None) and not arena.is_huge:
            needless = prediction.describe()
    return Outcome("agrees" if counts else "accepted", needless, counts=dict(counts))


def _refusal(error):
    span = error.position and error.position.span
    text = span.source.text[span.start : span.end][:200] if span else ""
    return Outcome(error.code, f"{error.message}\nat {text}", error.code not in _MAY_BE_REFUSED)


def _ways(variants, files, setup):
    default = variants[0]
    ways = {"default": building.launchable(default, files[0], setup)}
    if "general" in default:
        forced = default | {"general": default["general"] | {"unless": [{"holds": 0}]}}
        ways["general"] = building.launchable(forced, files[0], setup)
    if setup.checked:
        ways["checked"] = building.launchable(variants[1], files[1], setup)
    for launchable in ways.values():
        launchable._specialize = lambda *_, **__: None
    if setup.optimised and setup.device == "cpu":
        ways["again"] = building.launchable(default, files[0], setup)
    return ways


def outcomes_of(kernels, setup):
    checked = [building.check(kernel.text, setup) for kernel in kernels]
    outcomes = {at: _refusal(found) for at, found in enumerate(checked) if isinstance(found, Diagnostic)}
    accepted = {at: found for at, found in enumerate(checked) if at not in outcomes}
    try:
        builds = [building.build(accepted.values(), setup, flag) for flag in (False, True)[: 1 + setup.checked]]
    except (cxx.Refused, nvrtc.Refused) as refusal:
        if not (half := len(kernels) // 2):
            return [Outcome("internal", refusal.reason, is_fault=True)]
        return outcomes_of(kernels[:half], setup) + outcomes_of(kernels[half:], setup)
    for at, *variants in zip(accepted, *(variants for variants, _ in builds), strict=True):
        if errors := [variant for variant in variants if isinstance(variant, Diagnostic)]:
            outcomes[at] = _refusal(errors[0])
        elif setup.compile_only:
            outcomes[at] = Outcome("accepted")
        else:
            try:
                outcomes[at] = _judge(kernels[at], _ways(variants, [files for _, files in builds], setup), setup)
            except Exception as error:  # One kernel must not end a long run.
                outcomes[at] = Outcome("exception", f"{error!r}\n{traceback.format_exc()}", is_fault=True)
    return [outcomes[at] for at in range(len(kernels))]


def run(seeds, setup):
    """The outcome of each seed's kernel."""
    if setup.device == "cpu":
        tsuba.device("cpu").configure(threads=1)
    try:
        return dict(zip(seeds, outcomes_of([generate(seed, setup.family) for seed in seeds], setup), strict=True))
    finally:
        tsuba.device("cpu").configure()


def describe(kernel, outcome):
    heading = f"seed {kernel.seed} ({kernel.kind}): {outcome.kind}: {outcome.detail}"
    return kernel.text + "".join(f"\n// {line}" for line in heading.splitlines()) + "\n"
