// What a kernel and the CPU run-time know of each other. It includes nothing, so that kernels compile quickly.
//
// A thread has no stack of its own. To wait, it says what for and returns, and it is called again to go on from
// `resume`. The variables that it needs by then are in its frame, which follows its `Thread` in memory.

namespace ts {

using u64 = unsigned long long;

struct Index { unsigned x, y, z; };

enum class Scope : unsigned char { block, cluster, device, system };
enum class Order : unsigned char { relaxed, acquire, release, acq_rel };

// Who takes part in a meeting. `converged` is whichever lanes of the warp come to the same site together.
enum class Group : unsigned char { warp, converged, warpgroup, block, cluster };

enum class State : unsigned char { exited, polling, meeting, parked };

// The bits of an access. An atomic one has its `Order` and its `Scope` too. The engines are the copy engine and `wgmma`.
enum Use : unsigned {
  reads = 1, writes = 2, atomic = 4, observes = 8, order_shift = 4, scope_shift = 6, by_engine = 256,
};

struct Thread;

// Runs once all have come. It has a place for each thread of the group, which is null for those that take no part.
using Combine = void (*)(Thread* const* members, unsigned count);

// All but the first two do nothing in an unchecked run.
struct Runtime {
  [[noreturn]] virtual void abandon() = 0;
  [[noreturn]] virtual void fail(const Thread&, unsigned kind, unsigned site, unsigned object = 0, long long index = 0,
                                 long long length = 0) = 0;
  virtual void fail_showing(const Thread&, unsigned kind, unsigned site, const long long (&values)[5]) {}
  virtual void access(Thread&, const void* address, unsigned object, unsigned size, unsigned use, unsigned site) = 0;
  virtual void fence(Thread&, Scope) = 0;
  virtual void expect_uniform(Thread&, u64 value, unsigned site) = 0;

  // What came before a release of an address comes before whatever follows a later acquire of it.
  virtual void release(Thread&, const void* address, Scope) = 0;
  virtual void acquire(Thread&, const void* address, Scope) = 0;

  // An access that the thread only starts. An agent, which is any number from 1 to 65535 within the block, makes it as
  // part of one of its steps, counted from 1. No barrier orders it until some thread has awaited that step or a later
  // one, or has acquired an address that the step was delivered to.
  virtual void access_later(Thread&, const void* address, unsigned size, unsigned use, unsigned site, unsigned agent,
                            unsigned step) = 0;
  virtual void await(Thread&, unsigned agent, unsigned step) = 0;
  virtual void deliver(Thread&, unsigned agent, unsigned step, const void* address, Scope) = 0;

  // An engine's access comes after an ordinary one only with a proxy fence between them. With the scope `block`, the
  // fence covers the accesses to shared memory of the thread and of its `agent`. With `cluster` for shared memory, or
  // `device` for global memory, it covers all that the thread knows of, for the engines that the thread starts.
  virtual void fence_proxy(Thread&, unsigned agent, Scope memory) = 0;

  // The thread, or its agent's step, reaches the shared memory of the block with this rank, which must outlast that.
  virtual void visit(Thread&, unsigned rank, unsigned site, unsigned agent = 0, unsigned step = 0) = 0;
};

struct Grid {
  const unsigned char* arguments;
  const tsuba_buffer* buffers;
  const volatile int* stop;
  Index size, block_size;
};

struct Block {
  const Grid* grid;
  Runtime* runtime;
  unsigned char* shared;  // That of the next block of its cluster is `Kernel::shared_bytes` further on.
  Index index;
  unsigned rank;          // In its cluster.
  unsigned counters[32];  // Zero at first, for state that is in no memory, such as that of named barriers.
};

struct alignas(64) Thread {
  Block* block;
  const volatile int* stop;
  Combine combine;
  Index index;
  unsigned number;  // In its block.
  unsigned resume;  // 0 is the kernel's start.
  unsigned site;
  unsigned mask;
  State state;
  Group group;
  bool orders;  // The meeting orders the accesses of its members.
};

// Memory that a checked run watches. Those of the arguments come first.
struct Object {
  unsigned offset, size;  // In shared memory.
  unsigned element;       // The size of what a report counts in.
  unsigned grain;         // A power of two that divides the address and the size of every access.
  bool written;
};

struct Kernel {
  // Each pair has code for any processor and block, then perhaps faster code. On x86-64 that needs AVX2 and FMA.
  void (*run_block[2])(Block&);  // If no thread ever waits. The faster takes blocks with x below `fast_blocks`.
  void (*run_thread[2])(Thread&);
  unsigned fast_blocks;
  unsigned frame_bytes;
  unsigned watched_bytes;  // The frame's start. What follows has no bearing on whether a wait ends.
  unsigned shared_bytes;
  Index cluster;
  bool polls_atomics;
  unsigned buffers, shared_arrays;
  const Object* objects;
};

// In the order of the manifest's `checks.faults`.
enum Fault : unsigned {
  no_fault,
  out_of_bounds,
  null_pointer,
  index_overflow,
  misaligned,
  assertion,
  division_by_zero,
  race,
  race_of_scopes,
  uninitialized,
  barrier_missed,
  barrier_differs,
  not_uniform,
  warp_differs,
  lane_not_in_mask,
  lane_absent,
  deadlock,
  outside_row,
  outside_view,
  no_such_block,
  extra_arrival,
  unfenced,
  operands_differ,
  block_ended,
  overflow,
  negative_exponent,
  not_contiguous,
  misaligned_operand,
  outside_operand,
};

}  // namespace ts
