// The guards on the CPU. Each paragraph defines one name, and may use those of places.h.

// It takes the place in parts, as a whole one would be built in memory before every access.
[[noreturn]] __attribute__((noinline, cold)) inline void refuse_access(
    Thread& self, unsigned char* origin, long long offset, long long low, long long high, long long first,
    long long last, unsigned stride, unsigned object, bool is_lost, unsigned size, unsigned align, unsigned site) {
  const place at = {origin, offset, low, high, first, last, stride, object, is_lost};
  const unsigned kind = fault_at(at, size, align);
  self.block->runtime->fail(self, kind, site, at.object, index_at(at, kind), (at.high - at.low) / at.stride);
  __builtin_unreachable();
}

__device__ inline unsigned char* access(Thread& self, place at, unsigned size, unsigned align, unsigned use,
                                        unsigned site) {
  if (fault_at(at, size, align)) {
    refuse_access(self, at.origin, at.offset, at.low, at.high, at.first, at.last, at.stride, at.object, at.is_lost,
                  size, align, site);
  }
  if (use) self.block->runtime->access(self, address_at(at), at.object, size, use, site);
  return address_at(at);
}

[[noreturn]] __attribute__((noinline, cold)) inline void stop(Thread& self, unsigned kind, unsigned site,
                                                              unsigned object, long long index, long long length) {
  self.block->runtime->fail(self, kind, site, object, index, length);
  __builtin_unreachable();
}

template <class... V> inline void guard_assert(Thread& self, unsigned kind, unsigned site, bool holds, V... values) {
  if (!holds) self.block->runtime->fail_showing(self, kind, site, {values...});
}

template <class T> __device__ inline T guard_uniform(Thread& self, T value, unsigned site) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  self.block->runtime->expect_uniform(self, bits, site);
  return value;
}
