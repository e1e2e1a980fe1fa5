// Makes one step of PVT's MLP, where nothing else reads its wide tensors. The step runs as kernels/mlp.cuh, or as the
// three convolutions if those are faster.

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

// The kernel, for each number of rows that a warp can take. `outline` is the filter with the MLP's outer channels.
std::vector<Work> own_kernels(const Hardware& hardware, const Step& step, const ConvProblem& outline, bool relu) {
  constexpr int kBands = 4, kMostResults = 256;  // rows times channels, in a warp's registers
  const ConvGeometry& sizes = outline.geometry;
  const int64_t in = sizes.in_channels, out = sizes.out_channels, hidden = sizes.groups;
  std::vector<Work> kernels;
  for (int64_t rows = 4; rows > 0 && in % 16 == 0 && out % 16 == 0 && hidden % 16 == 0; rows /= 2) {
    const int64_t chunk = rows < 4 && hidden % 32 == 0 ? 32 : 16;
    const int64_t pixels = ceil_div((rows * kBands + 2) * 18, 16 * kBands) * 16 * kBands;  // with the tile's border
    const size_t bytes = shared_matrix_bytes(pixels + chunk, in) + shared_matrix_bytes(pixels + 11 + out, chunk);
    if (rows * out > kMostResults || bytes > hardware.shared_bytes) continue;
    Specialization kernel = specialize(step, "mlp.cuh", "mlp", outline);
    kernel.set("kRows", rows).set("kBands", kBands).set("kSlices", chunk / 16).set("kHidden", hidden);
    kernel.set("kFirstRelu", relu).set("kSharedBytes", bytes).leave_room_for(2 * rows * out > kMostResults ? 2 : 3);
    const int64_t tiles = sizes.batch * ceil_div(sizes.out_height, rows * kBands) * ceil_div(sizes.out_width, 16);
    kernels.push_back(kernel.on_blocks(tiles, 32 * kBands, bytes));
  }
  return kernels;
}

// The three convolutions on the kernel's operands, with the two wide tensors in scratch memory.
Work in_sequence(Planner& planner, const std::vector<Step>& parts, const std::vector<Work>& rivals) {
  const size_t wide = ceil_div(parts[0].output_specs[0].bytes(), Buffer::kAlignment) * Buffer::kAlignment;
  Work all{.call = [](Operands /*operands*/, CUstream /*stream*/) {}, .rivals = rivals};
  for (size_t i = 0; i < parts.size(); ++i) {
    const Work work = find_plan(*parts[i].primitive, parts[i].input_specs)(planner, parts[i]);
    if (work.launch) planner.gpu.load({work.launch->kernel});
    CUfunction function = work.launch ? planner.gpu.function(work.launch->kernel, work.launch->shared_bytes) : nullptr;
    all.scratch_bytes = std::max(all.scratch_bytes, 2 * wide + work.scratch_bytes);
    all.call = [=, &gpu = planner.gpu, earlier = all.call](Operands operands, CUstream stream) {
      earlier(operands, stream);
      char* scratch = static_cast<char*>(operands.end()[-2]);
      const std::vector<void*> images = {operands[0], scratch, scratch + wide, operands.end()[-3]};
      const Operands weights = operands.subspan(1 + 2 * i, parts[i].input_specs.size() - 1);
      std::vector<void*> own = {images[i], images[i + 1], scratch + 2 * wide, nullptr};
      own.insert(own.begin() + 1, weights.begin(), weights.end());
      if (work.call) work.call(own, stream);
      if (work.launch) enqueue(gpu, *work.launch, function, own, stream);
    };
  }
  return all;
}

// Whether `node` is a lowered 1x1 convolution with this epilogue.
bool is_linear(const Node& node, Epilogue epilogue) {
  if (node.evaluated() || !node.as<Lowered>() || node.primitive->name() != "conv2d") return false;
  const Shape& image = node.inputs[0].spec().shape;
  const ConvGeometry sizes = ConvGeometry::of(image, {node.outputs[0].shape[3], 1, 1, image[3]}, {});
  return node.primitive->attributes() == Convolution(sizes, epilogue).attributes();
}

}  // namespace

Tensors join_mlp(const Hardware& hardware, const Rewriter& rewriter, const Node& last, const Tensors& inputs) {
  const Epilogue epilogue{.bias = true, .residual = inputs.size() == 4};
  const auto* filter = is_linear(last, epilogue) ? rewriter.sole_source<Depthwise>(inputs[0]) : nullptr;
  if (!filter || hardware.architecture < 80 || inputs[0].dtype() != DType::bfloat16) return {};
  ConvProblem outline = filter->problem;
  ConvGeometry& sizes = outline.geometry;
  const bool is_3x3 = sizes.taps() == 9 && sizes.kernel_width == 3 && sizes == ConvOptions{1, 1, 1, sizes.groups};
  const bool has_gelu = outline.epilogue == Epilogue{.bias = true, .activation = Activation::gelu};
  if (!is_3x3 || outline.pass != ConvProblem::Pass::forward || !has_gelu) return {};
  const Node &middle = *inputs[0].value().node, &first = *middle.inputs[0].node;
  const bool first_relu = is_linear(first, {.bias = true, .activation = Activation::relu});
  if (!rewriter.sole_source<Lowered>(middle.inputs[0]) || !(first_relu || is_linear(first, {.bias = true}))) return {};

  const Tensors filtering = {middle.inputs[0], middle.inputs[1], cast(middle.inputs[2], DType::bfloat16)};
  Tensors operands = chained(first.input_tensors(), {filtering[1], filtering[2]});
  operands.insert(operands.end(), inputs.begin() + 1, inputs.end());
  sizes.in_channels = operands[0].size(3), sizes.out_channels = last.outputs[0].shape[3], outline.epilogue = epilogue;
  const auto own = own_kernels(hardware, {nullptr, specs_of(operands), last.outputs}, outline, first_relu);
  if (own.empty()) return {};
  const std::vector<Step> parts = {{first.primitive, first.input_specs(), first.outputs},
                                   {middle.primitive, specs_of(filtering), middle.outputs},
                                   {last.primitive, specs_of(inputs), last.outputs}};
  const int64_t cost = parts[0].multiply_adds() + parts[1].multiply_adds() + parts[2].multiply_adds();
  auto joined = std::make_shared<Lowered>("mlp", first.primitive->attributes(), last.outputs, cost);
  joined->plan = [=](Planner& planner, const Step& /*step*/) {
    return planner.gpu.platform.reference_kernels ? own[0] : in_sequence(planner, parts, own);
  };
  return apply_all(joined, operands);
}

}  // namespace fovea::cuda
