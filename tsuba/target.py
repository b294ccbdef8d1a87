"""What a kernel is compiled for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Backend = Literal["cuda", "cpu", "webgpu"]

MAX_GRID, MAX_BLOCK, MAX_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024
"""The most that any device launches: blocks and threads in x, y and z, and threads in a whole block."""

STATIC_SHARED_BYTES = 48 * 1024
"""What a CUDA block may use without asking for more at launch."""

STAND_IN_SM = 90
"""The generation that the CPU device imitates when no targets are listed."""

_SHARED_KIB = {
    75: 64, 80: 163, 86: 99, 87: 163, 88: 99, 89: 99, 90: 227, 100: 227, 103: 227, 110: 227, 120: 99, 121: 99,
}  # fmt: skip
KNOWN_SMS = tuple(_SHARED_KIB)

_ORIN = 87
"""Jetson Orin runs only code that was compiled for it, and no other card runs that code."""
_HOPPER = 90
"""The only card of its generation. Its own instructions therefore cost no portability, and `90` includes them."""


@dataclass(frozen=True, order=True)
class Target:
    """A back end, and the GPU generation that it compiles for or, on the CPU, imitates. WebGPU has `sm` 0."""

    backend: Backend
    sm: int
    specific: bool = False
    """Written with an `a`, as in `sm_100a`: it has the instructions of this card alone, and runs on no other."""

    @classmethod
    def named(cls, arch: str) -> Target:
        """The CUDA target whose `arch` this is."""
        return cls("cuda", int(arch.removeprefix("sm_").removesuffix("a")), arch.endswith("a"))

    @property
    def arch(self) -> str:
        """Its name in folders, manifests, the lock file and messages."""
        return f"sm_{self.sm}{'a' if self.specific else ''}" if self.sm else self.backend

    @property
    def instruction_set(self) -> str:
        """What NVRTC is asked to compile for."""
        return f"sm_{self.sm}{'a' if self.has(self.sm, specific=True) else ''}"

    def has(self, sm: int, *, specific: bool = False) -> bool:
        """Whether it has the instructions of a generation, such as `sm_90`, or with `specific` those of `sm_90a`."""
        if specific:
            return self.sm == sm and (self.specific or sm == _HOPPER)
        return self.sm >= sm

    @property
    def cards(self) -> tuple[int, ...]:
        """The cards that run its machine code, each as 10 * major + minor: its own, and later ones of that major."""
        if self.sm == _ORIN or self.has(self.sm, specific=True):
            return (self.sm,)
        return tuple(card for card in range(self.sm, self.sm // 10 * 10 + 10) if card != _ORIN)

    def runs_on(self, card: int) -> bool:
        return card in self.cards

    @property
    def shared_bytes(self) -> int:
        """The most shared memory that one block can have."""
        return _SHARED_KIB.get(self.sm, 32) * 1024


def card_of(capability: tuple[int, int]) -> int:
    """The number by which `Target.cards` names a GPU with this compute capability."""
    return 10 * capability[0] + capability[1]


def best_target(targets: Iterable[Target], card: int) -> Target | None:
    """The newest of the targets that the card runs."""
    return max((target for target in targets if target.runs_on(card)), default=None)


EVERY_CARD = tuple(map(Target.named, ("sm_75", "sm_80", "sm_87", "sm_90a", "sm_100", "sm_110", "sm_120")))
"""The fewest targets that cover all of `KNOWN_SMS`."""

_FIRST_NVRTC = {100: (12, 8), 110: (13, 0), 120: (12, 8)}


def every_card_for(nvrtc: str | None) -> tuple[Target, ...]:
    """Those of `EVERY_CARD` that an NVRTC knows. A pin such as `12` is taken for its last release."""
    release = (*map(int, (nvrtc or "13").split(".")), 99)[:2]
    return tuple(target for target in EVERY_CARD if release >= _FIRST_NVRTC.get(target.sm, (0, 0)))
