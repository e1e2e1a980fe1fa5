#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

// How a row lies in registers; see kernels/normalization.cuh.
struct RowLayout {
  explicit RowLayout(const TensorSpec& x)
      : rows(x.shape.with(-1, 1).count()),
        channels(x.shape[-1]),
        vector(vector_width(channels, x.dtype)),
        lanes(std::min<uint64_t>(32, std::bit_ceil<uint64_t>(channels / vector))) {}

  bool fits() const { return rows > 0 && channels > 0 && channels <= 1024; }
  int64_t blocks() const { return ceil_div(rows * lanes, kBlockThreads); }

  Specialization specialize(const Step& step, const char* function, double epsilon) const {
    Specialization kernel(step, "normalization.cuh", function);
    kernel.type("T", step.input_specs[0].dtype).set("kRows", rows).set("kChannels", channels).set("kVector", vector);
    kernel.set("kLanes", lanes).set("kChunks", ceil_div(channels / vector, lanes));
    return kernel.declare(fmt::format("static constexpr float kEpsilon = {};", literal(epsilon)));
  }

  int64_t rows, channels;
  int vector, lanes;
};

}  // namespace

Tensors lower(const Hardware& /*hardware*/, const LayerNormForward& norm, const Tensors& inputs) {
  const RowLayout layout(inputs[0].spec());
  if (!layout.fits()) return {};
  const auto plan = [=](Planner& /*planner*/, const Step& step) {
    return layout.specialize(step, "layer_norm", norm.epsilon).on_blocks(layout.blocks());
  };
  return Lowered::of(norm, inputs, inputs, {inputs[0].spec()}, plan, {.input = 0, .outputs = 1});
}

Tensors lower(const Hardware& hardware, const LayerNormGrad& gradient, const Tensors& inputs) {
  const RowLayout layout(inputs[0].spec());
  if (!layout.fits()) return {};
  const int64_t blocks =
      std::min<int64_t>(layout.blocks(), (layout.channels <= 256 ? 4 : 2) * hardware.multiprocessors);
  // Adding up the blocks' parts is left to a step of its own, which nothing but the optimiser waits for.
  const TensorSpec parts = inputs[1].spec().with(Shape{blocks, layout.channels});
  const auto plan = [=](Planner& /*planner*/, const Step& step) {
    Specialization kernel = layout.specialize(step, "layer_norm_grad", gradient.epsilon);
    kernel.set("kBlocks", blocks).set("kKeptFastest", 1).set("kReducedThreads", kBlockThreads / layout.lanes);
    return kernel.on_blocks(blocks);
  };
  const Tensors results =
      Lowered::of(gradient, inputs, inputs, {inputs[0].spec(), parts, parts}, plan, {.input = 2, .outputs = 1});
  return {results[0], sum_of_parts(results[1], inputs[1].spec()), sum_of_parts(results[2], inputs[1].spec())};
}

Tensors lower(const Hardware& /*hardware*/, const Moments& moments, const Tensors& inputs) {
  if (inputs[0].count() == 0) return {};
  const auto plan = [](Planner& planner, const Step& step) {
    const TensorSpec& x = step.input_specs[0];
    return sum_over_pixels(planner.gpu.hardware(), x.shape.with(-1, 1).count(), [&](int widest_vector) {
      const int vector = std::min(vector_width(x.shape[-1], x.dtype), widest_vector);
      Specialization kernel(step, "normalization.cuh", "moments");
      return VectorSums{kernel.type("T", x.dtype).set("kVector", vector), x.shape[-1] / vector,
                        2 * sizeof(float) * vector};
    });
  };
  return Lowered::of(moments, inputs, inputs, moments.infer(specs_of(inputs)), plan, {.outputs = 2});
}

}  // namespace fovea::cuda
