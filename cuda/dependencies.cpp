#include "fovea/cuda/dependencies.h"

#include <algorithm>

#include "fovea/ops/all_reduce.h"

namespace fovea::cuda {
namespace {

bool overlap(const std::vector<Footprint::Range>& some, const std::vector<Footprint::Range>& others) {
  for (const auto& one : some) {
    for (const auto& other : others) {
      const char* first_end = std::min(one.data() + one.size(), other.data() + other.size());
      if (std::max(one.data(), other.data()) < first_end) return true;
    }
  }
  return false;
}

}  // namespace

Footprint Footprint::of(const Step& step, std::span<void* const> buffers) {
  Footprint footprint;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    footprint.read(step.inputs[i].address(buffers), step.input_specs[i].bytes());
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    footprint.write(step.outputs[i].address(buffers), step.output_specs[i].bytes());
  }
  footprint.collective = dynamic_cast<const AllReduce*>(step.primitive.get()) != nullptr;
  return footprint;
}

bool Footprint::conflicts_with(const Footprint& other) const {
  return (collective && other.collective) || overlap(writes, other.reads) || overlap(reads, other.writes) ||
         overlap(writes, other.writes);
}

std::vector<std::vector<int>> dependencies(std::span<const Footprint> steps) {
  std::vector<std::vector<int>> waits_for(steps.size());
  std::vector<std::vector<uint64_t>> ancestors(steps.size());  // a bit for each earlier step
  for (int step = 0; step < steps.size(); ++step) {
    std::vector<uint64_t>& known = ancestors[step];
    known.resize(step / 64 + 1);
    // Latest first, so that a step is known as an ancestor before it could become a needless edge.
    for (int earlier = step - 1; earlier >= 0; --earlier) {
      const uint64_t bit = uint64_t{1} << (earlier % 64);
      if ((known[earlier / 64] & bit) != 0 || !steps[step].conflicts_with(steps[earlier])) continue;
      waits_for[step].push_back(earlier);
      known[earlier / 64] |= bit;
      for (size_t word = 0; word < ancestors[earlier].size(); ++word) known[word] |= ancestors[earlier][word];
    }
  }
  return waits_for;
}

}  // namespace fovea::cuda
