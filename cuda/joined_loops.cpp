#include "fovea/cuda/joined_loops.h"

#include "fovea/compiler/program.h"

namespace fovea::cuda {

std::optional<std::string> FusedBatch::attributes() const {
  std::string text;
  for (const Fused& loop : loops) text += *loop.attributes() + '\n';
  return text;
}

Specs FusedBatch::infer(const Specs& /*inputs*/) const {
  Specs specs;
  for (const Fused& loop : loops) {
    for (const Fused::Output& output : loop.outputs) specs.push_back(output.spec);
  }
  return specs;
}

std::string FusedBatch::summary() const {
  return fmt::format("{} and {} more like it", loops[0].summary(), loops.size() - 1);
}

bool FusedBatch::runs_in_place(int input, const TensorSpec& input_spec, int output) const {
  const int outputs_each = static_cast<int>(loops[0].outputs.size()), loop = output / outputs_each;
  return input / inputs_each == loop &&
         loops[loop].runs_in_place(input % inputs_each, input_spec, output % outputs_each);
}

std::string WithLoops::summary() const {
  std::string text = (before ? describe(*before->primitive) + ", then " : "") + describe(*kernel.primitive);
  for (const Part& loop : after) text += ", then " + describe(*loop.primitive);
  return text;
}

std::vector<const WithLoops::Part*> WithLoops::loops() const {
  std::vector<const Part*> all;
  if (before) all.push_back(&*before);
  for (const Part& loop : after) all.push_back(&loop);
  return all;
}

}  // namespace fovea::cuda
