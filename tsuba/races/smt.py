"""Writes conditions as a question for Z3, in the language SMT-LIB."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tsuba.ranges.algebra import cases_of
from tsuba.ranges.polynomials import ONE, Atom, Monomial, Poly

_CONDITIONS = ("ge", "eq", "all")
_BITWISE = ("and", "or", "xor")
_DIVISIONS = ("floor", "mod", "div", "rem")
_WIDEST_PRODUCT, _WIDEST, _FEW_DIVISIONS = 26, 100, 6
"""Bits settle masks and small products quickly, and large products never."""


class Question(NamedTuple):
    text: str
    """The same for conditions that differ only in which unknowns they have."""
    unknowns: dict[str, Atom]
    is_in_bits: bool
    is_linear: bool = False


def is_leaf(atom: Atom) -> bool:
    return not atom.operands or atom.kind in ("index", "lane")


def atoms_under(values: Iterable[Poly]) -> list[Atom]:
    """Operands first."""
    seen: set[Atom] = set()
    pending = [atom for value in values for atom in value.atoms]
    while pending:
        if (atom := pending.pop()) not in seen:
            seen.add(atom)
            pending += () if is_leaf(atom) else [part for operand in atom.operands for part in operand.atoms]
    return sorted(seen)


def about(claims: Iterable[Poly], conditions: Iterable[Poly]) -> list[Poly]:
    """Those that are about some of the claims' unknowns, and about no others but facts of the launch."""
    related, found = {atom for atom in atoms_under(claims) if is_leaf(atom)}, []
    for condition in conditions:
        unknowns = [atom for atom in atoms_under([condition]) if is_leaf(atom)]
        if not related.isdisjoint(unknowns) and all(atom.is_launch or atom in related for atom in unknowns):
            found.append(condition)
    return found


def bits_of(value: Poly) -> float:
    size = max(map(abs, value.range))
    return math.inf if math.isinf(size) else int(size).bit_length()


def has_masks(conditions: Sequence[Poly]) -> bool:
    return any(atom.kind in _BITWISE for atom in atoms_under(conditions))


def has_large_products(conditions: Sequence[Poly]) -> bool:
    return any(bits_of(product) > _WIDEST_PRODUCT for product in _products(atoms_under(conditions)))


def _products(atoms: list[Atom]) -> list[Poly]:
    """With the dividends of divisions by unknowns."""
    values = (part for atom in atoms if not is_leaf(atom) for part in atom.operands)
    products = [Poly({monomial: 1}) for value in values for monomial in value.terms if len(monomial) > 1]
    return products + [atom.operands[0] for atom in atoms if atom.kind in _DIVISIONS and atom.operands[1].terms]


def question(conditions: Sequence[Poly]) -> Question:
    """Can they all hold?"""
    atoms = atoms_under(conditions)
    values = [*(atom.poly for atom in atoms), *(part for atom in atoms if not is_leaf(atom) for part in atom.operands)]
    width = max(map(bits_of, values), default=0) + 2
    products = _products(atoms)
    divisions = sum(atom.kind in _DIVISIONS for atom in atoms)
    are_small = width <= _WIDEST_PRODUCT
    is_in_bits = (are_small and (bool(products) or divisions > _FEW_DIVISIONS)) or (
        has_masks(conditions) and width <= _WIDEST and all(bits_of(product) <= _WIDEST_PRODUCT for product in products)
    )
    writer = _Bits(atoms, int(width)) if is_in_bits else Integers(atoms)
    for atom in atoms:
        writer.define(atom)
    writer.claims += map(writer.condition, conditions)
    unknowns = {writer.names[atom]: atom for atom in atoms if is_leaf(atom)}
    return Question(writer.text(), unknowns, is_in_bits)


class Integers:
    plus, times, at_least = "+", "*", ">="

    def __init__(self, atoms: list[Atom]) -> None:
        self.names = {atom: f"a{number}" for number, atom in enumerate(atoms)}
        self.declarations: list[str] = []
        self._definitions: list[str] = []
        self.claims: list[str] = []
        self._quotients: dict[tuple[Poly, ...], str] = {}

    def text(self) -> str:
        """Z3 would keep a `define-fun` for later questions, so definitions are `let`s."""
        lets = [f"(let (({definition}))" for definition in self._definitions]
        return "\n".join([*self.declarations, "(assert", *lets, "(and", *self.claims, ")" * (len(lets) + 2)])

    def number(self, value: int) -> str:
        return str(value) if value >= 0 else f"(- {-value})"

    def value(self, value: Poly) -> str:
        terms = []
        for monomial, factor in sorted(value.items()):
            parts = [*[self.number(factor)] * (factor != 1 or not monomial), *self.product(monomial)]
            terms.append(f"({self.times} {' '.join(parts)})" if len(parts) > 1 else parts[0])
        return f"({self.plus} {' '.join(terms)})" if len(terms) > 1 else terms[0] if terms else self.number(0)

    def product(self, monomial: Monomial) -> list[str]:
        return list(map(self._operand, monomial))

    def _operand(self, atom: Atom) -> str:
        name = self.names[atom]
        return f"(ite {name} {self.number(1)} {self.number(0)})" if atom.kind in _CONDITIONS else name

    def condition(self, holds: Poly) -> str:
        if (atom := holds.atom) and atom.kind in _CONDITIONS:
            return self.names[atom]
        if (atom := (ONE - holds).atom) and atom.kind in _CONDITIONS:
            return f"(not {self.names[atom]})"
        return f"(distinct {self.value(holds)} {self.number(0)})"

    def define(self, atom: Atom) -> None:
        name, text = self.names[atom], None if is_leaf(atom) else self._step(atom)
        if text is not None:
            self._definitions.append(f"{name} {text}")
            return
        self._declare(atom)
        if math.isfinite(atom.low):
            self.claims.append(f"({self.at_least} {name} {self.number(int(atom.low))})")
        if math.isfinite(atom.high):
            self.claims.append(f"({self.at_least} {self.number(int(atom.high))} {name})")

    def _declare(self, atom: Atom) -> None:
        self.declarations.append(f"(declare-const {self.names[atom]} Int)")

    def _step(self, atom: Atom) -> str | None:
        """None if only its range is kept."""
        kind = atom.kind
        if kind == "all":
            return f"(and {' '.join(map(self.condition, atom.operands))})"
        if kind == "choice":
            text = self.value(atom.operands[-1])
            for holds, value in reversed(cases_of(atom)[:-1]):
                text = f"(ite {self.condition(holds)} {self.value(value)} {text})"
            return text
        first = atom.operands[0]
        a, b = self.value(first), self.value(atom.operands[-1])
        if kind in ("ge", "eq"):
            return f"({self.at_least if kind == 'ge' else '='} {a} {self.number(0)})"
        if kind in ("min", "max"):
            return f"(ite ({self.at_least} {a} {b}) {f'{b} {a}' if kind == 'min' else f'{a} {b}'})"
        if kind == "pow2":
            least, most = (int(end).bit_length() - 1 for end in (atom.low, atom.high))
            text = self.number(1 << least)
            for power in range(least + 1, most + 1):
                text = f"(ite ({self.at_least} {a} {self.number(power)}) {self.number(1 << power)} {text})"
            return text
        return a if kind in ("same", "end") else self.own_step(atom, a, b)

    def own_step(self, atom: Atom, a: str, b: str) -> str | None:
        if atom.kind == "wrap":
            least, most = (part.constant for part in atom.operands[1:])
            return f"(+ (mod (- {a} {self.number(least)}) {most - least + 1}) {self.number(least)})"
        if atom.kind not in _DIVISIONS:
            return None
        floor, mod = self.divided(atom, a, b)
        is_rounded_away = f"(and (distinct {mod} 0) (< {floor} 0))"
        return {
            "floor": floor,
            "mod": mod,
            "div": f"(ite {is_rounded_away} (+ {floor} 1) {floor})",
            "rem": f"(ite {is_rounded_away} (- {mod} {b}) {mod})",
        }[atom.kind]

    def divided(self, atom: Atom, a: str, b: str) -> tuple[str, str]:
        """The quotient that rounds down, and its remainder."""
        divisor = atom.operands[1]
        if not divisor.terms and divisor.constant > 0:
            return f"(div {a} {b})", f"(mod {a} {b})"
        is_new = atom.operands not in self._quotients
        floor = self._quotients.setdefault(atom.operands, f"{self.names[atom]}q")
        mod = f"{floor}r"
        if is_new:
            self.declarations += [f"(declare-const {name} Int)" for name in (floor, mod)]
            self.claims += [
                f"(ite (= {b} 0) (and (= {floor} {a}) (= {mod} 0)) (= {a} (+ (* {b} {floor}) {mod})))",
                f"(=> (> {b} 0) (and (<= 0 {mod}) (< {mod} {b})))",
                f"(=> (< {b} 0) (and (< {b} {mod}) (<= {mod} 0)))",
                f"(=> (and (>= {a} 0) (> {b} 0)) (<= 0 {floor} {a}))",
            ]
        return floor, mod


class _Bits(Integers):
    """Every value has one width, which holds them all with their signs."""

    plus, times, at_least = "bvadd", "bvmul", "bvsge"

    def __init__(self, atoms: list[Atom], width: int) -> None:
        super().__init__(atoms)
        self._width = width

    def number(self, value: int) -> str:
        return f"(_ bv{value % (1 << self._width)} {self._width})"

    def _declare(self, atom: Atom) -> None:
        name, own = self.names[atom], int(bits_of(atom.poly)) + (atom.low < 0) or 1
        extension = f"(_ {'sign' if atom.low < 0 else 'zero'}_extend {self._width - own})"
        self.declarations.append(f"(declare-const {name}_ (_ BitVec {own}))")
        self._definitions.append(f"{name} ({extension} {name}_)")

    def own_step(self, atom: Atom, a: str, b: str) -> str | None:
        kind = atom.kind
        if kind in _BITWISE:
            return f"(bv{kind} {a} {b})"
        if kind == "wrap":
            least, most = (part.constant for part in atom.operands[1:])
            return f"(bvadd (bvand (bvsub {a} {self.number(least)}) {self.number(most - least)}) {self.number(least)})"
        if kind not in _DIVISIONS:
            return None
        dividend, divisor = atom.operands
        by, is_quotient = divisor.constant, kind in ("floor", "div")
        if not divisor.terms and by > 0 and by & (by - 1) == 0 and (kind in ("floor", "mod") or dividend.low >= 0):
            step, operand = ("bvashr", by.bit_length() - 1) if is_quotient else ("bvand", by - 1)
            return f"({step} {a} {self.number(operand)})"
        b = f"(ite (= {b} {self.number(0)}) {self.number(1)} {b})"
        if dividend.low >= 0 and divisor.low >= 0:
            return f"({'bvudiv' if is_quotient else 'bvurem'} {a} {b})"
        mod = f"(bvsmod {a} {b})"
        steps = {"floor": f"(bvsdiv (bvsub {a} {mod}) {b})", "div": f"(bvsdiv {a} {b})", "rem": f"(bvsrem {a} {b})"}
        return steps.get(kind, mod)
