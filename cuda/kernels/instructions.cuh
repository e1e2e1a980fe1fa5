#pragma once

// Everything that is written in PTX. The tests' host shim has a file of the same name that does the same in C++.

template <typename T>
__forceinline__ T* aligned_as(const void* address) {
  return static_cast<T*>(const_cast<void*>(address));
}

__forceinline__ void* dynamic_shared_memory() {
  extern __shared__ __align__(16) unsigned char memory[];
  return memory;
}

// Two bfloat16, rounded to nearest even.
__forceinline__ unsigned pack_bfloat16(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto rounded = [](float value) {
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fc0U : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
  };
  return rounded(low) | rounded(high) << 16;
#endif
}

// One instruction each, good to a bit or two. Denormal numbers become zero, which saves the scaling around them.
__forceinline__ float rough_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__forceinline__ float rough_inverse(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Starts a copy of 4, 8 or 16 bytes to shared memory, which takes no register. If the source is not `present`, it is
// not read, and zeros arrive. Needs sm_80.
template <int kBytes>
__forceinline__ void start_copy(void* shared, const void* global, bool present) {
  const unsigned target = __cvta_generic_to_shared(shared), given = present ? kBytes : 0;
  const unsigned long long source = __cvta_generic_to_global(global);
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(given) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(target), "l"(source), "n"(kBytes), "r"(given)
                 : "memory");
  }
}

// Returns when all copies that the block has started are there.
__forceinline__ void finish_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

// The warp loads four 8 x 8 matrices of 16-bit values from shared memory. Lanes 8i to 8i + 7 point at the rows of
// matrix i. A lane receives row lane / 4, columns 2 (lane % 4) and the next, of each matrix or of its transpose.
template <bool kTransposed>
__forceinline__ void load_matrices(unsigned (&pairs)[4], const void* row) {
  const unsigned address = __cvta_generic_to_shared(row);
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
  }
}

// The warp adds a 16 x 16 matrix times a 16 x 8 one, of bfloat16, to four sums in each lane. Needs sm_80.
__forceinline__ void mma_16x8x16(float* sums, const unsigned (&a)[4], unsigned b_low, unsigned b_high) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high));
}
