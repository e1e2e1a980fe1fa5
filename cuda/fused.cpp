// A kernel for each fused loop, or batch of them.

#include "fovea/cuda/families.h"
#include "fovea/cuda/loop_writer.h"

namespace fovea::cuda {

Work plan(Planner& planner, const Fused& fused, const Step& step) {
  const Hardware& hardware = planner.gpu.hardware();
  const LoopWriter loop(fused, {.inputs = step.input_specs});
  const auto specialize = [&](int widest_vector) {
    LoopWriter limited = loop;
    limited.limit_vector(widest_vector);
    Specialization kernel(step, "fused.cuh", fused.reduces() ? "reduce_elements" : "map_elements");
    limited.write(kernel);
    return VectorSums{kernel, limited.sums(fused.space), limited.sum_bytes()};
  };
  const int64_t terms = loop.terms(fused.space);
  if (fused.reduces() && loop.kept_fastest()) return sum_over_pixels(hardware, terms, specialize);
  auto [kernel, sums, sum_bytes] = specialize(8);
  if (!fused.reduces()) return kernel.on_threads(sums);
  return kernel.reducing({hardware, sums, terms, {.kept_fastest = false}}, sum_bytes);
}

Work plan(Planner& planner, const FusedBatch& batch, const Step& step) {
  const Hardware& hardware = planner.gpu.hardware();
  const auto smaller = [](const Fused& a, const Fused& b) { return a.space[0] < b.space[0]; };
  const auto largest = std::max_element(batch.loops.begin(), batch.loops.end(), smaller);
  const int64_t inputs_each = batch.inputs_each;
  const auto first_input = step.input_specs.begin() + (largest - batch.loops.begin()) * inputs_each;
  const LoopWriter loop(*largest, {.inputs = Specs(first_input, first_input + inputs_each)});
  const ReductionLayout::Options options{.kept_fastest = loop.kept_fastest()};
  const ReductionLayout shared(hardware, loop.sums(largest->space), loop.terms(largest->space), options);

  struct Job {  // as in kernels/fused.cuh
    int32_t first_block, sums, terms, splits, scratch_offset, first_counter;
  };
  std::vector<Job> jobs;
  int32_t blocks = 0, scratch_bytes = 0, counters = 0;
  for (const Fused& member : batch.loops) {
    const ReductionLayout layout(hardware, loop.sums(member.space), loop.terms(member.space), options,
                                 shared.reduced_threads);
    jobs.push_back(
        {blocks, int32_t(layout.kept), int32_t(layout.reduced), int32_t(layout.splits), scratch_bytes, counters});
    blocks += layout.blocks();
    scratch_bytes += layout.scratch_bytes(loop.sum_bytes());
    counters += layout.counters();
  }

  Specialization kernel(step, "fused.cuh", "run_batch");
  loop.write(kernel);
  kernel.set("kJobs", jobs.size()).set("kReduces", largest->reduces());
  Work work =
      kernel.set("kKeptFastest", shared.kept_fastest).set("kReducedThreads", shared.reduced_threads).on_blocks(blocks);
  work.scratch_bytes = scratch_bytes;
  work.table = bytes_of(jobs) + bytes_of(std::vector<uint32_t>(counters));
  return work;
}

}  // namespace fovea::cuda
