#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

Specialization specialize(const Step& step, const char* function, const TensorSpec& input, const Shape& output) {
  Specialization kernel(step, "sampling.cuh", function);
  kernel.type("T", input.dtype)
      .set("kChannels", input.shape[3])
      .set("kVector", vector_width(input.shape[3], input.dtype));
  kernel.set("kInHeight", input.shape[1]).set("kInWidth", input.shape[2]);
  return kernel.set("kOutHeight", output[1]).set("kOutWidth", output[2]);
}

int64_t output_vectors(const Step& step) {
  const TensorSpec& output = step.output_specs[0];
  return output.shape.count() / vector_width(output.shape[3], output.dtype);
}

// The matrix with as many entries in each row as its longest has.
struct PaddedWeights {
  struct Tap {
    int32_t source = -1;
    float weight = 0;
  };

  explicit PaddedWeights(const AxisWeights& matrix) {
    const size_t outputs = matrix.first.size() - 1;
    for (size_t i = 0; i < outputs; ++i) each = std::max<int64_t>(each, matrix.first[i + 1] - matrix.first[i]);
    taps.resize(outputs * each);
    for (size_t i = 0; i < outputs; ++i) {
      for (int j = matrix.first[i]; j < matrix.first[i + 1]; ++j) {
        taps[i * each + j - matrix.first[i]] = {matrix.source[j], static_cast<float>(matrix.weight[j])};
      }
    }
  }

  int64_t each = 1;
  std::vector<Tap> taps;
};

Work plan_max_pool(const PoolOptions& options, const Step& step) {
  const bool gradient = step.input_specs.size() == 2;
  const Shape& pooled = gradient ? step.input_specs[1].shape : step.output_specs[0].shape;
  Specialization kernel = specialize(step, gradient ? "max_pool_grad" : "max_pool", step.input_specs[0], pooled);
  kernel.set("kKernel", options.kernel).set("kStride", options.stride).set("kPadding", options.padding);
  return kernel.on_threads(output_vectors(step));
}

}  // namespace

Work plan(Planner& planner, const Resample& resample, const Step& step) {
  const Hardware& hardware = planner.gpu.hardware();
  const TensorSpec& input = step.input_specs[0];
  const PaddedWeights rows(resample.weights(input.shape, 1));
  const PaddedWeights columns(resample.weights(input.shape, 2));
  const int vector = vector_width(input.shape[3], input.dtype);
  const bool channels_fill_lines = input.shape[3] >= 8 || columns.each < 8;
  const ReductionLayout layout(hardware, output_vectors(step), rows.each * columns.each,
                               {.kept_fastest = channels_fill_lines});
  Specialization kernel = specialize(step, "resample", input, step.output_specs[0].shape);
  Work work =
      kernel.set("kRowTaps", rows.each).set("kColumnTaps", columns.each).reducing(layout, vector * sizeof(float));
  work.table += bytes_of(rows.taps) + bytes_of(columns.taps);
  return work;
}

Work plan(Planner& /*planner*/, const MaxPool& pool, const Step& step) { return plan_max_pool(pool.options, step); }
Work plan(Planner& /*planner*/, const MaxPoolGrad& pool, const Step& step) { return plan_max_pool(pool.options, step); }

Work plan(Planner& /*planner*/, const AffineWarp& /*warp*/, const Step& step) {
  return specialize(step, "affine_warp", step.input_specs[0], step.output_specs[0].shape)
      .on_threads(output_vectors(step));
}

}  // namespace fovea::cuda
