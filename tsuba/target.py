"""What a kernel is compiled for."""

from __future__ import annotations

from typing import Literal, NamedTuple

Backend = Literal["cuda", "cpu", "webgpu"]

MAX_GRID, MAX_BLOCK, MAX_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024
"""The most that any device launches: blocks and threads in x, y and z, and threads in a whole block."""

STATIC_SHARED_BYTES = 48 * 1024
"""What a CUDA block may use without asking for more at launch."""

STAND_IN_SM = 90
"""What a device that is no CUDA GPU stands in for, unless it is told."""

_SHARED_KIB = {
    75: 64, 80: 163, 86: 99, 87: 163, 88: 99, 89: 99, 90: 227, 100: 227, 103: 227, 110: 227, 120: 99, 121: 99,
}  # fmt: skip
KNOWN_SMS = tuple(_SHARED_KIB)


class Target(NamedTuple):
    """A back end, and the GPU generation that it compiles for or, on the CPU, stands in for. WebGPU has `sm` 0."""

    backend: Backend
    sm: int
    specific: bool = False
    """With the instructions of this generation alone, as in `sm_90a`."""

    @property
    def arch(self) -> str:
        return f"sm_{self.sm}{'a' if self.specific else ''}" if self.sm else self.backend

    def has(self, sm: int, *, specific: bool = False) -> bool:
        """Whether it has the instructions of `sm_90`, or those of `sm_90a`."""
        return self.specific and self.sm == sm if specific else self.sm >= sm

    def runs_on(self, card: int) -> bool:
        """Machine code runs on later cards of its own generation. That of an `a` target runs on its card alone."""
        return self.sm == card or (not self.specific and self.sm // 10 == card // 10 and self.sm < card)

    @property
    def shared_bytes(self) -> int:
        """The most shared memory that one block can have."""
        return _SHARED_KIB.get(self.sm, 32) * 1024
