// See kernels/indexing.cuh.

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

Specialization specialize(const Step& step, const char* function, const Shape& indices) {
  Specialization kernel(step, "indexing.cuh", function);
  return kernel.set("kIndexBatch", indices[0]).set("kCount", indices[1]).set("kIndexColumns", indices[2]);
}

// For a step whose first operands are values and their indices, which pick among `rows`.
Work plan_rows(const Step& step, const char* function, int64_t rows) {
  const TensorSpec& output = step.output_specs[0];
  const Shape& indices = step.input_specs[1].shape;
  const int vector = indices[2] == 1 ? vector_width(output.shape[2], output.dtype) : 1;
  Specialization kernel = specialize(step, function, indices);
  kernel.type("T", output.dtype).set("kRows", rows).set("kColumns", output.shape[2]).set("kVector", vector);
  return kernel.on_threads(output.shape.count() / vector);
}

// The positions of the indices along the middle axis, sorted by index and then by position.
Tensor sorted_order(const Tensor& indices) {
  Tensor order = indices;  // The first round does not read it.
  for (int64_t run = 1; run < std::max<int64_t>(indices.size(1), 2); run *= 2) {
    auto round = std::make_shared<Lowered>("merge_runs", std::to_string(run), Specs{indices.spec()});
    round->plan = [run](Planner& /*planner*/, const Step& step) {
      const Shape& shape = step.input_specs[0].shape;
      Work work = specialize(step, "merge_runs", shape).on_threads(shape.count());
      work.table = bytes_of(std::vector<int32_t>(1, run));  // so that all rounds share one kernel
      return work;
    };
    order = apply_one(round, {indices, order});
  }
  return order;
}

}  // namespace

Work plan(Planner& planner, const CheckIndices& check, const Step& step) {
  Specialization kernel(step, "indexing.cuh", "check_indices");
  kernel.set("kLast", std::min<int64_t>(check.size - 1, INT32_MAX));
  Work work = kernel.on_threads(step.input_specs[0].shape.count());
  work.table = bytes_of(planner.gpu.index_faults().table_for(check));
  return work;
}

Work plan(Planner& /*planner*/, const Gather& /*gather*/, const Step& step) {
  return plan_rows(step, "gather_rows", step.input_specs[0].shape[1]);
}

Tensors lower(const Hardware& /*hardware*/, const ScatterAdd& scatter, const Tensors& inputs) {
  const Specs outputs = scatter.infer(specs_of(inputs));
  if (inputs[0].count() == 0) return {full(outputs[0], 0)};
  const auto plan = [rows = scatter.size](Planner& /*planner*/, const Step& step) {
    return plan_rows(step, "collect_rows", rows);
  };
  return Lowered::of(scatter, inputs, {inputs[0], inputs[1], sorted_order(inputs[1])}, outputs, plan);
}

}  // namespace fovea::cuda
