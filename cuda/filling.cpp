#include <numeric>

#include "fovea/cuda/families.h"

namespace fovea::cuda {

// Every thread looks at every part, so long lists are joined in groups.
Tensors lower(const Hardware& /*hardware*/, const Concat& concat, const Tensors& inputs) {
  constexpr int64_t kMostParts = 32;
  if (inputs.size() <= kMostParts) return {};
  Tensors groups;
  for (int64_t first = 0; first < inputs.size(); first += kMostParts) {
    const int64_t last = std::min<int64_t>(first + kMostParts, inputs.size());
    groups.push_back(fovea::concat({inputs.begin() + first, inputs.begin() + last}, concat.axis));
  }
  return {fovea::concat(groups, concat.axis)};
}

Work plan(Planner& /*planner*/, const Concat& concat, const Step& step) {
  const TensorSpec& output = step.output_specs[0];
  const int64_t rows = Shape(output.shape.begin(), output.shape.begin() + concat.axis).count();
  int64_t unit = 16;
  for (const TensorSpec& part : step.input_specs) unit = std::gcd<int64_t>(unit, part.bytes() / rows);
  std::string widths;
  for (const TensorSpec& part : step.input_specs) widths += fmt::format("{}, ", part.bytes() / rows / unit);

  Specialization kernel(step, "filling.cuh", "concat");
  kernel.declare(fmt::format("struct Widths {{ Index of[kOutput] = {{{}}}; }};", widths));
  kernel.type("Word", unit >= 4 ? DType::int32 : DType::uint8).set("kWords", unit >= 4 ? unit / 4 : unit);
  return kernel.set("kWidth", output.bytes() / rows / unit).on_threads(output.bytes() / unit);
}

// The step has an output for each draw in the table; see batch_loops.cpp.
Work plan(Planner& /*planner*/, const RandomUniform& random, const Step& step) {
  Specialization kernel(step, "filling.cuh", "random_uniform");
  kernel.set("kPerKey", random.shape.count() / step.input_specs[0].shape[0]);
  Work work = kernel.on_threads(random.shape.count());
  // As a constant, the draw would give each of a network's weights a kernel of its own to compile.
  work.table = bytes_of(std::vector<uint64_t>(1, random.draw));
  return work;
}

}  // namespace fovea::cuda
