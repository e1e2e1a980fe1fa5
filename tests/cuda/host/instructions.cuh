#pragma once

// What cuda/kernels/instructions.cuh does, written from the descriptions in NVIDIA's PTX manual.

template <typename T>
T* aligned_as(const void* address) {
  if (reinterpret_cast<unsigned long>(address) % alignof(T) != 0) fovea_host_fault("misaligned address");
  return static_cast<T*>(const_cast<void*>(address));
}

inline void* dynamic_shared_memory() { return fovea_host_thread.dynamic_shared_memory; }

inline unsigned pack_bfloat16(float low, float high) {
  const unsigned a = __float_as_uint(low), b = __float_as_uint(high);
  return (low != low ? 0x7fffU : (a + 0x7fffU + (a >> 16 & 1)) >> 16) |
         (high != high ? 0x7fffU : (b + 0x7fffU + (b >> 16 & 1)) >> 16) << 16;
}

inline float rough_exp2(float x) { return __builtin_exp2f(x); }
inline float rough_inverse(float x) { return 1 / x; }

// A copy spoils its target at once and arrives as late as it may, so that a missing barrier on either side shows.
inline struct {
  struct {
    void* target;
    const void* source;
    int bytes;
  } at[128];
  int count;
} started_copies[1024];

template <int kBytes>
void start_copy(void* shared, const void* global, bool present) {
  struct alignas(kBytes) Unit {};
  auto& own = started_copies[threadIdx.x];
  if (own.count == 128) fovea_host_fault("too many copies under way");
  own.at[own.count++] = {aligned_as<Unit>(shared), present ? aligned_as<Unit>(global) : nullptr, kBytes};
  __builtin_memset(shared, 0xff, kBytes);
}

inline void finish_copies() {
  for (auto& own = started_copies[threadIdx.x]; own.count > 0;) {
    const auto [target, source, bytes] = own.at[--own.count];
    source ? __builtin_memcpy(target, source, bytes) : __builtin_memset(target, 0, bytes);
  }
  __syncthreads();
}

template <bool kTransposed>
void load_matrices(unsigned (&pairs)[4], const void* row) {
  struct alignas(16) Row {
    unsigned short at[8];
  };
  HostLane own;
  __builtin_memcpy(&own, aligned_as<Row>(row), sizeof(Row));
  const HostLane* rows = fovea_host_exchange(&own);
  const auto element = [&](int matrix, int down, int across) {
    const unsigned pair = rows[8 * matrix + (kTransposed ? across : down)].words[(kTransposed ? down : across) / 2];
    return pair >> 16 * ((kTransposed ? down : across) % 2) & 0xffff;
  };
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i)
    pairs[i] = element(i, lane / 4, lane % 4 * 2) | element(i, lane / 4, lane % 4 * 2 + 1) << 16;
}

inline void mma_16x8x16(float* sums, const unsigned (&a)[4], unsigned b_low, unsigned b_high) {
  const HostLane own = {{a[0], a[1], a[2], a[3], b_low, b_high}};
  const HostLane* lanes = fovea_host_exchange(&own);
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + 8 * (i / 2), column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 16; k += 2) {
      const unsigned left = lanes[row % 8 * 4 + k % 8 / 2].words[row / 8 + 2 * (k / 8)];
      const unsigned right = lanes[column * 4 + k % 8 / 2].words[4 + k / 8];
      sums[i] += __uint_as_float(left << 16) * __uint_as_float(right << 16) +
                 __uint_as_float(left & 0xffff0000U) * __uint_as_float(right & 0xffff0000U);
    }
  }
}
