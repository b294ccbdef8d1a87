"""Intrinsics that make kernels, steer compilation and help with debugging."""

from tsuba.intrinsics import console
from tsuba.intrinsics.record import LOWERED, Helpers, Intrinsic

COMPILE_TIME = [
    Intrinsic(
        "kernel",
        "kernel",
        "<const S extends KernelSpec, A extends unknown[]>(spec: S & NoInfer<Formulas<A>>, "
        "body: (...args: A) => void): Kernel<S, A>",
        "Makes a kernel whose every thread runs `body`. The spec is evaluated at compile time.",
        host="kernel",
    ),
    Intrinsic(
        "unroll",
        "unroll",
        "(end: number): number[]\n(start: number, end: number, step?: number): number[]",
        "The integers from `start` (or 0) up to `end`. In `for (const i of unroll(n))` the body is compiled once for "
        "each of them, and `i` is a constant.",
        host="unroll",
        helpers=Helpers(
            host="""
            function unroll(first: number, second?: number, step = 1): number[] {
              const [start, end] = second === undefined ? [0, first] : [first, second];
              const length = Math.max(ceilDiv(end - start, step), 0);
              return Array.from({ length }, (_, index) => start + index * step);
            }
            """
        ),
    ),
    Intrinsic(
        "targetSm",
        "target",
        "(): number",
        "The GPU generation being compiled for, such as 90. It is a constant, so a branch on it compiles one side "
        "only.",
        host="targetSm",
    ),
    Intrinsic(
        "tuned",
        "tuned",
        "<const T>(name: string, candidates: readonly T[]): T\n"
        "<const T>(name: string, candidates: readonly T[], sizes: { by: readonly number[] }, "
        "run: (candidate: T, index: number) => void): void",
        "The candidate that `tsuba tune` recorded for this target, or else the first. It is a constant, in host code "
        "too. In a routine, the second form calls `run` with the candidate that was recorded for such sizes.",
        host="tuned",
    ),
    Intrinsic(
        "multiprocessorCount",
        "multiprocessors",
        "(): u32",
        "How many multiprocessors the device has, for a spec's `grid` or `expects`. The CPU device reports 8.",
    ),
    Intrinsic(
        "targetHas",
        "target-has",
        "(sm: number | string): boolean",
        'Whether the target has the instructions of a generation, such as 80, or those that only `"90a"` has. It is '
        "a constant.",
        host="targetHas",
    ),
    Intrinsic(
        "sizeOf",
        "size",
        "<T>(): number",
        "The size in bytes of a scalar, record or tuple type. It is a constant.",
        host="sizeOf",
        helpers=Helpers(
            host="""
            function sizeOf(options?: { type?: unknown }): number {
              if (options?.type !== undefined) return elementOf(options.type).size;
              throw new TsubaError(
                "kernel-only",
                "`sizeOf<T>()` has no value on the host for a generic `T`, as Node runs a factory with its " +
                  "types erased. Move the call into the kernel's body, or into a function that only the body " +
                  "calls, or pass the size in.",
              );
            }
            """
        ),
    ),
    Intrinsic(
        "derivative",
        "derivative",
        "<A extends unknown[]>(f: (...args: A) => number, by?: number): (...args: A) => number",
        "The derivative of a pure function by its argument at the position `by`, or else by its first. The compiler "
        "works it out, so only kernels can call the result.",
        host='() => kernelOnly("derivative(f)")',
    ),
    Intrinsic(
        "uniform",
        "uniform",
        "<T extends number | boolean>(value: T): T",
        "Promises that every thread of the block has the same value, so that a barrier may depend on it.",
        effect="debug",
        cuda="{0}",
        wgsl=LOWERED,
        host="(value: unknown) => value",
    ),
]

DEBUGGING = [
    Intrinsic(
        "assert",
        "assert",
        "(condition: unknown, message?: string): void",
        "Stops a checked run if the condition is false, and costs nothing in other runs. If the condition is a false "
        "constant outside any run-time branch, it is a compile error. The message may be a template with up to five "
        "run-time values. `console.assert` is the same.",
        effect="debug",
        wgsl=LOWERED,
        host="assert",
        helpers=Helpers(
            host="""
            function assert(condition: unknown, message = "an assertion failed"): void {
              if (!condition) throw new TsubaError("assertion", message);
            }
            """
        ),
    ),
    Intrinsic(
        "staticAssert",
        "staticAssert",
        "(condition: unknown, message?: string, help?: string): void",
        "Gives a compile error unless the condition is a true constant, even inside a run-time branch. Use it to check "
        "the parameters of a factory or a helper. `help` says how to mend the error.",
        effect="debug",
        host="assert",
    ),
    console.LOG,
]
