// The C interface of the CPU device, and the records of faults that a kernel on any device shares with its host.
//
// A CPU variant of the manifest names two libraries. `binary` exports `const void* SYMBOL(void)`, which gives the
// kernel, and the same for its general form. `runtime` exports the functions below, and is loaded once for each
// `runtime_sha256`.
//
// A checked CUDA variant has the global `tsubaChecks`: a `tsuba_fault`, then the buffers. The host writes it, with
// the fault zeroed, before each launch, and reads the fault back when the kernel has ended.

// The memory behind a pointer argument. A checked launch has one for each, in the manifest's order; null is all zero.
struct tsuba_buffer {
  unsigned long long low, high;  // The address of its lowest byte, and the one after its highest.
  // Null if every byte holds a value. Else one flag for each byte from `low` on, which the kernel sets as it writes.
  // The host owns the flags: zero for a new buffer, set by a fill or an upload, and copied along by a copy. It drops
  // them when an unchecked kernel or another library may write to the buffer.
  unsigned char* defined;
};

struct tsuba_actor {
  unsigned site;  // In the variant's `checks.sites`.
  unsigned block[3], thread[3];
};

// 80 bytes. `checks.faults[kind - 1]` has its code, and a message with a place for each of these fields.
// If its site has `parts`, the last 40 bytes hold the values that those name instead.
struct tsuba_fault {
  unsigned kind;    // 0 if there is no fault.
  unsigned object;  // In `checks.objects`.
  struct tsuba_actor actor, other;
  long long index, length;
};

// 96 bytes of mapped host memory, which a CUDA kernel with guards gets the address of. The host zeroes `fault` and
// `claimed` at first, and again after a fault, once the device is idle.
struct tsuba_record {
  struct tsuba_fault fault;  // Its `kind` is written last.
  unsigned claimed;          // The thread that sets it fills the record. It is 2 if a trap follows, and else 1.
  unsigned number;           // Not 0. It tells the host's records apart.
  unsigned long long bell;   // The address of a word that they share. If that is 0, a fault puts `number` there.
};

// 72 bytes. It, and all that it points to, must stay in place until `tsuba_finish` has returned.
struct tsuba_launch {
  const void* kernel;
  const void* arguments;               // Packed as the manifest says.
  const struct tsuba_buffer* buffers;  // Only a checked kernel reads them.
  const unsigned* cores;               // Null, or the core that each of the `threads` is bound to.
  void* job;                           // Null at first. The run-time's own.
  unsigned grid[3], block[3];          // None is 0.
  unsigned threads;                    // The most to use, or 0 for one a core. A checked run uses one.
  unsigned reserved;                   // 0.
};

enum tsuba_status {
  TSUBA_DONE,
  TSUBA_FAULT,         // A guard failed. The fault record says which.
  TSUBA_CANCELLED,
  TSUBA_STUCK,         // An unchecked kernel's threads wait for each other for ever.
  TSUBA_NO_RESOURCES,  // The system refused memory or a thread.
  TSUBA_NO_CORE,       // The system refused one of `cores`.
};

#ifdef __cplusplus
extern "C" {
#endif

// Starts the kernel on the run-time's threads, and returns. Launches may run at once, from any threads.
void tsuba_start(struct tsuba_launch* launch);

// Gives 1 when the kernel has ended, or 0 after that time, so that a host can look at its signals. -1 is for ever.
int tsuba_wait(struct tsuba_launch* launch, int milliseconds);

// Asks the kernel to stop soon, and returns. Any thread may call it until `tsuba_finish` is called.
void tsuba_cancel(struct tsuba_launch* launch);

// Waits, frees the job and gives a `tsuba_status`. With no job it gives TSUBA_CANCELLED.
int tsuba_finish(struct tsuba_launch* launch, struct tsuba_fault* fault);

#ifdef __cplusplus
}
#endif
