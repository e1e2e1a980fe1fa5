#pragma once

// Where a kernel runs the fused loops that the compiler has attached to it; see WithLoops. With none attached, these
// are a plain load and a plain store.

#include "common.cuh"

// Rounds as a trip through memory would, so that attaching a loop changes no bit.
template <typename Stored, int kCount>
__forceinline__ void round_as(float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = static_cast<Stored>(values[i]);
}

// Runs a loop on the elements from `index` on. Its rows are a multiple of kWidest long.
template <template <int> typename Loop, int kWidest, int kCount, typename Index>
__forceinline__ void run_attached(Operands inputs, Operands outputs, Index index, float (&values)[kCount]) {
  constexpr int kVector = smaller(kWidest, kCount);
  asm volatile("" ::: "memory");  // it may read, as another type, what this thread has just stored
#pragma unroll
  for (int i = 0; i < kCount; i += kVector) Loop<kVector>::visit(inputs, outputs, (index + i) / kVector, 0, values + i);
}

// For an attached concat, which joins the rows of matrices. The threads that have made a row of one part, kOwnWidth
// long, copy the same row of a part to its place. That part is either in memory, or their own and `held` in registers.
template <int kVector, auto kOwnWidth, auto kWidth, auto kPitch, typename T, typename Index>
__forceinline__ void place_part(T* place, const T* part, const float* held, Index vector) {
  using Unit = Pack<T, kVector>;
  const Index row = vector * kVector / kOwnWidth, first = vector * kVector % kOwnWidth;
  place += row * kPitch + first;
  if (held) return store(place, *aligned_as<float[kVector]>(held));
  for (Index done = 0; done < kWidth; done += kOwnWidth) {
    if (first + done < kWidth) *aligned_as<Unit>(place + done) = *aligned_as<Unit>(part + row * kWidth + first + done);
  }
}

// Reads elements of the input that a loop may compute.
template <typename P, typename Stored, int kCount>
__forceinline__ void receive(Operands operands, float (&values)[kCount], const Stored* input, typename P::Index index,
                             bool present) {
  if constexpr (requires { P::before(operands, index, values); }) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = 0;
    if (present) P::before(operands, index, values);
    round_as<Stored>(values);
  } else {
    load(values, input + index, present);
  }
}

// Runs the loops that follow the kernel, once this thread has stored the elements from `index` on.
template <typename P, int kCount>
__forceinline__ void follow_up(Operands operands, typename P::Index index, float (&values)[kCount]) {
  if constexpr (requires { P::after(operands, index, values); }) P::after(operands, index, values);
}

// Gives elements of the first output to memory and to the loops that follow.
template <typename P, typename Stored, int kCount>
__forceinline__ void deliver(Operands operands, typename P::Index index, float (&values)[kCount]) {
  if constexpr (P::kStoresOutput) store(operand<Stored>(operands, P::kOutput) + index, values);
  round_as<Stored>(values);
  follow_up<P>(operands, index, values);
}
