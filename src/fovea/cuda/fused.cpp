// Writes a kernel for each fused loop. A thread works on vectors along the last axis; kernels/fused.cuh has the loops
// around them.

#include <algorithm>
#include <numeric>
#include <set>

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

using Kind = Fused::Instruction::Kind;

class LoopWriter {
 public:
  LoopWriter(const Fused& fused, const Specs& inputs) : fused_(fused), inputs_(inputs), last_(fused.space.rank() - 1) {
    for (size_t i = 0; i < fused.outputs.size(); ++i) (fused.outputs[i].reduction ? reductions_ : stores_).push_back(i);
    vector_ = choose_vector();
  }

  bool reduces() const { return !reductions_.empty(); }
  // Both count vectors. A loop with no reduction is all sums of one term.
  // `space` may differ from the loop's own in its first axis, which the code does not depend on.
  int64_t sums(const Shape& space) const { return count_vectors(space, false); }
  int64_t terms(const Shape& space) const { return count_vectors(space, true); }
  bool kept_fastest() const { return !is_reduced(last_); }
  size_t sum_bytes() const { return reductions_.size() * sum_lanes() * size_of(fused_.compute_type); }

  void write(Specialization& kernel) const {
    kernel.type("T", fused_.compute_type).set("kVector", vector_);
    std::set<std::string> functions;
    for (const Fused::Instruction& instruction : fused_.instructions) {
      if (instruction.kind != Kind::apply) continue;
      functions.insert(fmt::format("static __forceinline__ T apply_{}(T a, T b = 0, T c = 0) {{ return {}; }}",
                                   instruction.function->name, instruction.function->formula));
    }
    for (const std::string& function : functions) kernel.declare(function);
    kernel.declare(
        "static __forceinline__ void visit(Operands inputs, Operands outputs, Index sum, Index term, T* sums) {");
    if (fused_.space.count() > 0) write_visit(kernel);
    kernel.declare("}");
    if (reduces()) write_reduction(kernel);
  }

 private:
  bool is_reduced(int axis) const { return reduces() && fused_.reduced[axis]; }
  int64_t vectors_along(const Shape& space, int axis) const { return space[axis] / (axis == last_ ? vector_ : 1); }
  int64_t count_vectors(const Shape& space, bool reduced) const {
    int64_t count = 1;
    for (int axis = 0; axis <= last_; ++axis) count *= is_reduced(axis) == reduced ? vectors_along(space, axis) : 1;
    return count;
  }
  int sum_lanes() const { return kept_fastest() ? vector_ : 1; }

  // Sixteen bytes of the widest type that streams through the loop.
  int choose_vector() const {
    size_t widest = 0;
    for (const TensorSpec& input : inputs_) {
      if (input.shape.count() >= fused_.space.count()) widest = std::max(widest, size_of(input.dtype));
    }
    for (const int output : stores_) widest = std::max(widest, size_of(fused_.outputs[output].spec.dtype));
    return vector_width(fused_.space[last_], widest == 1 || widest == 2 ? DType::bfloat16 : DType::float32);
  }

  std::string element(const Strides& strides, int64_t offset) const {
    if (!reduces() && strides == contiguous_strides(fused_.space)) return fmt::format("{} + sum * kVector", offset);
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
    const Strides& strides = instruction.strides;
    const std::string source =
        fmt::format("operand<{}>(inputs, {}) + ({})", type_name(inputs_[instruction.input].dtype), instruction.input,
                    element(strides, instruction.offset));
    if (!is_vector(value)) return fmt::format("const T v{} = T(*({}));", value, source);
    const auto is_aligned = [&](int64_t distance) { return distance % vector_ == 0; };
    if (strides[last_] == 1 && is_aligned(instruction.offset) &&
        std::all_of(strides.begin(), strides.end() - 1, is_aligned)) {
      return fmt::format("T v{0}[kVector]; load(v{0}, {1});", value, source);
    }
    return fmt::format("T v{0}[kVector]; gather(v{0}, {1}, Index({2}));", value, source, strides[last_]);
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
  void write_visit(Specialization& kernel) const {
    kernel.declare("  Index kept = sum;");
    for (int axis = last_; axis >= 0; --axis) {
      const char* index = is_reduced(axis) ? "term" : "kept";
      bool outermost = true;
      for (int outer = 0; outer < axis; ++outer) outermost &= is_reduced(outer) != is_reduced(axis);
      kernel.declare(
          fmt::format("  const Index i{} = {}{};", axis,
                      outermost ? index : fmt::format("take({}, {})", index, vectors_along(fused_.space, axis)),
                      axis == last_ ? " * kVector" : ""));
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
      kernel.declare(fmt::format("    out{}[lane] = {};", output, value_name(fused_.outputs[output].value)));
    }
    for (size_t i = 0; i < reductions_.size(); ++i) {
      const std::string slot = fmt::format("{}{}", i * sum_lanes(), kept_fastest() ? " + lane" : "");
      kernel.declare(fmt::format("    sums[{0}] = combine({0}, sums[{0}], {1});", slot,
                                 value_name(fused_.outputs[reductions_[i]].value)));
    }
    kernel.declare("  }");
    for (const int output : stores_) {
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
    kernel.set("kValues", reductions_.size() * lanes).set("kInFlight", stores_.empty() ? 4 : 1);
    kernel.declare(fmt::format("static constexpr bool is_maximum(int value) {{ return {}; }}", maxima));
    kernel.declare(
        "static __forceinline__ T identity(int value) { return is_maximum(value) ? negative_infinity() : 0; }");
    kernel.declare(
        "static __forceinline__ T combine(int value, T a, T b) { return is_maximum(value) ? larger_or_nan(a, b) : a + "
        "b; }");
    kernel.declare("static __forceinline__ void finish(Operands outputs, Index sum, const T* sums) {");
    for (size_t i = 0; i < reductions_.size(); ++i) {
      kernel.declare(fmt::format("  store_sums<{0}>({1} + sum * {0}, sums + {2});", lanes,
                                 output_pointer(reductions_[i]), i * lanes));
    }
    kernel.declare("}");
  }

  const Fused& fused_;
  const Specs& inputs_;
  int last_, vector_ = 1;
  std::vector<int> reductions_, stores_;  // positions among the outputs
};

}  // namespace

Work plan_fused(const Hardware& hardware, const Fused& fused, const Step& step) {
  const LoopWriter loop(fused, step.input_specs);
  Specialization kernel(step, "fused.cuh", loop.reduces() ? "reduce_elements" : "map_elements");
  loop.write(kernel);
  const int64_t sums = loop.sums(fused.space), terms = loop.terms(fused.space);
  if (!loop.reduces()) return kernel.on_threads(sums);
  return kernel.reducing({hardware, sums, terms, {.kept_fastest = loop.kept_fastest()}}, loop.sum_bytes());
}

Work plan_fused_batch(const Hardware& hardware, const FusedBatch& batch, const Step& step) {
  const auto smaller = [](const Fused& a, const Fused& b) { return a.space[0] < b.space[0]; };
  const auto largest = std::max_element(batch.loops.begin(), batch.loops.end(), smaller);
  const int64_t inputs_each = step.input_specs.size() / batch.loops.size();
  const auto first_input = step.input_specs.begin() + (largest - batch.loops.begin()) * inputs_each;
  const Specs inputs(first_input, first_input + inputs_each);
  const LoopWriter loop(*largest, inputs);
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
  kernel.set("kJobs", jobs.size()).set("kReduces", loop.reduces());
  Work work =
      kernel.set("kKeptFastest", shared.kept_fastest).set("kReducedThreads", shared.reduced_threads).on_blocks(blocks);
  work.scratch_bytes = scratch_bytes;
  work.table = bytes_of(jobs) + bytes_of(std::vector<uint32_t>(counters));
  return work;
}

}  // namespace fovea::cuda
