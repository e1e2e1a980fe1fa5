#include "fovea/cuda/work.h"

#include <cmath>

#include "fovea/cuda/loop_writer.h"
#include "fovea/ops/view.h"

namespace fovea::cuda {

void enqueue(const Gpu& gpu, const Launch& launch, CUfunction function, Operands operands, CUstream stream) {
  // A user's kernel has a parameter for each operand. Ours have one array, which starts at the first.
  std::vector<void*> parameters(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) parameters[i] = const_cast<void**>(&operands[i]);
  gpu.driver().cuLaunchKernel(function, launch.blocks, 1, 1, launch.threads, 1, 1, launch.shared_bytes, stream,
                              parameters.data(), nullptr);
}

const char* type_name(DType dtype) {
  constexpr std::array kNames{"float", "BFloat16", "double", "Byte", "int"};
  return kNames[static_cast<size_t>(dtype)];
}

int vector_width(int64_t length, DType dtype) { return std::gcd(length, std::min<int64_t>(8, 16 / size_of(dtype))); }

std::string literal(double value) {
  if (std::isfinite(value)) return fmt::format("{:a}", value);
  return fmt::format("__uint_as_float({:#x}U)", std::bit_cast<uint32_t>(static_cast<float>(value)));
}

ReductionLayout::ReductionLayout(const Hardware& hardware, int64_t sums, int64_t terms, Options options,
                                 int threads_per_sum)
    : kept(sums), reduced(terms), kept_fastest(options.kept_fastest), reduced_threads(threads_per_sum) {
  const int64_t wanted_blocks = int64_t{hardware.multiprocessors} * options.blocks_per_multiprocessor;
  if (reduced_threads == 0) {
    const int64_t useful = ceil_div(terms, ceil_div(options.least_terms, 2));
    const int64_t wanted = std::min(ceil_div(wanted_blocks * kBlockThreads, sums), useful);
    // Either way, neighbouring threads cover whole cache lines. A few terms of an odd count would leave many idle.
    const int64_t least = kept_fastest || (terms < 8 && terms % 2 == 1) ? 1 : std::min<int64_t>(terms, 32);
    const uint64_t most = kBlockThreads / (kept_fastest ? std::bit_ceil(std::min<uint64_t>(sums, 8)) : 1);
    reduced_threads = std::min(std::bit_ceil<uint64_t>(std::max(wanted, least)), most);
  }
  splits = std::max<int64_t>(1, std::min(wanted_blocks / tiles(), terms / reduced_threads / options.least_terms));
}

Specialization::Specialization(const Step& step, std::string family, std::string function)
    : family_(std::move(family)),
      function_(std::move(function)),
      operand_count_(step.input_specs.size() + step.output_specs.size() + 2) {
  const auto* joined = dynamic_cast<const WithLoops*>(step.primitive.get());
  const auto* fused = dynamic_cast<const Fused*>((joined ? joined->kernel.primitive : step.primitive).get());
  Specs arrays = chained(step.input_specs, step.output_specs);
  for (size_t i = 0; joined && i < joined->loops.size(); ++i)
    append(arrays, chained(joined->loops[i].inputs, joined->loops[i].outputs));
  int64_t largest = fused ? fused->space.count() : 0;
  for (const TensorSpec& spec : arrays) largest = std::max(largest, spec.shape.count());
  // The margin is for indices that are computed before they are found to be out of range.
  declare(largest < (1 << 29) ? "using Index = int;" : "using Index = long long;");
  set("kOutput", step.input_specs.size()).set("kScratch", operand_count_ - 2).set("kTable", operand_count_ - 1);
  set("kStoresOutput", !joined || joined->kernel.slots[step.input_specs.size()] >= 0);
  if (joined) attach(*joined);
}

// As LoopWriter::write_visit. Returns a length of which all parts' rows are multiples.
static int64_t write_concat(Specialization& kernel, const WithLoops::Part& concat) {
  const int axis = dynamic_cast<const Concat&>(*concat.primitive).axis;
  const auto width = [&](const TensorSpec& part) { return Shape(part.shape.begin() + axis, part.shape.end()).count(); };
  kernel.type("T", concat.outputs[0].dtype);
  kernel.declare("static __forceinline__ void visit(Operands parts, Operands whole, Index sum, Index, float* held) {");
  int64_t start = 0, common = 0;
  for (size_t i = 0; i < concat.inputs.size(); start += width(concat.inputs[i++])) {
    kernel.declare(
        fmt::format("  place_part<kVector, {}, {}, {}>(operand<T>(whole, 0) + {}, operand<T>(parts, {}), {}, sum);",
                    width(concat.inputs[concat.input_at_hand]), width(concat.inputs[i]), width(concat.outputs[0]),
                    start, i, concat.slots[i] < 0 ? "held" : "nullptr"));
    common = std::gcd(common, width(concat.inputs[i]));
  }
  kernel.declare("}");
  return common;
}

// The function sees its usual operands, and then each loop's.
void Specialization::attach(const WithLoops& joined) {
  const int scratch = joined.operand_count;
  std::vector<int> slots = chained(joined.kernel.slots, {scratch, scratch + 1});
  operand_count_ = scratch + 2;

  std::string before, after;
  for (const WithLoops::Part& part : joined.loops) {
    const size_t first = slots.size();
    const auto* loop = dynamic_cast<const Fused*>(part.primitive.get());
    declare(fmt::format("template <int kVector> struct Loop{} {{", first));
    if (loop) LoopWriter(*loop, part).write_visit(*this);
    const int64_t row_length = loop ? loop->space[-1] : write_concat(*this, part);
    declare("};");
    (part.fed_output >= 0 ? before : after) +=
        fmt::format("run_attached<Loop{0}, {1}>(operands + {0}, operands + {2}, index, values); ", first,
                    std::gcd(row_length, 8), first + part.inputs.size());
    slots.insert(slots.end(), part.slots.begin(), part.slots.end());
  }
  for (const auto& [name, calls] : {std::pair("before", before), {"after", after}}) {
    if (calls.empty()) continue;
    declare(
        fmt::format("template <int kCount> static __forceinline__ void {}(Operands operands, Index index, "
                    "float (&values)[kCount]) {{ {}}}",
                    name, calls));
  }
  for (const int slot : slots) own_operands_ += slot < 0 ? "nullptr, " : fmt::format("operands.at[{}], ", slot);
}

Specialization& Specialization::set(std::string_view name, int64_t value) {
  return declare(fmt::format("static constexpr Index {} = {};", name, value));
}

Specialization& Specialization::type(std::string_view name, DType dtype) {
  return declare(fmt::format("using {} = {};", name, type_name(dtype)));
}

Specialization& Specialization::declare(std::string_view text) {
  members_ += fmt::format("  {}\n", text);
  return *this;
}

Specialization& Specialization::leave_room_for(int blocks) {
  bounds_ = fmt::format(", {}", blocks);
  return *this;
}

Work Specialization::on_blocks(int64_t blocks, int threads, size_t shared_bytes) const {
  const std::string entry = fmt::format("{}_{}", function_, digest(members_ + own_operands_ + bounds_));
  std::string call = own_operands_.empty() ? "" : fmt::format("void* const own[] = {{{}}};\n  ", own_operands_);
  if (takes_index_) call += "if (const auto index = thread_index<P>(); index < P::kThreads) ";
  call += fmt::format("{}<P>({}{});", function_, own_operands_.empty() ? "operands.at" : "own",
                      takes_index_ ? ", index" : "");
  std::string source = fmt::format(
      "#include \"{0}\"\n"
      "struct P_{1} {{\n{2}}};\n"
      "extern \"C\" __global__ void __launch_bounds__({3}) {1}(const __grid_constant__ Addresses<{4}> operands) {{\n"
      "  using P = P_{1};\n  {5}\n"
      "}}\n",
      family_, entry, members_, std::to_string(threads) + bounds_, operand_count_, call);
  return {.launch = Launch{{entry, std::move(source), family_}, blocks, threads, shared_bytes}};
}

Work Specialization::on_threads(int64_t threads) {
  takes_index_ = true;
  return set("kThreads", threads).on_blocks(ceil_div(threads, kBlockThreads));
}

Specialization& Specialization::lay_out(const ReductionLayout& layout) {
  set("kKept", layout.kept).set("kReduced", layout.reduced).set("kSplits", layout.splits);
  return set("kKeptFastest", layout.kept_fastest).set("kReducedThreads", layout.reduced_threads);
}

Work Specialization::reducing_in_parts(const ReductionLayout& layout) {
  return lay_out(layout).leave_room_for(2).on_blocks(layout.blocks());
}

Work Specialization::reducing(const ReductionLayout& layout, size_t sum_bytes) {
  Work work = lay_out(layout).set("kCounters", layout.counters()).on_blocks(layout.blocks());
  work.scratch_bytes = layout.scratch_bytes(sum_bytes);
  work.table.resize(layout.counters() * sizeof(uint32_t));
  return work;
}

// One block adds up all the parts of its tile of sums, and one thread finishes a whole vector, while the chip waits.
// So the rivals have narrower tiles, with fewer parts to each, or narrower vectors, or no parts at all. Given a
// register budget, the compiler also lets the loads of those parts overlap.
Work sum_over_pixels(const Hardware& hardware, int64_t pixels, const std::function<VectorSums(int)>& specialize) {
  VectorSums usual = specialize(8);
  Work work = usual.kernel.reducing({hardware, usual.sums, pixels, {.kept_fastest = true}}, usual.sum_bytes);
  const auto add_rival = [&](int vector, int threads_per_sum, int blocks) {
    VectorSums rival = specialize(vector);
    const ReductionLayout::Options options{.kept_fastest = true, .blocks_per_multiprocessor = blocks, .least_terms = 4};
    const ReductionLayout layout(hardware, rival.sums, pixels, options, threads_per_sum);
    work.rivals.push_back(rival.kernel.leave_room_for(std::max(1, blocks)).reducing(layout, rival.sum_bytes));
  };
  if (pixels < kBlockThreads) return work;
  if (pixels <= 4096) add_rival(4, kBlockThreads, 0);
  if (pixels <= 32768) add_rival(2, 64, 4);
  if (pixels > 4096) add_rival(4, 64, 4);
  if (pixels > 32768) add_rival(8, 64, 2);
  return work;
}

}  // namespace fovea::cuda
