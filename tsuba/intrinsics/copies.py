"""Asynchronous copies, which run while the thread does other work, and hints to the caches."""

from collections.abc import Callable

from tsuba.intrinsics.record import TENSORCORE, Helpers, Intrinsic, Lowering, Ptx, registers
from tsuba.ir import nodes as ir


def _hinted(use: ir.Effect, lines: Callable[[str, str], list[str]]) -> str:
    """Adds the eviction policy, if any. `lines` gets the modifier and the operand to append to its instruction."""
    if not use.options["evict"]:
        return "\n".join(lines("", ""))
    policy = f"{{ .reg .b64 policy; createpolicy.fractional.L2::evict_{use.options['evict']}.b64 policy, 1.0;"
    return "\n".join([policy, *lines(".L2::cache_hint", ", policy")]) + " }"


def _cp_async(use: ir.Effect) -> str:
    """It leaves `evict` out. With a policy, ptxas before 13.4 can make a copy that is an illegal instruction."""
    size = use.options["bytes"]
    return f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [%0], [%1], {size}, %2;"


def _place(use: ir.Effect, first: int) -> str:
    """The map is the last operand. The hardware counts dimensions from the innermost."""
    coordinates = ", ".join(f"%{first + axis}" for axis in reversed(range(int(use.options["rank"]))))
    return f"[%{len(use.args) - 1}, {{{coordinates}}}]"


def _tma_load(use: ir.Effect) -> str:
    multicast = (".multicast::cluster", ", %2") if use.options["multicast"] else ("", "")
    head = f"cp.async.bulk.tensor.{use.options['rank']}d.shared::cluster.global.mbarrier::complete_tx::bytes"
    operands = f"[%0], {_place(use, 3)}, [%1]{multicast[1]}"
    return _hinted(use, lambda hint, policy: [f"{head}{multicast[0]}{hint}", f" {operands}{policy};"])


def _tma_store(use: ir.Effect) -> str:
    copy, add = ("cp.reduce", ".add.tile") if use.options["adds"] else ("cp", "")
    head = f"{copy}.async.bulk.tensor.{use.options['rank']}d.global.shared::cta{add}.bulk_group"
    return _hinted(use, lambda hint, policy: [f"{head}{hint} {_place(use, 1)}, [%0]{policy};"])


def _load_cached(use: ir.Effect) -> str:
    count = len(use.results)
    return f"ld.global.{use.options['hint']}{f'.v{count}' * (count > 1)}.b32 {registers(0, count)}, [%{count}];"


def _store_cached(use: ir.Effect) -> str:
    count = len(use.args) - 1
    return f"st.global.{use.options['hint']}{f'.v{count}' * (count > 1)}.b32 [%0], {registers(1, count)};"


def _groups(name: str, copies: str, ptx: str, queue: str, min_sm: int, done: str) -> list[Intrinsic]:
    return [
        Intrinsic(
            f"{name}Commit",
            "plain",
            "(): void",
            f"Makes one group of the {copies} that this thread has started since the last.",
            TENSORCORE,
            min_sm=min_sm,
            effect="ordered",
            cuda=Ptx(f"{ptx}.commit_group;"),
            cpu=f"ts::commit_group<ts::queue::{queue}>(_frame->_steps)",
        ),
        Intrinsic(
            f"{name}Wait",
            "wait-for-groups",
            f"(pending: number{', options?: StoreWaitOptions' * (queue == 'stores')}): void",
            f"Waits until at most this thread's latest `pending` groups of {copies} are running. {done}",
            TENSORCORE,
            min_sm=min_sm,
            effect="ordered",
            cuda=Ptx(f"{ptx}.wait_group{{read}} {{pending}};"),
            cpu=f"ts::wait_for_groups<ts::queue::{queue}>(_self, _frame->_steps, {{pending}}, {{wholly}})",
        ),
    ]


def _internal(name: str, cuda: Lowering, cpu: str | None = None) -> Intrinsic:
    """An operation that lowering adds."""
    return Intrinsic(name, "", "", "", None, effect="ordered", cuda=cuda, cpu=cpu)


_BOX = "{rank}, {row_axis}, {rows}, {columns}, {swizzle}"
_LOAD_ON_CPU = f"ts::tma_load<{_BOX}, {{multicast}}>(_self, {{site}}, {{args}})"
_STORE_EDGE_ON_CPU = f"ts::tma_store<{_BOX}, {{adds}}, true>(_self, {{site}}, _frame->_steps, {{args}})"
_FENCE_ON_CPU = "ts::fence_proxy(_self, ts::Scope::{})"
_PREFETCH_RUN = """
template <typename T>
__device__ inline void prefetch_run(const T* start, unsigned count) {
  const unsigned long long address = __cvta_generic_to_global(start), first = (address + 15) & ~15ull;
  const unsigned long long end = (address + (count < 1u << 28 ? count : 1u << 28) * sizeof(T)) & ~15ull;
#if __CUDA_ARCH__ >= 900
  const unsigned bytes = end - first;
  if (first < end) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(first), "r"(bytes));
#else
  for (auto line = first; line < end; line += 128) asm volatile("prefetch.global.L2 [%0];" : : "l"(line));
#endif
}
"""

COPIES = [
    Intrinsic(
        "cpAsync",
        "copy-async",
        "<T, Rank extends number>(to: shared_ptr<T>, from: const_view<T, Rank>, at: readonly number[], count: number, "
        "options?: Eviction): void\n"
        "<T>(to: shared_ptr<T>, from: const_ptr<T>, count: number, options?: CopyOptions): void",
        "Starts to copy `count` elements, which are 4, 8 or 16 bytes and as aligned. From a view they run along the "
        "last dimension from the element `at`, and those that the view lacks become zero. From a pointer only the "
        "first `valid` are read, and the others become zero.",
        TENSORCORE,
        min_sm=80,
        effect="ordered",
        cuda=Ptx(_cp_async),
        cpu="ts::copy_async<{bytes}>(_self, {site}, _frame->_steps, {args})",
    ),
    *_groups("cpAsync", "copies", "cp.async", "copies", 80, "Other threads need a barrier after that."),
    Intrinsic(
        "tmaLoad",
        "tma-load",
        "<T, Rank extends number>(to: Tile<T>, from: const_tensor_map<T, Rank>, at: readonly number[], "
        "barrier: Mbarrier, options?: TmaLoadOptions): void",
        "One thread starts to fill a tile from the tensor, whose element `at` becomes its first. What lies outside the "
        "tensor is zero. The barrier receives the whole tile's bytes.",
        TENSORCORE,
        min_sm=90,
        effect="ordered",
        cuda=Ptx(_tma_load),
        cpu=_LOAD_ON_CPU,
    ),
    Intrinsic(
        "tmaStore",
        "tma-store",
        "<T, Rank extends number>(to: tensor_map<T, Rank>, at: readonly number[], from: Tile<T>, "
        "options?: TmaStoreOptions): void",
        "One thread starts to write a tile to the tensor, from its element `at` on. What falls outside is dropped. "
        "The thread copies the tile itself, which is slower, at a negative coordinate or across a last column that "
        "does not end at a multiple of 16 bytes. With `add`, a tile of f32 is added to the tensor, each element "
        "atomically.",
        TENSORCORE,
        min_sm=90,
        effect="ordered",
        cuda=Ptx(_tma_store),
        cpu=f"ts::tma_store<{_BOX}, {{adds}}, false>(_self, {{site}}, _frame->_steps, {{args}})",
    ),
    *_groups(
        "tmaStore",
        "stores",
        "cp.async.bulk",
        "stores",
        90,
        "The earlier groups' tiles can then be written again. With `written`, their data has also reached the tensor.",
    ),
    Intrinsic(
        "bulkLoad",
        "bulk-load",
        "<T>(to: shared_ptr<T>, from: const_ptr<T>, count: number, barrier: Mbarrier): void",
        "One thread starts to copy a constant number of elements, whose bytes the barrier receives. The size and both "
        "addresses are multiples of 16 bytes.",
        TENSORCORE,
        min_sm=90,
        effect="ordered",
        cuda=Ptx("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], {bytes}, [%2];"),
        cpu="ts::bulk_load(_self, {site}, {args}, {bytes})",
    ),
    Intrinsic(
        "fenceProxyAsync",
        "plain",
        "(): void",
        "Orders this thread's earlier accesses to shared memory before those of `wgmma` and the copy engine. The "
        "compiler adds it wherever one is missing, so call it only to choose its place.",
        TENSORCORE,
        min_sm=90,
        effect="ordered",
        cuda=Ptx("fence.proxy.async.shared::cta;"),
        cpu=_FENCE_ON_CPU.format("block"),
    ),
    _internal("fenceProxy.cluster", Ptx("fence.proxy.async.shared::cluster;"), _FENCE_ON_CPU.format("cluster")),
    _internal("fenceProxy.global", Ptx("fence.proxy.async.global;"), _FENCE_ON_CPU.format("device")),
    _internal("tma.prefetch", Ptx("prefetch.tensormap [%0];")),
    _internal("tmaLoad.edge", "ts::load_zeros<{rows} * {columns}, {multicast}>({0}, {1}, {2})", _LOAD_ON_CPU),
    _internal("tmaStore.edge", f"ts::store_edge<{_BOX}, {{adds}}>({{args}})", _STORE_EDGE_ON_CPU),
    _internal(
        "tmaStore.edge.apart", f"ts::store_edge_apart<{{number}}, {_BOX}, {{adds}}>({{args}})", _STORE_EDGE_ON_CPU
    ),
]

CACHES = [
    Intrinsic(
        "loadCached",
        "load-cached",
        "<T, N extends number = number>(pointer: const_ptr<T>, index: number, count: N, hint: LoadHint): "
        "FixedArray<T, N>",
        "`loadVec` of 4, 8 or 16 bytes of global memory, which tells the caches how the data is used.",
        TENSORCORE,
        effect="ordered",
        cuda=Ptx(_load_cached),
        cpu="ts::load_words<{count}>({0})",
    ),
    Intrinsic(
        "storeCached",
        "store-cached",
        "<T>(pointer: global_ptr<T>, index: number, values: readonly (T | number)[], hint: StoreHint): void",
        "`storeVec` of 4, 8 or 16 bytes of global memory, which tells the caches how the data is used.",
        TENSORCORE,
        effect="ordered",
        cuda=Ptx(_store_cached),
        cpu="ts::store_vector((unsigned*){args})",
    ),
    Intrinsic(
        "prefetch",
        "prefetch",
        "<T>(run: const_view<T, 1>): void\n<T>(pointer: const_ptr<T>): void",
        "Asks for the cache line of an element to be brought to L2, or for all of a view whose elements are "
        "neighbours. From sm_90 that is one instruction.",
        TENSORCORE,
        effect="ordered",
        cuda=Ptx("prefetch.global.L2 [%0];"),
        cpu="(void)0",
    ),
    _internal("prefetch.run", "ts::prefetch_run({0}, {1})", "(void)0")._replace(helpers=Helpers(cuda=_PREFETCH_RUN)),
    Intrinsic(
        "startNext",
        "plain",
        "(): void",
        "Once every block has called this or ended, a following `early` kernel may start. It changes no result.",
        TENSORCORE,
        effect="ordered",
        cuda=Ptx("griddepcontrol.launch_dependents;"),
        cpu="(void)0",
        wgsl="_ = 0",
    ),
    _internal("early.wait", Ptx("griddepcontrol.wait;")),
]
