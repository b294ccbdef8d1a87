"""Intrinsics by which a library follows a kernel as it is compiled. The tile library is built on them."""

from tsuba.intrinsics.record import Intrinsic

TRACING = [
    Intrinsic(
        "remember",
        "remember",
        "(key: string, value: unknown): void",
        "Keeps a value while the kernel is compiled. It acts once, in the order of the text, whatever run-time "
        "branches and loops are around it. The spec's `grid` and `expects` can recall constants whose key starts with "
        '`"spec."`.',
    ),
    Intrinsic("recall", "recall", "<T>(key: string): T | undefined", "What `remember` last kept under the key."),
    Intrinsic(
        "rehearse",
        "rehearse",
        "(work: () => void): void",
        "Compiles a call of `work`, and drops its code and its shared memory. What it `remember`s stays.",
    ),
    Intrinsic(
        "changedBy",
        "changed-by",
        "(work: () => void): string",
        "Calls `work`, and names a variable from outside it, or the shared or global memory, that it may change. The "
        "result is a constant, and is empty if there is none.",
    ),
    Intrinsic(
        "askIfAllAgree",
        "ask",
        "(...values: number[]): () => boolean",
        "In a rehearsal, asks whether all threads of the grid get here equally often, with the same values. Call the "
        "result after the rehearsal for the answer, which is false when in doubt.",
    ),
    Intrinsic(
        "askIfForeseeable",
        "ask",
        "(...values: number[]): () => boolean",
        "Asks in the same way whether the values depend on nothing that the body of the loop around them changes, so "
        "that they could be worked out rounds ahead.",
    ),
    Intrinsic(
        "flowPath",
        "flow-path",
        "(): number[]",
        "A constant number for each run-time branch and loop around this place, and for each `return`, `break` and "
        "`continue` that may skip it. Those of loops are negative.",
    ),
    Intrinsic(
        "typeName",
        "type-name",
        "<T>(value?: T): string",
        'The name of the scalar type `T`, or of the type of the value, such as `"f16"`. It is a constant. Arithmetic '
        'on integers of up to 32 bits gives `"integer"`, and an untyped number or anything else an empty string.',
    ),
    Intrinsic(
        "originOf",
        "origin-of",
        "(view: { readonly shape: readonly number[] }): { name: string; isParameter: boolean }",
        "Names the parameter that a view is, or is made from, and tells which. Both are constants.",
    ),
    Intrinsic(
        "targetSharedBytes",
        "target-shared-bytes",
        "(): number",
        "The most shared memory that a block can have on the target. It is a constant.",
    ),
    Intrinsic(
        "insist",
        "insist",
        "(condition: boolean, message: string): void",
        "An `assert` that holds in every run. It refuses the launch if the host can tell that it fails, and is a guard "
        "otherwise.",
    ),
    Intrinsic(
        "launchWith",
        "launch-with",
        '(spec: Pick<KernelSpec, "block" | "cluster" | "minBlocks">): void',
        "Sets these keys of the spec from the kernel's body, where they can depend on the parameters' types.",
    ),
]
