#pragma once

#include <numeric>

#include "fovea/cuda/work.h"

namespace fovea::cuda {

// Writes a fused loop as CUDA C++. A thread works on vectors along the last axis; kernels/fused.cuh and
// kernels/attached.cuh have the code around them.
class LoopWriter {
 public:
  // For a loop that is not attached to a kernel, `part` gives only the inputs.
  LoopWriter(const Fused& fused, WithLoops::Part part) : fused_(fused), part_(std::move(part)) {
    for (size_t i = 0; i < fused.outputs.size(); ++i) (fused.outputs[i].reduction ? reductions_ : stores_).push_back(i);
    for (const Fused::Instruction& load : fused.instructions) {
      if (load.kind == Kind::load && load.input == part_.input_at_hand) order_ = load.strides;
    }
    vector_ = choose_vector();
  }

  // Has a thread work on at most this many elements at a time, a power of two.
  void limit_vector(int widest) { vector_ = std::min(vector_, widest); }

  // Both count vectors. A loop with no reduction is all sums of one term.
  // `space` may differ from the loop's own in its first axis, which the code does not depend on.
  int64_t sums(const Shape& space) const { return count_vectors(space, false); }
  int64_t terms(const Shape& space) const { return count_vectors(space, true); }
  bool kept_fastest() const { return !is_reduced(last_); }
  size_t sum_bytes() const { return reductions_.size() * sum_lanes() * size_of(fused_.compute_type); }

  void write(Specialization& kernel) const {
    write_visit(kernel.set("kVector", vector_));
    if (!reductions_.empty()) write_reduction(kernel);
  }

  // Only the work on one vector, whose width `kVector` is declared elsewhere.
  // `held` is in registers: a reduction's sums, or what an attached loop and its kernel pass to each other.
  void write_visit(Specialization& kernel) const {
    kernel.type("T", fused_.compute_type);
    std::set<std::string> functions;
    for (const Fused::Instruction& instruction : fused_.instructions) {
      if (instruction.kind != Kind::apply) continue;
      functions.insert(fmt::format("static __forceinline__ T apply_{}(T a, T b = 0, T c = 0) {{ return {}; }}",
                                   instruction.function->name, instruction.function->formula));
    }
    for (const std::string& function : functions) kernel.declare(function);
    kernel.declare(
        "static __forceinline__ void visit(Operands inputs, Operands outputs, Index sum, Index term, T* held) {");
    if (fused_.space.count() > 0) write_body(kernel);
    kernel.declare("}");
  }

 private:
  using Kind = Fused::Instruction::Kind;

  bool is_reduced(int axis) const { return !reductions_.empty() && fused_.reduced[axis]; }
  bool is_in_memory(size_t operand) const { return part_.slots.empty() || part_.slots[operand] >= 0; }
  int sum_lanes() const { return kept_fastest() ? vector_ : 1; }

  int64_t count_vectors(const Shape& space, bool reduced) const {
    int64_t count = 1;
    for (int axis = 0; axis <= last_; ++axis) {
      if (is_reduced(axis) == reduced) count *= space[axis] / (axis == last_ ? vector_ : 1);
    }
    return count;
  }

  // Sixteen bytes of the widest type that streams through the loop.
  int choose_vector() const {
    size_t widest = 0;
    for (const TensorSpec& input : part_.inputs) {
      if (input.shape.count() >= fused_.space.count()) widest = std::max(widest, size_of(input.dtype));
    }
    for (const int output : stores_) widest = std::max(widest, size_of(fused_.outputs[output].spec.dtype));
    return vector_width(fused_.space[last_], widest == 1 || widest == 2 ? DType::bfloat16 : DType::float32);
  }

  std::string element(const Strides& strides, int64_t offset) const {
    if (reductions_.empty() && strides == order_) return fmt::format("{} + sum * kVector", offset);
    std::string text = std::to_string(offset);
    for (int axis = 0; axis <= last_; ++axis) {
      if (strides[axis] != 0) text += fmt::format(" + i{} * {}", axis, strides[axis]);
    }
    return text;
  }

  std::string output_pointer(int output) const {
    return fmt::format("operand<{}>(outputs, {})", type_name(fused_.outputs[output].spec.dtype), output);
  }

  // Whether the value is an array with an element for each lane, rather than one number.
  bool is_vector(int value) const {
    const Fused::Instruction& instruction = fused_.instructions[value];
    return instruction.kind == Kind::load && instruction.strides[last_] != 0;
  }

  std::string value_name(int value) const { return fmt::format("v{}{}", value, is_vector(value) ? "[lane]" : ""); }

  std::string load(int value) const {
    const Fused::Instruction& instruction = fused_.instructions[value];
    if (!is_in_memory(instruction.input)) return fmt::format("const T* v{} = held;", value);
    const Strides& strides = instruction.strides;
    const std::string source =
        fmt::format("operand<{}>(inputs, {}) + ({})", type_name(part_.inputs[instruction.input].dtype),
                    instruction.input, element(strides, instruction.offset));
    if (!is_vector(value)) return fmt::format("const T v{} = T(*({}));", value, source);
    int64_t alignment = std::gcd(instruction.offset, 8);
    for (int axis = 0; axis < last_; ++axis) alignment = std::gcd(alignment, strides[axis]);
    return fmt::format("T v{0}[kVector]; gather<Index({1}), {2}>(v{0}, {3});", value, strides[last_], alignment,
                       source);
  }

  std::string expression(const Fused::Instruction& instruction) const {
    if (instruction.kind == Kind::constant) return literal(instruction.constant);
    std::string arguments;
    for (const int operand : instruction.operands) arguments += (arguments.empty() ? "" : ", ") + value_name(operand);
    const bool rounds = instruction.function == &scalar_function("cast");
    return fmt::format("{}(apply_{}({}))", rounds ? type_name(instruction.dtype) : "", instruction.function->name,
                       arguments);
  }

  // All loads come before all stores, since an output may take an input's place.
  void write_body(Specialization& kernel) const {
    kernel.declare("  Index kept = sum;");
    for (int axis = last_; axis >= 0; --axis) {
      const char *index = is_reduced(axis) ? "term" : "kept", *lanes = axis == last_ ? "kVector" : "1";
      bool outermost = true;
      for (int outer = 0; outer < axis; ++outer) outermost &= is_reduced(outer) != is_reduced(axis);
      std::string place = outermost ? index : fmt::format("take({}, {} / {})", index, fused_.space[axis], lanes);
      if (order_ != contiguous_strides(fused_.space))
        place = fmt::format("sum * kVector / {} % {} / {}", order_[axis], fused_.space[axis], lanes);
      kernel.declare(fmt::format("  const Index i{} = {} * {};", axis, place, lanes));
    }
    for (int value = 0; value < fused_.instructions.size(); ++value) {
      if (fused_.instructions[value].kind == Kind::load) kernel.declare("  " + load(value));
    }
    for (const int output : stores_) kernel.declare(fmt::format("  T out{}[kVector];", output));

    kernel.declare("#pragma unroll").declare("  for (int lane = 0; lane < kVector; ++lane) {");
    for (int value = 0; value < fused_.instructions.size(); ++value) {
      const Fused::Instruction& instruction = fused_.instructions[value];
      if (instruction.kind != Kind::load)
        kernel.declare(fmt::format("    const T v{} = T({});", value, expression(instruction)));
    }
    for (const int output : stores_) {
      kernel.declare(fmt::format("    out{}[lane] = {}{};", output, output == part_.fed_output ? "held[lane] = " : "",
                                 value_name(fused_.outputs[output].value)));
    }
    for (size_t i = 0; i < reductions_.size(); ++i) {
      const std::string slot = fmt::format("{}{}", i * sum_lanes(), kept_fastest() ? " + lane" : "");
      kernel.declare(fmt::format("    held[{0}] = combine({0}, held[{0}], {1});", slot,
                                 value_name(fused_.outputs[reductions_[i]].value)));
    }
    kernel.declare("  }");
    for (const int output : stores_) {
      if (!is_in_memory(part_.inputs.size() + output)) continue;
      kernel.declare(fmt::format("  store({} + ({}), out{});", output_pointer(output),
                                 element(contiguous_strides(fused_.space), 0), output));
    }
  }

  void write_reduction(Specialization& kernel) const {
    const int lanes = sum_lanes();
    std::string maxima = "false";
    for (size_t i = 0; i < reductions_.size(); ++i) {
      if (fused_.outputs[reductions_[i]].reduction == Reduction::max)
        maxima += fmt::format(" || value / {} == {}", lanes, i);
    }
    // A store keeps later loads from starting early, so unrolling would gain nothing.
    kernel.set("kValues", reductions_.size() * lanes).set("kLanes", lanes).set("kInFlight", stores_.empty() ? 4 : 1);
    kernel.declare(fmt::format("static constexpr bool is_maximum(int value) {{ return {}; }}", maxima));
    kernel.declare(
        "static __forceinline__ T identity(int value) { return is_maximum(value) ? negative_infinity() : 0; }");
    kernel.declare(
        "static __forceinline__ T combine(int value, T a, T b) { return is_maximum(value) ? larger_or_nan(a, b) : a + "
        "b; }");
    kernel.declare("static __forceinline__ void finish(Operands outputs, Index sum, const T* sums) {");
    for (size_t i = 0; i < reductions_.size(); ++i) {
      kernel.declare(fmt::format("  store({} + sum * kLanes, *aligned_as<T[kLanes]>(sums + {}));",
                                 output_pointer(reductions_[i]), i * lanes));
    }
    kernel.declare("}");
  }

  const Fused& fused_;
  WithLoops::Part part_;
  Strides order_ = contiguous_strides(fused_.space);  // in which the elements are numbered
  int last_ = fused_.space.rank() - 1, vector_ = 1;
  std::vector<int> reductions_, stores_;  // positions among the outputs
};

}  // namespace fovea::cuda
