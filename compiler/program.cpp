#include "fovea/compiler/program.h"

#include <map>

#include "fovea/compiler/backend.h"
#include "fovea/compiler/fused.h"

namespace fovea {

static std::string list_arrays(const Specs& specs, const std::vector<Place>& places) {
  std::string text;
  for (size_t i = 0; i < specs.size(); ++i) {
    const Place& place = places[i];
    text += fmt::format("{}{} {} {}", i == 0 ? "" : ", ", specs[i].dtype, specs[i].shape,
                        place.buffer == 0 ? fmt::format("@{}", place.offset) : fmt::format("#{}", place.buffer));
  }
  return text;
}

std::string describe(const Primitive& primitive) {
  if (const auto* loops = dynamic_cast<const LoopStep*>(&primitive)) return loops->summary();
  const std::string details = primitive.attributes().value_or("");
  return primitive.name() + (details.empty() ? "" : " " + details);
}

OutOfMemory::OutOfMemory(Device device, size_t needed, size_t available)
    : Error(fmt::format("{} is out of memory: {} bytes are needed, and {} are free", device, needed, available)),
      needed_bytes(needed),
      available_bytes(available) {}

std::string to_string(const Step& step) { return describe(*step.primitive); }

std::string to_string(const Program& program) {
  std::string text = fmt::format("{} steps, arena of {} bytes (@offset in the arena, #bound buffer)\n",
                                 program.steps.size(), program.arena_bytes);
  for (const Step& step : program.steps) {
    text += fmt::format("{}{}{}\n    ({}) -> ({})\n", step.scope, *step.scope ? ": " : "", to_string(step),
                        list_arrays(step.input_specs, step.inputs), list_arrays(step.output_specs, step.outputs));
  }
  return text;
}

std::string to_graphviz(const Program& program) {
  std::string text = "digraph program {\n  node [shape=box];\n";
  std::map<std::pair<int, size_t>, size_t> writers;
  for (size_t index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    text += fmt::format("  s{} [label={:?}];\n", index, to_string(step) + "\n" + step.scope);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const auto writer = writers.find({step.inputs[i].buffer, step.inputs[i].offset});
      if (writer == writers.end()) continue;
      text += fmt::format("  s{} -> s{} [label=\"{}\"];\n", writer->second, index, step.input_specs[i].shape);
    }
    for (const Place& output : step.outputs) writers[{output.buffer, output.offset}] = index;
  }
  return text + "}\n";
}

}  // namespace fovea
