// Where a checked kernel on CUDA records a fault. Each paragraph defines one name.
// `checks` is a `tsuba_fault`, and the buffers after it.

__device__ inline bool has_fault(const unsigned long long* checks) { return *(const volatile unsigned*)checks; }

// Whether this fault is the first.
__device__ inline bool record_fault(unsigned long long* checks, unsigned kind, unsigned site, unsigned object,
                                    long long index, long long length) {
  unsigned* words = (unsigned*)checks;
  unsigned before;
  asm volatile("atom.relaxed.gpu.cas.b32 %0, [%1], 0, %2;" : "=r"(before) : "l"(words), "r"(kind) : "memory");
  if (before) return false;
  const unsigned fields[] = {object, site, blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z};
  for (int at = 0; at < 8; ++at) words[1 + at] = fields[at];
  checks[8] = index;
  checks[9] = length;
  return true;
}
