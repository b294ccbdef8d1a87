"""Arrays, pointers and vector access."""

from tsuba.intrinsics.record import LOWERED, Intrinsic

MEMORY = [
    Intrinsic(
        "sharedArray",
        "shared-array",
        "<T, N extends number>(): SharedArray<T>\n<T>(length: number, options?: { align?: number }): SharedArray<T>",
        "An array of constant length that the threads of a block share. It starts with no defined contents, and each "
        "inlined call has its own.",
    ),
    Intrinsic(
        "localArray",
        "local-array",
        "<T, N extends number>(): FixedArray<T, N>\n<T>(length: number): T[]",
        "A zeroed array of constant length for this thread. It lives in registers while its indices are constant.",
    ),
    Intrinsic(
        "addr",
        "address",
        "<P extends Indexable>(pointer: P, index: number): Address<P>\n"
        "<P extends Indexable, K extends keyof P[number]>(pointer: P, index: number, field: K): "
        "Address<P, P[number][K]>",
        "A pointer to `pointer[index]`, or to a field of that record, in the same address space.",
    ),
    Intrinsic(
        "reinterpret",
        "reinterpret",
        '<T>(pointer: In<"shared">): shared_ptr<T>\n<T>(pointer: In<"global"> & Mutable): global_ptr<T>\n'
        '<T>(pointer: In<"global">): const_ptr<T>\n<T>(pointer: Indexable): local_ptr<T>',
        "The same address, as a pointer to another type. It must be aligned for that type.",
    ),
    Intrinsic(
        "unchecked",
        "unchecked",
        "<P extends Indexable>(pointer: P): Address<P>",
        "The same pointer, with your word that each access through it is inside its array and aligned. Only a checked "
        "run tests that.",
    ),
    Intrinsic(
        "isAligned",
        "is-aligned",
        '(pointer: In<"global" | "shared"> | { readonly data: In<"global"> }, bytes: number): boolean',
        "Whether a pointer, or a view's first element, lies at a multiple of up to 16 bytes. A launch takes an array "
        "that the kernel asks this about at any address, so put each of its vectors under such a test.",
        cuda=LOWERED,
        wgsl=LOWERED,
    ),
    Intrinsic(
        "loadVec",
        "load-vector",
        "<T, N extends number = number>(pointer: Indexable<T>, index: number, count: N): FixedArray<T, N>",
        "Loads `count` elements in one access of up to 16 bytes. The index must be a multiple of `count`.",
        effect="memory",
        cuda="ts::load_vector<{count}>({0})",
        wgsl=LOWERED,
    ),
    Intrinsic(
        "storeVec",
        "store-vector",
        "<T>(pointer: Writable<T>, index: number, values: Indexable<T | number>): void",
        "Converts the values and stores them in one access of up to 16 bytes. The index must be a multiple of their "
        "number.",
        effect="memory",
        cuda="ts::store_vector({args})",
        wgsl=LOWERED,
    ),
]
