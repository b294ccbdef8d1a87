// A checked kernel's guards on the CPU. Each paragraph defines one name, and may use those of guards.h.

// One copy serves every access, which halves the time to compile.
__attribute__((noinline)) inline unsigned char* guard_access(Thread& self, const place& at, unsigned size,
                                                             unsigned align, unsigned use, unsigned site) {
  Runtime& runtime = *self.block->runtime;
  if (const unsigned kind = fault_at(at, size, align)) {
    runtime.fail(self, kind, site, at.object, index_at(at, kind), (at.high - at.low) / at.stride);
  }
  if (use) runtime.access(self, address_at(at), at.object, size, use, site);
  return address_at(at);
}

template <class T> __device__ inline T guard_divisor(Thread& self, T divisor, unsigned site) {
  if (!divisor) self.block->runtime->fail(self, division_by_zero, site);
  return divisor;
}

__device__ inline void guard_assertion(Thread& self, bool holds, unsigned site) {
  if (!holds) self.block->runtime->fail(self, assertion, site);
}

template <class T> __device__ inline T guard_uniform(Thread& self, T value, unsigned site) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  self.block->runtime->expect_uniform(self, bits, site);
  return value;
}
