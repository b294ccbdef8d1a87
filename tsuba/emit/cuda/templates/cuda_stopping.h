// How a launch ends after a fault. Each paragraph defines one name, and may use those above it and in places.h.
// `faults` is the record of cuda_guards.h or cuda_checked.h, or a `watched_block`. A kind is a `ts::Fault`.

// `syncthreads`, `clusterSync` and warp operations do not wait for a thread that has exited.
[[noreturn]] __device__ inline void leave() {
  asm volatile("exit;" ::: "memory");
  __builtin_unreachable();
}

// A block that needs more than that. Its first word counts the threads that have left, and above those the ones that
// were stopped. The others are its named barriers.
template <class Record, bool Lingers, bool InCluster> struct watched_block {
  Record record;
  unsigned words;
  __device__ operator Record() const { return record; }
};

template <bool Lingers, bool InCluster, class Record> __device__ inline auto watch_block(Record record, void* words) {
  if (!(threadIdx.x | threadIdx.y | threadIdx.z)) {
    for (int at = 0; at < 16; ++at) ((unsigned*)words)[at] = 0;
  }
  __syncthreads();
  return watched_block<Record, Lingers, InCluster>{record, (unsigned)__cvta_generic_to_shared(words)};
}

// How many stopped blocks are waiting for the rest of their clusters.
__device__ inline unsigned* stopped_blocks() {
  static unsigned count;
  return &count;
}

// After a fault, the last thread keeps the block's shared memory there until nothing can reach it. The first barrier
// may meet another block's own `clusterSync`, which `heed_cluster` follows.
template <class F> __device__ inline void depart(F, bool) {}
template <class Record, bool InCluster>
__device__ inline void depart(watched_block<Record, true, InCluster> block, bool is_stopped) {
  const unsigned step = is_stopped ? 0x10001 : 1;
  const unsigned gone = atomicAdd((unsigned*)__cvta_shared_to_generic(block.words), step) + step;
  if (gone < 0x10000 || (gone & 0xffff) != blockDim.x * blockDim.y * blockDim.z) return;
  if constexpr (InCluster) {
    atomicAdd(stopped_blocks(), 1);
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait; barrier.cluster.arrive; barrier.cluster.wait;"
                 ::: "memory");
    atomicSub(stopped_blocks(), 1);
  }
  // No instruction waits for the copy engine's loads without their mbarrier, whose phase is unknown here.
  const long long start = clock64();
  while (clock64() - start < 100000) __nanosleep(10000);
}

// With the kind 0, the thread only follows another that has stopped.
template <class F> __device__ __noinline__ inline void stop_apart(F faults, unsigned kind, unsigned site,
                                                                  unsigned object, long long index, long long length) {
  if (kind) record_fault(faults, kind, site, object, index, length);
  depart(faults, true);
  leave();
}

// The second exit tells the assembler that no register is needed after the call.
template <class F> [[noreturn]] __device__ inline void stop(F faults, unsigned kind, unsigned site, unsigned object,
                                                            long long index, long long length) {
  if constexpr (traps_inline) {
    record_fault(faults, kind, site, object, index, length);
    __builtin_unreachable();
  }
  stop_apart(faults, kind, site, object, index, length);
  leave();
}

// Only a checked kernel has it. The values of its message take the last 40 bytes of the record.
template <class F, class... V> __device__ inline void guard_assert(F faults, unsigned kind, unsigned site, bool holds,
                                                                   V... values) {
  if (holds) return;
  const long long shown[5] = {values...};
  unsigned long long* checks = faults;
  if (record_fault(checks, kind, site, 0, shown[3], shown[4])) {
    for (int at = 0; at < 3; ++at) checks[5 + at] = shown[at];
  }
  stop(faults, kind, site, 0, 0, 0);
}

// In a loop that may be waiting for a thread that has left.
template <class F> __device__ inline void heed_stop(F faults) {
  if (__builtin_expect(has_fault(faults), 0)) stop(faults, 0, 0, 0, 0, 0);
}

// A look at the host's memory takes microseconds, so a spin takes one only when its rounds have doubled.
template <class F> __device__ inline void heed_stop_rarely(F faults, unsigned rounds) {
  if (__builtin_expect(rounds >= 1024 && !(rounds & (rounds - 1)), 0)) heed_stop(faults);
}

template <class F> __device__ inline void heed_cluster(F faults) {
  if (__builtin_expect(*(volatile unsigned*)stopped_blocks(), 0)) heed_stop(faults);
}

// The hardware's named barrier would wait for ever for a warp that has left. This one has its phase above its count.
template <bool Waits, class F> __device__ inline void named_barrier(F block, unsigned id, unsigned threads) {
  const unsigned word = block.words + 4 * (id & 15);
  unsigned before = 0, now, lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  __syncwarp();
  const unsigned first = __ffs(__ballot_sync(~0u, true)) - 1;
  if (lane == first) {
    asm volatile("atom.acq_rel.cta.shared.add.u32 %0, [%1], 32;" : "=r"(before) : "r"(word) : "memory");
    if ((before & 0xfff) + 32 == threads) {
      asm volatile("red.release.cta.shared.add.u32 [%0], %1;" : : "r"(word), "r"(0x1000 - threads) : "memory");
    }
  }
  if constexpr (Waits) {
    before = __shfl_sync(~0u, before, first);
    for (unsigned rounds = 1;; ++rounds) {
      asm volatile("ld.acquire.cta.shared.u32 %0, [%1];" : "=r"(now) : "r"(word) : "memory");
      if (__all_sync(~0u, (now ^ before) >> 12)) break;
      heed_stop_rarely(block, rounds);
    }
  }
}

template <class F>
__device__ inline unsigned char* access(F faults, const place& at, unsigned size, unsigned align, unsigned site) {
  if (const unsigned kind = fault_at(at, size, align)) {
    stop(faults, kind, site, at.object, index_at(at, kind), (at.high - at.low) / at.stride);
  }
  return at.origin + at.offset;
}
