"""How much input Tsuba takes. Each limit is far above real use, and going past one is the error `limit`."""

from __future__ import annotations

import gc
import sys
from _thread import allocate_lock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_F = TypeVar("_F", bound=Callable[..., object])

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_SOURCE_CHARACTERS = 8_000_000
MAX_NESTING = 1_000
"""Brackets, blocks, functions, prefix operators and types inside one another."""
MAX_TYPE_ARGUMENT_NESTING = 100
MAX_CHAIN = 50_000
"""Links in one flat chain: `a + b + ...`, `a.b().c ...` or `else if`. Each is a level of the syntax tree."""
MAX_NUMBER_CHARACTERS = 3_000
MAX_EVALUATION_STEPS = 1_500_000
"""Expressions and statements that the compiler evaluates for one kernel or one constant."""
MAX_KERNEL_STATEMENTS = 100_000
"""Statements of one kernel, once calls are inlined and loops unrolled."""
MAX_UNROLL = 65_536
"""Rounds of one `unroll`."""
MAX_CUDA_PLACES = 8_192
"""Different addresses in global and shared memory that one kernel's text reaches."""
MAX_CUDA_BRANCHES = 8_192
"""NVRTC's time grows with the square of this and of the one above. It takes half a minute or more at each."""
MAX_ARRAY_LENGTH = 262_144
"""Elements of an array, or characters of a string, that is made at compile time."""
MAX_CALL_DEPTH = 2_000
MAX_INLINED_RECURSION = 200
"""Calls of one function inside each other, where a compile-time condition is to end them."""
MAX_UNROLLED_SEARCH = 128
"""Run-time tests of one `some`, `every` or `indexOf`."""
MAX_ALTERNATIVES = 128
"""Strings or kinds of record that one run-time value may be."""
MAX_ASSERTION_VALUES = 5
"""Run-time values in one message. The record of a fault has room for no more."""
MAX_VIEW_RANK = 16
MAX_LOCAL_BYTES = 512 * 1024
MAX_ARGUMENT_BYTES = 4_096

_PYTHON_FRAMES = 1_000_000
_OBJECTS_PER_COLLECTION = 200_000
_ROOMY_FRAME_WORDS = 1 << 16
_lock = allocate_lock()
_users = 0
_usual_frames = 0
_usual_pace = gc.get_threshold()


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Lets Python recurse as deep as the limits allow. It nests, and the last thread to leave restores the setting.

    It also collects garbage rarely, as the compiler makes many objects and drops few that need the collector.

    Only plain calls from Python to Python are free of the C stack: do not recurse through `map`, a generator or `*args`
    along a chain.
    """
    global _users, _usual_frames, _usual_pace
    with _lock:
        if _users == 0:
            _usual_frames, _usual_pace = sys.getrecursionlimit(), gc.get_threshold()
            gc.set_threshold(_usual_pace[0] and max(_usual_pace[0], _OBJECTS_PER_COLLECTION), *_usual_pace[1:])
            sys.setrecursionlimit(max(_usual_frames, _PYTHON_FRAMES))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                sys.setrecursionlimit(_usual_frames)
                gc.set_threshold(*_usual_pace)


def roomy(function: _F) -> _F:
    """Speeds up a function below which there is much recursion.

    CPython keeps frames in blocks of 16 KiB, and maps and unmaps one each time that the depth crosses a block's end.
    That can be a tenth of a compile. A huge frame gets a block of twice its size, whose rest holds the frames below it.
    """
    function.__code__ = function.__code__.replace(co_stacksize=function.__code__.co_stacksize + _ROOMY_FRAME_WORDS)
    return function
