// What the tensor cores and the copy engine need on CUDA. Each paragraph defines one name.

// The driver's CUtensorMap.
struct alignas(64) tensor_map { unsigned long long words[16]; };

// Emits nothing, but the compiler must assume that the sums change here, so it moves none of their uses across it.
__device__ inline void pin(float& sum) { asm volatile("" : "+f"(sum) : : "memory"); }
__device__ inline void pin(int& sum) { asm volatile("" : "+r"(sum) : : "memory"); }
template <class T, int N> __device__ inline void pin(T (&sums)[N]) {
#pragma unroll
  for (int at = 0; at < N; ++at) pin(sums[at]);
}

// A `tmaLoad` from an empty tensor, which has no map. A plain bulk copy brings zeros, and tells the barrier as usual.
template <unsigned Count, bool Multicast, class T>
__device__ inline void load_zeros(T* tile, const void* barrier, unsigned short blocks) {
  alignas(16) static unsigned char zeros[Count * sizeof(T)];
  const auto from = __cvta_generic_to_global(zeros);
  const unsigned to = __cvta_generic_to_shared(tile), told = __cvta_generic_to_shared(barrier);
  if constexpr (Multicast) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1], %2, [%3], %4;"
                 : : "r"(to), "l"(from), "n"(sizeof zeros), "r"(told), "h"(blocks) : "memory");
  } else {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 : : "r"(to), "l"(from), "n"(sizeof zeros), "r"(told) : "memory");
  }
}

// Copies this many bytes from a swizzled row and moves `column` on, if so many are left.
template <int Bytes, class T> __device__ inline void copy_piece(T* to, const T* from, int turn, int& column, int end) {
  using Piece = typename integer_of<Bytes>::type;
  constexpr int length = Bytes / sizeof(T);
  if (!length || column + length > end) return;
  *(Piece*)(to + column) = *(const Piece*)(from + (column ^ turn));
  column += length;
}

// A `tmaStore` that the thread makes itself. The operands are the coordinates, and the tensor's data, sizes and strides.
template <int Rank, int RowAxis, int Rows, int Columns, int Swizzle, int Adds, class T, class... Operands>
__device__ inline void store_edge(const T* tile, Operands... operands) {
  const long long all[] = {(long long)operands...};
  const long long *at = all, *sizes = all + Rank + 1, *strides = sizes + Rank;
  __builtin_assume(__isShared(tile));
  const auto clip = [](long long index, int length) { return (int)min(max(index, 0ll), (long long)length); };
  const int first = clip(-at[Rank - 1], Columns), end = clip(sizes[Rank - 1] - at[Rank - 1], Columns);
#pragma unroll 1
  for (int row = 0; row < Rows && first < end; ++row) {
    T* to = (T*)all[Rank] + at[Rank - 1];
    bool is_inside = true;
#pragma unroll
    for (int axis = 0; axis < Rank - 1; ++axis) {
      const unsigned index = (unsigned)at[axis] + (axis == RowAxis ? row : 0);
      is_inside &= index < (unsigned)sizes[axis];
      to += index * strides[axis];
    }
    if (!is_inside) continue;
    const T* from = tile + row * Columns;
    const int turn = Swizzle ? (__cvta_generic_to_shared(from) >> 3 & (Swizzle - 16)) / sizeof(T) : 0;
    int column = first;
    if constexpr (Adds) {
#pragma unroll 1
      for (; column < end; ++column) atomicAdd(to + column, from[column ^ turn]);
    }
#pragma unroll 1
    while (column + 16 / (int)sizeof(T) <= end) copy_piece<16>(to, from, turn, column, end);
    copy_piece<8>(to, from, turn, column, end);
    copy_piece<4>(to, from, turn, column, end);
    copy_piece<2>(to, from, turn, column, end);
    copy_piece<1>(to, from, turn, column, end);
  }
  // What follows may take these accesses for the copy engine's.
  asm volatile("fence.proxy.async.shared::cta; fence.proxy.async.global;" ::: "memory");
}

// Inlined, the store would cost the usual path registers and misses in the instruction cache. `Number` gives each call
// its own copy, as the assembler cannot fit one function to two roles that `setmaxnreg` gives different registers.
template <int Number, int... Box, class... Operands>
__device__ __noinline__ inline void store_edge_apart(Operands... operands) {
  store_edge<Box...>(operands...);
}
