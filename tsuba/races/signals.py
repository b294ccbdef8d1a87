"""Tells where flags, fences and barriers that split a block might order two accesses, which a formula cannot follow."""

from __future__ import annotations

from functools import cached_property

from tsuba.ir import nodes as ir
from tsuba.races.accesses import GROUP_BARRIERS, Access, is_far_signal, is_signal
from tsuba.races.replay.translation import orders
from tsuba.races.subject import Subject


class Signals:
    def __init__(self, subject: Subject, groups: dict[ir.Effect, int]) -> None:
        """`groups` are the barriers of warps that are followed."""
        self._subject, effects = subject, subject.effects
        if not any("order" in effect.options or effect.op == "declared" for effect in effects):
            effects = [effect for effect in effects if not effect.op.startswith("threadfence")]  # They need a flag.
        signals = [effect for effect in effects if is_signal(effect)]
        named = [effect for effect in effects if effect.op in GROUP_BARRIERS]
        near = [*signals, *(effect for effect in named if signals or effect not in groups)]
        far = [effect for effect in effects if is_far_signal(effect)]
        self._acquires = {True: near, False: [*far, *near] if far or subject.kernel.cluster else []}
        releases = [effect for effect in effects if orders(effect)]
        has_roles = any(effect.op.startswith(("mbarrier", "namedBarrier")) for effect in effects)
        far += [effect for effect in effects if effect.options.get("order") == "release"]
        self._releases = {True: releases, False: releases if has_roles else far}

    @cached_property
    def are_fixed(self) -> bool:
        """Whether the arguments have no say in which signals a thread gets to."""
        subject = self._subject
        paths = (subject.analysis.path(effect) for effect in subject.effects if orders(effect))
        tests = (step.condition for path in paths for step in path.steps() if step.role == "branch")
        facts = (atom.detail for atom in subject.sources(*tests) if atom.kind == "fact")
        return all(isinstance(fact, tuple) and fact[0] in ("grid", "block") for fact in facts)

    def may_precede(self, access: Access, in_one_block: bool = True) -> bool:
        return self._subject.may_follow(access.stmt, self._acquires[in_one_block])

    def may_order(self, one: Access, other: Access, in_one_block: bool) -> bool:
        """That takes a release after the one, and an acquire before the other."""
        return any(
            self.may_precede(later, in_one_block)
            and any(self._subject.may_follow(release, [earlier.stmt]) for release in self._releases[in_one_block])
            for earlier, later in ((one, other), (other, one))
        )
