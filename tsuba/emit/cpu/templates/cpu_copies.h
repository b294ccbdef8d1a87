// Asynchronous copies, mbarriers and clusters on the CPU. Each paragraph defines one name, and may use those above it.
// A copy is made at once. A checked run records its accesses under an agent, which stands for the hardware that would
// make them later. So they race with every thread that has not waited for that agent.

// Indexes a thread's `steps`: how many groups of each kind it has committed, and which named barrier's round it awaits.
struct queue { enum Kind { copies, stores, products, ticket }; };

// Agents 1 to 32768 are loads that end at an mbarrier. A store has two: one reads the tile, the next writes the tensor.
__device__ inline unsigned agent_of(const Thread& self, queue::Kind kind) {
  return 32769 + 2048 * kind + (kind == queue::products ? self.number / 128 : 2 * self.number);
}

__device__ inline void book(Thread& self, const void* at, unsigned size, unsigned use, unsigned site,
                            unsigned agent = 0, unsigned step = 0) {
  if (checked && size) self.block->runtime->access_later(self, at, size, use, site, agent, step);
}

__device__ inline void fence_proxy(Thread& self, Scope memory) {
  if (checked) self.block->runtime->fence_proxy(self, agent_of(self, queue::copies), memory);
}

template <queue::Kind Kind> __device__ inline void commit_group(unsigned* steps) {
  if (checked) ++steps[Kind];
}

template <queue::Kind Kind>
__device__ inline void wait_for_groups(Thread& self, const unsigned* steps, unsigned pending, bool wholly = false) {
  if (!checked || steps[Kind] <= pending) return;
  const unsigned agent = agent_of(self, Kind), step = steps[Kind] - pending;
  self.block->runtime->await(self, agent, step);
  if (wholly && Kind == queue::stores) self.block->runtime->await(self, agent + 1, step);
}

template <unsigned Size>
__device__ inline void copy_async(Thread& self, unsigned site, const unsigned* steps, void* to, const void* from,
                                  unsigned valid) {
  if (checked) {
    book(self, from, valid, reads, site, agent_of(self, queue::copies), steps[queue::copies] + 1);
    book(self, to, Size, writes, site, agent_of(self, queue::copies), steps[queue::copies] + 1);
  }
  __builtin_memset(to, 0, Size);
  if (valid) memcpy(to, from, min(valid, Size));
}

template <int N> __device__ inline auto load_words(const void* from) {
  if constexpr (N == 1) return load_vector<1>((const unsigned*)from)[0];
  else return load_vector<N>((const unsigned*)from);
}

// The same place in another block of the cluster.
template <class T> __device__ inline T* mapped(Thread& self, unsigned site, T* at, unsigned rank) {
  if (checked && rank >= cluster_blocks) self.block->runtime->fail(self, no_such_block, site, 0, rank, cluster_blocks);
  return (T*)((unsigned char*)at + ((long long)(rank % cluster_blocks) - self.block->rank) * block_shared_bytes);
}

// That place, for an access by the thread itself.
template <unsigned Use, class T> __device__ inline T* in_block(Thread& self, unsigned site, T* at, unsigned rank) {
  T* there = mapped(self, site, at, rank);
  book(self, there, sizeof(T), Use, site);
  if (checked && rank != self.block->rank) self.block->runtime->visit(self, rank, site);
  return there;
}

struct mbarrier {
  u64 expected : 14, pending : 14, phases : 15;
  long long bytes : 21;
  // What a phase publishes is kept apart from what the next one does.
  const void* key(unsigned phase) const { return (const char*)this + phase % 2; }
  void settle() {
    if (pending || bytes) return;
    pending = expected;
    ++phases;
  }
};

// An address of the cluster's that nothing else is released to.
__device__ inline const void* new_barriers(const Thread& self) {
  return self.block->shared - self.block->rank * block_shared_bytes + 3;
}

__device__ inline void mbarrier_init(Thread& self, u64* at, unsigned arrivals) {
  *(mbarrier*)at = {arrivals, arrivals, 0, 0};
  if (checked) self.block->runtime->release(self, new_barriers(self), Scope::cluster);
}

inline void see_new_barriers(Thread* const* members, unsigned count) {
  for (unsigned at = 0; checked && at < count; ++at) {
    if (Thread* self = members[at]) self->block->runtime->acquire(*self, new_barriers(*self), Scope::cluster);
  }
}

template <bool Remote>
__device__ inline void mbarrier_arrive(Thread& self, unsigned site, u64* at, unsigned bytes, unsigned rank) {
  mbarrier& barrier = *(mbarrier*)in_block<reads>(self, site, at, Remote ? rank : self.block->rank);
  Runtime& runtime = *self.block->runtime;
  if (checked && !barrier.pending) runtime.fail(self, extra_arrival, site, 0, barrier.bytes, barrier.expected);
  if (checked) runtime.release(self, barrier.key(barrier.phases), Scope::cluster);
  barrier.bytes += bytes;
  --barrier.pending;
  barrier.settle();
}

__device__ inline bool mbarrier_test(Thread& self, u64* at, unsigned parity) {
  const mbarrier& barrier = *(mbarrier*)at;
  if (barrier.phases % 2 == parity) return false;
  if (checked) self.block->runtime->acquire(self, barrier.key(parity), Scope::cluster);
  return true;
}

// A copy to the block with this rank, whose steps are the phases of its barrier there.
struct delivery {
  Thread& self;
  mbarrier& barrier;
  unsigned site, agent, step;
  delivery(Thread& self, unsigned site, u64* at, unsigned rank)
      : self(self), barrier(*(mbarrier*)mapped(self, site, at, rank)), site(site),
        agent(1 + ((unsigned char*)at - self.block->shared) / 8 % 4096 * 8 + rank % 8), step(barrier.phases + 1) {
    book(self, &barrier, sizeof barrier, reads, site);
    if (checked) self.block->runtime->visit(self, rank, site, agent, step);
  }
  void note(const void* at, unsigned size, unsigned use) const {
    book(self, at, size, use | by_engine, site, agent, step);
  }
  void finish(unsigned bytes) const {
    if (checked) self.block->runtime->deliver(self, agent, step, barrier.key(barrier.phases), Scope::cluster);
    barrier.bytes -= bytes;
    barrier.settle();
  }
};

__device__ inline void bulk_load(Thread& self, unsigned site, void* to, const void* from, u64* barrier, unsigned size) {
  const delivery copy(self, site, barrier, self.block->rank);
  copy.note(from, size, reads);
  copy.note(to, size, writes);
  memcpy(to, from, size);
  copy.finish(size);
}

// Where the byte at this address of a plain panel is in a swizzled one.
template <unsigned Swizzle, class T> __device__ inline T* swizzled(T* at) {
  return Swizzle ? (T*)(u64(at) ^ (u64(at) >> 3 & (Swizzle - 16))) : at;
}

// A box of a tensor. The operands are its coordinates, and the tensor's data, sizes and strides.
template <int Rank, int RowAxis, int Rows, int Columns, int Swizzle, class T> struct box {
  long long at[Rank], sizes[Rank], strides[Rank];
  T* data;
  template <class... Operands> box(Operands... operands) {
    const long long all[] = {(long long)operands...};
    data = (T*)all[Rank];
    for (int axis = 0; axis < Rank; ++axis) {
      at[axis] = all[axis], sizes[axis] = all[Rank + 1 + axis], strides[axis] = all[2 * Rank + 1 + axis];
    }
  }
  // Visits each 16 bytes of the tile, with their place in the tensor and how many of them are inside it.
  template <class Visit> void for_chunks(T* tile, Visit visit) const {
    constexpr int chunk = 16 / sizeof(T);
    for (int row = 0; row < Rows; ++row) {
      long long start = 0;
      bool is_inside = true;
      for (int axis = 0; axis < Rank - 1; ++axis) {
        const long long index = at[axis] + (axis == RowAxis ? row : 0);
        is_inside &= index >= 0 && index < sizes[axis];
        start += is_inside ? index * strides[axis] : 0;
      }
      for (int column = 0; column < Columns; column += chunk) {
        const long long index = at[Rank - 1] + column, left = is_inside && index >= 0 ? sizes[Rank - 1] - index : 0;
        const unsigned size = sizeof(T) * (left < 0 ? 0 : left < chunk ? left : chunk);
        visit(swizzled<Swizzle>(tile + row * Columns + column), size ? data + start + index : data, size);
      }
    }
  }
};

template <int Rank, int RowAxis, int Rows, int Columns, int Swizzle, bool Multicast, class T, class... Operands>
__attribute__((noinline)) inline void tma_load(Thread& self, unsigned site, T* tile, u64* barrier, unsigned blocks,
                                               Operands... operands) {
  const box<Rank, RowAxis, Rows, Columns, Swizzle, T> source(operands...);
  for (unsigned ranks = Multicast ? blocks : 1u << self.block->rank; ranks; ranks &= ranks - 1) {
    const delivery copy(self, site, barrier, __builtin_ctz(ranks));
    T* there = mapped(self, site, tile, __builtin_ctz(ranks));
    copy.note(there, Rows * Columns * sizeof(T), writes);
    source.for_chunks(there, [&](T* to, const T* from, unsigned size) {
      copy.note(from, size, reads);
      if (size == 16) return void(memcpy(to, from, 16));
      __builtin_memset(to, 0, 16);
      if (size) memcpy(to, from, size);
    });
    copy.finish(Rows * Columns * sizeof(T));
  }
}

__device__ inline void add_float(float* at, float value) {
  float old = *at, sum;
  do sum = old + value;
  while (!__atomic_compare_exchange(at, &old, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

// The engine writes whole chunks, even past the last column, so the compiler has the thread copy such a box exactly.
// A checked run books both kinds to the engine, so that a missing wait is found whatever the tensor's width.
template <int Rank, int RowAxis, int Rows, int Columns, int Swizzle, bool Adds, bool Exact, class T,
          class... Operands>
__attribute__((noinline)) inline void tma_store(Thread& self, unsigned site, const unsigned* steps, T* tile,
                                                Operands... operands) {
  const unsigned agent = agent_of(self, queue::stores), step = checked ? steps[queue::stores] + 1 : 0;
  const box<Rank, RowAxis, Rows, Columns, Swizzle, T> target(operands...);
  for (int axis = 0; checked && !Exact && axis < Rank; ++axis) {
    const long long index = target.at[axis], length = target.sizes[axis];
    if (index < 0 || !length) self.block->runtime->fail(self, outside_view, site, 0, index, length);
  }
  target.for_chunks(tile, [&](const T* from, T* to, unsigned inside) {
    if (!inside) return;
    const unsigned size = Exact ? inside : 16;
    book(self, from, 16, reads | by_engine, site, agent, step);
    constexpr unsigned adding = reads | atomic | unsigned(Scope::device) << scope_shift;
    book(self, to, size, writes | by_engine | (Adds ? adding : 0), site, agent + 1, step);
    if constexpr (Adds) for (unsigned i = 0; i < size / sizeof(T); ++i) add_float(to + i, from[i]);
    else memcpy(to, from, size);
  });
}

inline void elect_first(Thread* const* lanes, unsigned count) {
  unsigned is_first = 1;
  for (unsigned lane = 0; lane < count; ++lane) {
    if (lanes[lane]) parcel<unsigned>(*lanes[lane]) = is_first, is_first = 0;
  }
}

// A named barrier has two counters: the threads that have come, and the times that it has opened. Gives the latter.
__device__ inline unsigned named_arrive(Thread& self, unsigned id, unsigned threads) {
  unsigned* counters = self.block->counters + id % 16 * 2;
  const unsigned round = counters[1];
  if (checked) self.block->runtime->release(self, counters + round % 2, Scope::block);
  if (++counters[0] >= threads) counters[0] = 0, ++counters[1];
  return round;
}

__device__ inline bool named_sync(Thread& self, unsigned* steps, unsigned id, unsigned threads) {
  unsigned &ticket = steps[queue::ticket], *counters = self.block->counters + id % 16 * 2;
  if (!ticket) ticket = named_arrive(self, id, threads) + 1;
  if (counters[1] < ticket) return false;
  if (checked) self.block->runtime->acquire(self, counters + (ticket - 1) % 2, Scope::block);
  ticket = 0;
  return true;
}
