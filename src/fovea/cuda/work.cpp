#include "fovea/cuda/work.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "fovea/compiler/fused.h"

namespace fovea::cuda {

const char* type_name(DType dtype) {
  switch (dtype) {
    case DType::bfloat16: return "BFloat16";
    case DType::float64: return "double";
    case DType::uint8: return "Byte";
    case DType::int32: return "int";
    default: return "float";
  }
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
    // Either way, neighbouring threads cover whole cache lines.
    const int64_t least = kept_fastest ? 1 : std::min<int64_t>(terms, 32);
    const uint64_t most = kBlockThreads / (kept_fastest ? std::bit_ceil(std::min<uint64_t>(sums, 8)) : 1);
    reduced_threads = std::min(std::bit_ceil<uint64_t>(std::max(wanted, least)), most);
  }
  splits = std::max<int64_t>(1, std::min(wanted_blocks / tiles(), terms / reduced_threads / options.least_terms));
}

Specialization::Specialization(const Step& step, std::string family, std::string function)
    : family_(std::move(family)),
      function_(std::move(function)),
      operand_count_(step.input_specs.size() + step.output_specs.size() + 2) {
  int64_t largest = 0;
  for (const Specs* specs : {&step.input_specs, &step.output_specs}) {
    for (const TensorSpec& spec : *specs) largest = std::max(largest, spec.shape.count());
  }
  if (const auto* fused = dynamic_cast<const Fused*>(step.primitive.get())) {
    largest = std::max(largest, fused->space.count());
  }
  // The margin is for indices that are computed before they are found to be out of range.
  declare(largest < (1 << 29) ? "using Index = int;" : "using Index = long long;");
  set("kOutput", step.input_specs.size()).set("kScratch", operand_count_ - 2).set("kTable", operand_count_ - 1);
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

Work Specialization::on_blocks(int64_t blocks, int threads, size_t shared_bytes) const {
  const std::string entry = fmt::format("{}_{}", function_, digest(members_));
  std::string source = fmt::format(
      "#include \"{0}\"\n"
      "struct P_{1} {{\n{2}}};\n"
      "extern \"C\" __global__ void __launch_bounds__({3}) {1}(const __grid_constant__ Addresses<{4}> operands) {{\n"
      "  {5}<P_{1}>(operands.at);\n"
      "}}\n",
      family_, entry, members_, threads, operand_count_, function_);
  return {.launch = Launch{{entry, std::move(source), family_}, blocks, threads, shared_bytes}};
}

Work Specialization::on_threads(int64_t threads) {
  return set("kThreads", threads).on_blocks(ceil_div(threads, kBlockThreads));
}

Work Specialization::reducing(const ReductionLayout& layout, size_t sum_bytes) {
  set("kKept", layout.kept).set("kReduced", layout.reduced).set("kSplits", layout.splits);
  set("kKeptFastest", layout.kept_fastest).set("kReducedThreads", layout.reduced_threads);
  Work work = set("kCounters", layout.counters()).on_blocks(layout.blocks());
  work.scratch_bytes = layout.scratch_bytes(sum_bytes);
  work.table.resize(layout.counters() * sizeof(uint32_t));
  return work;
}

}  // namespace fovea::cuda
