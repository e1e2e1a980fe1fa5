// Matrix products and convolutions: which of cuBLASLt, cuDNN and own kernels does each, and on what operands.

#include <cstdio>

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

using Pass = ConvProblem::Pass;

// A library's way if there is one, or else the reference kernel.
Work library_or(Planner& planner, const Step& step, const Work& reference, const Candidate& ask_library) {
  if (planner.gpu.platform.reference_kernels) return reference;
  if (std::optional<Work> work = ask_library()) return *work;
  fmt::print(stderr, "warning: NVIDIA's libraries have no kernel for {}, so a slow one runs\n", to_string(step));
  return reference;
}

Work plan_direct(const Hardware& hardware, const Step& step, const ConvProblem& problem) {
  const int64_t outputs = step.output_specs[0].shape.count();
  if (problem.pass != Pass::weight_grad) {
    Specialization kernel = specialize(step, "direct.cuh", "direct_convolution", problem);
    return kernel.set("kTransposed", problem.pass == Pass::input_grad).on_threads(outputs);
  }
  const int64_t pixels = problem.geometry.output_shape().with(3, 1).count();
  return specialize(step, "direct.cuh", "direct_weight_grad", problem)
      .reducing({hardware, outputs, pixels, {.kept_fastest = true}}, sizeof(float));
}

Gemm as_gemm(const ConvProblem& problem) {
  const ConvGeometry& sizes = problem.geometry;
  const int64_t pixels = sizes.output_shape().with(3, 1).count(), in = sizes.in_channels, out = sizes.out_channels;
  if (problem.pass == Pass::weight_grad) {
    return {.rows = out, .columns = in, .depth = pixels, .transpose_a = true, .a = 1, .b = 0};
  }
  const bool forward = problem.pass == Pass::forward;
  return {.rows = pixels,
          .columns = forward ? out : in,
          .depth = forward ? in : out,
          .transpose_b = forward,
          .bias = problem.epilogue.bias ? 2 : -1,
          .residual = problem.epilogue.residual ? static_cast<int>(problem.epilogue.residual_index()) : -1,
          .relu = problem.epilogue.activation == Activation::relu};
}

// Whether the pass has a kernel of ours for small sizes, and so little arithmetic that the time to start it matters.
bool is_small(const Hardware& hardware, const ConvProblem& problem, DType dtype) {
  const ConvGeometry& sizes = problem.geometry;
  const int64_t share = sizes.multiply_adds() / hardware.multiprocessors;
  if (dtype != DType::bfloat16 || hardware.architecture < 80 || sizes.groups != 1) return false;
  if (sizes.in_channels % 8 != 0 || sizes.out_channels % 8 != 0) return false;
  if (problem.pass == Pass::weight_grad) return sizes.is_pointwise() && share <= 4'500'000;
  return problem.pass == Pass::forward && share <= 5'000'000;
}

// See kernels/small_product.cuh. Blocks split the terms only where each warp would have four or more.
Work plan_small_product(const Hardware& hardware, const Step& step, const ConvProblem& problem) {
  const Gemm gemm = as_gemm(problem);
  const int64_t tiles = ceil_div(gemm.rows, 32) * ceil_div(gemm.columns, 32);
  const uint64_t terms = ceil_div(problem.geometry.taps() * gemm.depth, 64);
  const ReductionLayout::Options options{.kept_fastest = true, .blocks_per_multiprocessor = 1, .least_terms = 2};
  const ReductionLayout layout(hardware, 32 * tiles, terms, options, std::min<int>(8, std::bit_ceil(terms)));
  Specialization kernel = specialize(step, "small_product.cuh", "small_product", problem);
  return kernel.set("kPixels", gemm.rows).leave_room_for(1).reducing(layout, 32 * sizeof(float));
}

Lowered::Plan by_library(const ConvProblem& problem) {
  return [problem](Planner& planner, const Step& step) {
    const Hardware& hardware = planner.gpu.hardware();
    const bool narrow = is_narrow(hardware, problem, step.input_specs[0].dtype);
    const Work own = (narrow ? plan_narrow : plan_direct)(hardware, step, problem);
    Work work = library_or(planner, step, own, [&] {
      if (problem.geometry.is_pointwise()) return plan_with_cublas(planner, step, as_gemm(problem));
      std::optional<Launch> finish;
      if (problem.epilogue != Epilogue{}) {
        const TensorSpec& output = step.output_specs[0];
        const int vector = vector_width(output.shape[3], output.dtype);
        Specialization kernel = specialize(step, "epilogue.cuh", "apply_epilogue", problem);
        finish = kernel.set("kVector", vector).on_threads(output.shape.count() / vector).launch;
      }
      return plan_with_cudnn(planner, step, problem, finish);
    });
    if (narrow) work.rivals = {own};
    if (problem.pass == Pass::forward && is_small(hardware, problem, step.input_specs[0].dtype))
      work.rivals.push_back(plan_small_product(hardware, step, problem));
    return work;
  };
}

// A batch of 1x1 weight gradients: the library's kernel for each in turn, with one launch for all as its rival.
Work plan_weight_grads(const ConvProblem& problem, Planner& planner, const Step& step) {
  const Gemm gemm = as_gemm(problem);
  const int64_t count = std::ssize(step.output_specs);
  const int64_t sums = count * ceil_div(gemm.rows, 64) * ceil_div(gemm.columns, 64) * kBlockThreads;
  const ReductionLayout::Options options{.kept_fastest = true, .blocks_per_multiprocessor = 3, .least_terms = 4};
  const ReductionLayout layout(planner.gpu.hardware(), sums, ceil_div(gemm.depth, 128), options, 1);
  Specialization kernel = specialize(step, "weight_grads.cuh", "weight_grads", problem);
  Work own = kernel.set("kPixels", gemm.depth).leave_room_for(3).reducing(layout, 16 * sizeof(float));

  const Step first{step.primitive, {step.input_specs[0], step.input_specs[1]}, {step.output_specs[0]}};
  const Work one = by_library(problem)(planner, first);
  if (!one.call) return own;
  const auto in_turn = [count, call = one.call](Operands all, CUstream stream) {
    for (int64_t i = 0; i < count; ++i)
      call({{all[2 * i], all[2 * i + 1], all[2 * count + i], all[3 * count]}}, stream);
  };
  return {.call = in_turn, .scratch_bytes = one.scratch_bytes, .rivals = {own}};
}

Lowered::Plan directly(const ConvProblem& problem) {
  return [problem](Planner& planner, const Step& step) { return plan_direct(planner.gpu.hardware(), step, problem); };
}

// So few channels meet that tensor cores would mostly multiply padding.
bool is_thin(const ConvGeometry& sizes) {
  return (sizes.in_channels / sizes.groups) * (sizes.out_channels / sizes.groups) <= 8;
}

// A head with one output is a sum over channels, which fuses with its neighbours.
bool is_head(const ConvGeometry& sizes) { return sizes.is_pointwise() && sizes.out_channels == 1; }

// What a head reads in place of `x`: if that is a concat of equally many channels from each, its parts.
Tensors parts_for_head(const Tensor& x) {
  const auto* joined = source<Concat>(x);
  const Tensors parts = joined && joined->axis == 3 ? operands_of(x) : Tensors{x};
  return specs_of(parts) == Specs(parts.size(), parts[0].spec()) ? parts : Tensors{x};
}

// The part of an epilogue that is not better left to a fused loop.
Epilogue kept_epilogue(const Hardware& hardware, const ConvProblem& problem, DType dtype) {
  const Epilogue& wanted = problem.epilogue;
  const bool has_rival = is_narrow(hardware, problem, dtype) || is_small(hardware, problem, dtype);
  if (!problem.geometry.is_pointwise()) return has_rival || cudnn_can_fuse(problem) ? wanted : Epilogue{};
  // cuBLASLt's GELU is the tanh form.
  return {wanted.bias, wanted.residual, wanted.activation == Activation::relu ? Activation::relu : Activation::none};
}

}  // namespace

Specialization specialize(const Step& step, const char* family, const char* function, const ConvProblem& problem) {
  const ConvGeometry& sizes = problem.geometry;
  const Epilogue& epilogue = problem.epilogue;
  Specialization kernel(step, family, function);
  kernel.type("T", step.input_specs[0].dtype).type("Result", step.output_specs[0].dtype);
  kernel.set("kInHeight", sizes.in_height).set("kInWidth", sizes.in_width).set("kInChannels", sizes.in_channels);
  kernel.set("kOutHeight", sizes.out_height).set("kOutWidth", sizes.out_width).set("kOutChannels", sizes.out_channels);
  kernel.set("kKernelHeight", sizes.kernel_height).set("kKernelWidth", sizes.kernel_width).set("kGroups", sizes.groups);
  for (const auto& [name, setting] : {std::pair<std::string, HeightWidth>("kStride", sizes.stride),
                                      {"kPadding", sizes.padding},
                                      {"kDilation", sizes.dilation}}) {
    kernel.set(name + "Y", setting.height).set(name + "X", setting.width);
    if (setting.is_square()) kernel.set(name, setting.height);  // for the kernels that need both axes alike
  }
  kernel.set("kBias", epilogue.bias ? 2 : -1).type("Bias", epilogue.bias ? step.input_specs[2].dtype : DType::float32);
  kernel.set("kResidual", epilogue.residual ? static_cast<int>(epilogue.residual_index()) : -1);
  kernel.set("kSlope", epilogue.slope_index()).set("kActivation", static_cast<int>(epilogue.activation));
  return kernel.set("kGeluGradient", problem.gelu_gradient);
}

Tensors lower(const Hardware& /*hardware*/, const Matmul& matmul, const Tensors& inputs) {
  const TensorSpec output = matmul.infer(specs_of(inputs))[0];
  if (inputs[0].count() == 0 || inputs[1].count() == 0) return {full(output, 0)};
  const Gemm gemm{.batch = output.shape.with(-1, 1).with(-2, 1).count(),
                  .rows = output.shape[-2],
                  .columns = output.shape[-1],
                  .depth = matmul.depth(specs_of(inputs)),
                  .transpose_a = matmul.options.transpose_a,
                  .transpose_b = matmul.options.transpose_b};
  return Lowered::of(matmul, inputs, inputs, {output}, [gemm](Planner& planner, const Step& step) {
    Specialization reference(step, "direct.cuh", "direct_matmul");
    reference.type("T", step.output_specs[0].dtype).set("kRows", gemm.rows).set("kColumns", gemm.columns);
    reference.set("kDepth", gemm.depth).set("kTransposeA", gemm.transpose_a).set("kTransposeB", gemm.transpose_b);
    return library_or(planner, step, reference.on_threads(gemm.batch * gemm.rows * gemm.columns),
                      [&] { return plan_with_cublas(planner, step, gemm); });
  });
}

Tensors lower(const Hardware& hardware, const ImageConvolution& convolution, const Tensors& inputs) {
  const ConvGeometry& sizes = convolution.geometry;
  const Epilogue& epilogue = convolution.epilogue;
  const ConvProblem problem{convolution.transposed() ? Pass::input_grad : Pass::forward, sizes, epilogue};
  const TensorSpec output = convolution.infer(specs_of(inputs))[0];
  Tensors operands = inputs;
  operands[1] = cast(inputs[1], output.dtype);

  if (is_head(sizes) || inputs[0].count() == 0) {
    if (epilogue != Epilogue{}) return convolution.definition(inputs);
    if (inputs[0].count() == 0) return {full(output, 0)};
    const Tensors parts = parts_for_head(inputs[0]), weights = split(operands[1], 3, static_cast<int>(parts.size()));
    Tensor products = widen(parts[0]) * widen(weights[0]);
    for (size_t i = 1; i < parts.size(); ++i) products = products + widen(parts[i]) * widen(weights[i]);
    return {cast(parts[0].size(3) == 1 ? products : sum(products, {3}, KeepAxes::yes), output.dtype)};
  }
  if (Tensors tiled = lower_depthwise(convolution, problem, inputs); !tiled.empty()) return tiled;
  if (is_thin(sizes)) return Lowered::of(convolution, inputs, operands, {output}, directly(problem), {.outputs = 1});
  if (Tensors regrouped = lower_in_squares(hardware, convolution, inputs); !regrouped.empty()) return regrouped;

  const Epilogue possible = kept_epilogue(hardware, problem, output.dtype);
  if (possible == epilogue) {
    if (epilogue.bias && (sizes.is_pointwise() || cudnn_can_fuse(problem))) operands[2] = cast(inputs[2], output.dtype);
    return Lowered::of(convolution, inputs, operands, {output}, by_library(problem));
  }
  if (possible == Epilogue{}) return convolution.definition(inputs);
  const Tensor linear =
      apply_one(convolution.with(possible), {inputs.begin(), inputs.begin() + epilogue.slope_index()});
  return {epilogue.activation == Activation::gelu ? gelu(linear) : prelu(linear, inputs.back())};
}

Tensors lower(const Hardware& hardware, const ConvolutionWeightGrad& gradient, const Tensors& inputs) {
  const ConvGeometry& sizes = gradient.geometry;
  const ConvProblem problem{Pass::weight_grad, sizes, {}};
  const TensorSpec output = gradient.infer(specs_of(inputs))[0];
  if (inputs[0].count() == 0) return {full(output, 0)};
  const auto of_head = [&](const Tensor& x) { return sum(widen(x) * widen(inputs[1]), {0, 1, 2}, KeepAxes::yes); };
  if (is_head(sizes)) return {cast(concat(mapped(parts_for_head(inputs[0]), of_head), 3), output.dtype)};
  if (Tensors tiled = lower_depthwise(gradient, problem, inputs); !tiled.empty()) return tiled;
  if (is_thin(sizes)) return Lowered::of(gradient, inputs, inputs, {output}, directly(problem));
  if (Tensors regrouped = lower_in_squares(hardware, gradient, inputs); !regrouped.empty()) return regrouped;
  // cuDNN's ready-made engines sum in float32, but write the type that they read.
  const TensorSpec written = sizes.is_pointwise() ? output : output.with(inputs[0].dtype());
  Lowered::Plan batched;
  if (is_small(hardware, problem, inputs[0].dtype())) batched = std::bind_front(plan_weight_grads, problem);
  return {cast(Lowered::of(gradient, inputs, inputs, {written}, by_library(problem), {}, batched)[0], output.dtype)};
}

}  // namespace fovea::cuda
