// Where a kernel on CUDA records a fault, outside a checked run. Each paragraph defines one name.

// The address of a `tsuba_record` of cpu_interface.h, in the host's memory. The low bit asks for a trap as well.
struct fault_record { unsigned long long address; };

__device__ inline volatile unsigned* words_of(fault_record faults) {
  return (unsigned*)__cvta_global_to_generic(faults.address & ~1ull);
}

// It traps if the launch asked for that. The record may be that of an earlier launch, which did not.
__device__ inline bool has_fault(fault_record faults) {
  const bool is_recorded = words_of(faults)[0];
  if (is_recorded && faults.address & 1) __trap();
  return is_recorded;
}

// It has no fence, because one fence anywhere in a kernel makes every atomic there wait for a result. The host reads
// the record only once the kernel has ended, and a trap waits until the last word can be read back.
__device__ inline void record_fault(fault_record faults, unsigned kind, unsigned site, unsigned object, long long index,
                                    long long length) {
  constexpr int claimed = 20, number = 21, bell = 11;
  volatile unsigned* words = words_of(faults);
  volatile unsigned long long* pairs = (volatile unsigned long long*)words;
  // Millions of threads may come here, and the host's memory is slow. Most of them find the claim in their cache.
  unsigned lanes_before, is_claimed;
  asm volatile("mov.u32 %0, %%lanemask_lt;" : "=r"(lanes_before));
  const unsigned lanes = __activemask();
  asm volatile("ld.ca.u32 %0, [%1];" : "=r"(is_claimed) : "l"(words + claimed) : "memory");
  if (!is_claimed && !(lanes & lanes_before) && !atomicExch((unsigned*)words + claimed, 1 + (faults.address & 1))) {
    const unsigned fields[] = {object, site, blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z};
    for (int at = 0; at < 8; ++at) words[1 + at] = fields[at];
    pairs[8] = index;
    pairs[9] = length;
    volatile unsigned* first = (unsigned*)__cvta_global_to_generic(pairs[bell]);
    if (!*first) *first = words[number];
    words[0] = kind;
  }
  if (!(faults.address & 1)) return;
  __syncwarp(lanes);
  while (!words[0] && words[claimed]) __nanosleep(100000);
  if constexpr (!traps_inline) __trap();
  // A trap would keep a role from the registers that `setmaxnreg` gave it, and an exit would serialize its products.
  // So this ends the kernel by a store past the end of shared memory, and at an odd address.
  for (;;) asm volatile("st.volatile.shared.u32 [%0], 0;" : : "r"(0xfffff1) : "memory");
}
