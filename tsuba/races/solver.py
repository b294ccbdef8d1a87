"""Asks Z3, and keeps its answers. Its own count of steps limits it, so every machine gets the same ones."""

from __future__ import annotations

import ctypes
import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

from tsuba.races.smt import Question, question
from tsuba.ranges.polynomials import FALSE, TRUE, Atom, Poly
from tsuba.toolchain.cache import Cache, digest

Model = dict[Atom, int]
Answer = Model | Literal["impossible", "too hard"]

_STEPS_FOR_A_QUESTION, _STEPS_FOR_A_KERNEL = 600_000, 4_000_000
_STEPS_TO_START, _COST_OF_BITS = 4_000, 2
_LINEAR_STEPS_FOR_A_STEP = 4
"""Without products, Z3's steps are much quicker."""
_Kept = tuple[dict[str, int] | Literal["impossible", "too hard"], int]
"""An answer by the names of the unknowns, and the steps that it took."""


class Solver:
    """For one kernel. Its answers are stored together, under `name`."""

    def __init__(self, name: str) -> None:
        self._name, self._steps = name, _STEPS_FOR_A_KERNEL
        self._asked: dict[str, _Kept] = {}
        self._z3: _Z3 | None = None

    @property
    def is_spent(self) -> bool:
        return self._steps <= 0

    def spend(self, steps: int) -> None:
        """For work outside Z3 that takes about as long."""
        self._steps -= steps

    def hurry(self) -> None:
        """Little more is worth spending once a proof is out of reach."""
        self._steps = min(self._steps, _STEPS_FOR_A_QUESTION)

    @contextmanager
    def briefly(self, share: float = 1) -> Iterator[None]:
        """For a search that must leave steps for what follows."""
        kept = max(self._steps - int(_STEPS_FOR_A_QUESTION * share), 0)
        self._steps -= kept
        yield
        self._steps += kept

    def solve(self, conditions: Iterable[Poly], write: Callable[[list[Poly]], Question] = question) -> Answer:
        """Values for which they all hold."""
        parts = [condition for condition in dict.fromkeys(conditions) if condition != TRUE]
        if FALSE in parts or not parts:
            return "impossible" if parts else {}
        if self.is_spent:
            return "too hard"
        asked = write(parts)
        cost = _STEPS_TO_START + len(asked.text)
        if (key := digest(asked.text)) not in self._asked:
            self._asked[key] = self._stored.get(key) or self._run(asked)
            cost += self._asked[key][1] * (_COST_OF_BITS if asked.is_in_bits else 1) // _pace(asked)
        answer = self._asked[key][0]
        # A kernel whose proofs succeed is worth more time than one whose proofs do not.
        self._steps -= cost // 2 if answer == "impossible" else cost
        return answer if isinstance(answer, str) else {atom: answer[name] for name, atom in asked.unknowns.items()}

    def _run(self, asked: Question) -> _Kept:
        self._z3 = self._z3 or _Z3()
        return self._z3.run(asked)

    def rules_out(self, conditions: Iterable[Poly], write: Callable[[list[Poly]], Question] = question) -> bool:
        return self.solve(conditions, write) == "impossible"

    def save(self) -> None:
        if self._asked and not self._asked.keys() <= self._stored.keys():
            Cache().put(self._key, self._stored | self._asked)

    @cached_property
    def _stored(self) -> dict[str, _Kept]:
        return Cache().get(self._key) or {}

    @property
    def _key(self) -> str:
        return Cache.key("races", self._name)


def _pace(asked: Question) -> int:
    return _LINEAR_STEPS_FOR_A_STEP if asked.is_linear else 1


class _Z3:
    """Each kernel has its own, so that an answer does not depend on which kernels were checked before."""

    def __init__(self) -> None:
        # Mesa puts another Z3 into the process. Unless this one binds to its own symbols first, the process aborts.
        package = importlib.util.find_spec("z3")
        for library in Path(package.origin).parent.glob("lib/libz3.so.*") if package and package.origin else ():
            ctypes.CDLL(str(library), os.RTLD_DEEPBIND)
        import z3  # Most kernels need none of it, and it is slow to load.

        self._z3, self._context, self._steps = z3, z3.Context(), 0

    def run(self, asked: Question) -> _Kept:
        z3 = self._z3
        solver = z3.SolverFor("QF_BV", self._context) if asked.is_in_bits else z3.SimpleSolver(self._context)
        solver.set("rlimit", _STEPS_FOR_A_QUESTION * _pace(asked))
        solver.from_string(asked.text)
        outcome, before = solver.check(), self._steps
        self._steps = int(solver.statistics().get_key_value("rlimit count"))
        if outcome != z3.sat:
            return "impossible" if outcome == z3.unsat else "too hard", self._steps - before
        model = solver.model()
        given = {each.name().removesuffix("_"): model[each] for each in model.decls() if not each.arity()}
        values = {}
        for name, atom in asked.unknowns.items():
            if name not in given:
                values[name] = int(min(max(0, atom.low), atom.high))
            else:
                is_signed = asked.is_in_bits and atom.low < 0
                values[name] = given[name].as_signed_long() if is_signed else given[name].as_long()
        return values, self._steps - before
