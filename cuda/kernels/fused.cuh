#pragma once

// The loops around the code that fused.cpp generates. P::visit does one vector of neighbouring elements.

#include "attached.cuh"
#include "reduce.cuh"

template <typename T>
__forceinline__ T larger_or_nan(T a, T b) {
  return a > b || a != a ? a : b;
}

template <typename P, typename Index>
__forceinline__ void map_elements(Operands operands, Index vector) {
  P::visit(operands, operands + P::kOutput, vector, 0, nullptr);
  float unused[P::kVector];  // what follows reads the outputs back
  follow_up<P>(operands, vector * P::kVector, unused);
}

template <typename P>
__forceinline__ void reduce_loop(Operands inputs, Operands outputs, const Share<typename P::Index>& share) {
  using Index = typename P::Index;
  using T = typename P::T;
  reduce_share<P, P, T, P::kValues, P::kInFlight>(
      share, [&](Index sum, Index term, T* sums) { P::visit(inputs, outputs, sum, term, sums); },
      [&](Index sum, const T* sums) {
        P::finish(outputs, sum, sums);
        float unused[P::kLanes];  // what follows reads the sums back
        follow_up<P>(inputs, sum * P::kLanes, unused);
      });
}

template <typename P>
__forceinline__ void reduce_elements(Operands operands) {
  reduce_loop<P>(operands, operands + P::kOutput, own_share<P>(operands));
}

// One loop of a batch. The table holds these, and then the reductions' counters.
struct Job {
  int first_block, sums, terms, splits, scratch_offset, first_counter;
};

template <typename P>
__forceinline__ void run_batch(Operands operands) {
  Job* jobs = operand<Job>(operands, P::kTable);
  int own = 0;
#pragma unroll
  for (int left = P::kJobs; left > 1; left -= left / 2) {
    if (jobs[own + left / 2].first_block <= blockIdx.x) own += left / 2;
  }
  const Job job = jobs[own];
  const int block = blockIdx.x - job.first_block;
  const Operands inputs = operands + own * (P::kOutput / P::kJobs);
  const Operands outputs = operands + P::kOutput + own * ((P::kScratch - P::kOutput) / P::kJobs);
  if constexpr (P::kReduces) {
    reduce_loop<P>(inputs, outputs,
                   {job.sums, job.terms, job.splits, block, operand<char>(operands, P::kScratch) + job.scratch_offset,
                    reinterpret_cast<unsigned*>(jobs + P::kJobs) + job.first_counter});
  } else if (const int vector = block * kBlockThreads + threadIdx.x; vector < job.sums) {
    P::visit(inputs, outputs, vector, 0, nullptr);
  }
}
