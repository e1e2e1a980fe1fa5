#pragma once

#include "fovea/cuda/work.h"

namespace fovea::cuda {

// Writes a fused loop as CUDA C++. A thread works on vectors along the last axis; kernels/fused.cuh and
// kernels/attached.cuh have the code around them.
class LoopWriter {
 public:
  // The last two are for a loop that is attached to a kernel, and are as in WithLoops.
  LoopWriter(const Fused& fused, const Specs& inputs, std::vector<int> slots = {}, int fed_output = -1);

  // Has a thread work on at most this many elements at a time, a power of two.
  void limit_vector(int widest) { vector_ = std::min(vector_, widest); }

  // Both count vectors. A loop with no reduction is all sums of one term.
  // `space` may differ from the loop's own in its first axis, which the code does not depend on.
  int64_t sums(const Shape& space) const { return count_vectors(space, false); }
  int64_t terms(const Shape& space) const { return count_vectors(space, true); }
  bool kept_fastest() const { return !is_reduced(last_); }
  size_t sum_bytes() const { return reductions_.size() * sum_lanes() * size_of(fused_.compute_type); }

  void write(Specialization& kernel) const;
  // Only the work on one vector, whose width `kVector` is declared elsewhere.
  void write_visit(Specialization& kernel) const;

 private:
  bool is_reduced(int axis) const { return !reductions_.empty() && fused_.reduced[axis]; }
  bool is_in_memory(size_t operand) const { return slots_.empty() || slots_[operand] >= 0; }
  int sum_lanes() const { return kept_fastest() ? vector_ : 1; }
  int64_t count_vectors(const Shape& space, bool reduced) const;
  int choose_vector() const;

  std::string element(const Strides& strides, int64_t offset) const;
  std::string output_pointer(int output) const;
  bool is_vector(int value) const;
  std::string value_name(int value) const;
  std::string load(int value) const;
  std::string expression(const Fused::Instruction& instruction) const;
  void write_body(Specialization& kernel) const;
  void write_reduction(Specialization& kernel) const;

  const Fused& fused_;
  const Specs& inputs_;
  std::vector<int> slots_;
  int fed_output_, last_, vector_ = 1;
  std::vector<int> reductions_, stores_;  // positions among the outputs
};

}  // namespace fovea::cuda
