#include "fovea/compiler/fused.h"

namespace fovea {

std::optional<std::string> Fused::attributes() const {
  std::string text = fmt::format("{} {}", compute_type, space);
  for (size_t axis = 0; axis < reduced.size(); ++axis) {
    if (reduced[axis]) text += fmt::format(" reducing {}", axis);
  }
  for (size_t i = 0; i < instructions.size(); ++i) {
    const Instruction& instruction = instructions[i];
    text += fmt::format("; v{} =", i);
    if (instruction.kind == Instruction::Kind::load) {
      text += fmt::format(" input {} from {} by {}", instruction.input, instruction.offset, instruction.strides);
    } else if (instruction.kind == Instruction::Kind::constant) {
      text += fmt::format(" {}", instruction.constant);
    } else {
      text += fmt::format(" {} {}", instruction.function->name, instruction.dtype);
      for (const int operand : instruction.operands) text += fmt::format(" v{}", operand);
    }
  }
  for (const Output& output : outputs) {
    text += fmt::format("; {} v{} as {}", output.reduction ? Reduce(*output.reduction, {}).name() : "store",
                        output.value, output.spec);
  }
  return text;
}

Specs Fused::infer(const Specs& /*inputs*/) const { return mapped(outputs, &Output::spec); }

bool Fused::reduces() const {
  return std::any_of(outputs.begin(), outputs.end(), [](const Output& output) { return output.reduction; });
}

bool Fused::loads_densely(int input, const TensorSpec& input_spec) const {
  const auto is_dense = [&](const Instruction& load) {
    return load.kind != Instruction::Kind::load || load.input != input || load.strides == contiguous_strides(space);
  };
  return input_spec.shape.count() == space.count() && std::all_of(instructions.begin(), instructions.end(), is_dense);
}

bool Fused::runs_in_place(int input, const TensorSpec& input_spec, int output) const {
  return !outputs[output].reduction && input_spec.bytes() == outputs[output].spec.bytes() &&
         loads_densely(input, input_spec);
}

std::string Fused::summary() const {
  std::string text;
  for (const Instruction& instruction : instructions) {
    if (instruction.function) (text += instruction.function->name) += ' ';
  }
  for (const Output& output : outputs) {
    if (output.reduction) (text += Reduce(*output.reduction, {}).name()) += ' ';
  }
  return fmt::format("fused {}over {}", text.empty() ? "copy " : text, space);
}

}  // namespace fovea
