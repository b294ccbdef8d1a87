"""Intrinsics that make kernels, steer compilation and help with debugging."""

from tsuba.intrinsics.record import GLOBAL, Intrinsic

COMPILE_TIME = [
    Intrinsic(
        "kernel",
        "kernel",
        "<const S extends KernelSpec, A extends unknown[]>(spec: S & NoInfer<Formulas<A>>, "
        "body: (...args: A) => void): Kernel<S, A>",
        "Makes a kernel whose every thread runs `body`. The spec is evaluated at compile time.",
    ),
    Intrinsic(
        "unroll",
        "unroll",
        "(end: number): number[]\n(start: number, end: number, step?: number): number[]",
        "The integers from `start` (or 0) up to `end`. In `for (const i of unroll(n))` the body is compiled once for "
        "each, and `i` is a compile-time integer.",
    ),
    Intrinsic(
        "targetSm",
        "target",
        "(): number",
        "The GPU generation being compiled for, such as 90: a constant, so a branch on it leaves the other side out.",
    ),
    Intrinsic(
        "tuned",
        "tuned",
        "<const T>(name: string, candidates: readonly T[]): T",
        "The candidate that `tsuba tune` recorded for this target, or else the first: a constant, in host code too.",
    ),
    Intrinsic(
        "multiprocessorCount",
        "multiprocessors",
        "(): u32",
        "In a spec's `grid` or `expects`, how many multiprocessors the device has. The CPU stands in for 8.",
    ),
    Intrinsic(
        "targetHas",
        "target-has",
        "(sm: number | string): boolean",
        'Whether the target has the instructions of a generation, such as 80, or those of `"90a"` alone: a constant.',
    ),
    Intrinsic("sizeOf", "size", "<T>(): number", "The size in bytes of a scalar, record or tuple type: a constant."),
    Intrinsic(
        "uniform",
        "uniform",
        "<T extends number | boolean>(value: T): T",
        "Vouches that every thread of the block has the same value, so that a barrier may depend on it.",
        effect="debug",
        cuda="{0}",
    ),
]

DEBUGGING = [
    Intrinsic(
        "assert",
        "assert",
        "(condition: unknown, message?: string): void",
        "Stops a checked run if the condition is false, and costs nothing in any other. One that is false at compile "
        "time, outside any run-time branch, is a compile error.",
        effect="debug",
    ),
    Intrinsic(
        "staticAssert",
        "staticAssert",
        "(condition: unknown, message?: string): void",
        "A compile error unless the condition is a true constant, in a run-time branch too. Use it for a factory's or "
        "a helper's parameters.",
        effect="debug",
    ),
    Intrinsic(
        "console.log",
        "log",
        "(...values: unknown[]): void",
        "Prints strings, numbers, arrays and records from a thread. The text appears when the host next waits for the "
        "device.",
        module=GLOBAL,
        effect="debug",
        cuda="printf({format:quoted}{args:more})",
    ),
]
