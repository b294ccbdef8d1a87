"""Routines, which choose kernels and launch them."""

from tsuba.intrinsics.record import Intrinsic

_VIEW = "<V extends AnyView>"

ROUTINES = [
    Intrinsic(
        "routine",
        "routine",
        "<A extends unknown[], Results extends Shapes = {}, Padded extends string = never>("
        "spec: RoutineSpec<A, Results, Padded>, body: (...args: A) => void): RoutineOf<A, Results, Padded>",
        "Makes a routine. Its `body` looks at shapes, strides and scalars, takes scratch, and launches kernels. The "
        "compiler turns it into a plan that every host can follow.",
        host="routine",
    ),
    Intrinsic(
        "overloads",
        "overloads",
        "<const Routines extends readonly Routine<any, any>[], Members extends object = {}>(routines: Routines, "
        "members?: Members): Overloads<Routines> & Members",
        "Joins routines under one name. A call or a launch goes to the first that takes its number and types of "
        "arguments. The result also has the `members`.",
        host="overloads",
    ),
    Intrinsic(
        "scratch",
        "scratch",
        "<T, Rank extends number = 1>(shape: readonly number[]): view<T, Rank>",
        "In a routine: a contiguous array that lasts until its launches have ended. It has no defined contents.",
    ),
    Intrinsic(
        "swapAxes",
        "swap-axes",
        f"{_VIEW}(view: V, one: number, other: number): V",
        "In a routine: the same elements, with two constant dimensions exchanged.",
    ),
    Intrinsic(
        "canJoinAxes",
        "can-join-axes",
        "(view: AnyView, first: number, last: number): boolean",
        "In a routine: whether one stride leads through the dimensions from `first` to `last`, as `joinAxes` needs.",
    ),
    Intrinsic(
        "joinAxes",
        "join-axes",
        f"{_VIEW}(view: V, first: number, last: number): AnyRank<V>",
        "In a routine: the same elements, with the constant dimensions from `first` to `last` as one.",
    ),
    Intrinsic(
        "splitAxis",
        "split-axis",
        f"{_VIEW}(view: V, axis: number, parts: number): AnyRank<V>",
        "In a routine: the same elements, with a constant dimension as two. The first counts its equal `parts`.",
    ),
]
