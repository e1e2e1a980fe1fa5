#pragma once

#include "fovea/models/network.h"
#include "fovea/ops/attention.h"
#include "fovea/tensor/node.h"

namespace fovea {

// A module's size, its parts included.
struct ModuleCount {
  std::string path;
  int64_t parameters = 0;
  int64_t trained_parameters = 0;
  int64_t multiply_adds = 0;            // of convolutions and linear layers, which is what papers count
  int64_t attention_multiply_adds = 0;  // of attention's own two products
};

// For one image of `size` x `size` and all supervised maps. The whole network comes first, with an empty path, then
// each module down to `depth` names in its path, in the order of building. Nothing is computed.
inline std::vector<ModuleCount> count_modules(const Network& network, int size, int depth = 1) {
  std::vector<ModuleCount> counts(1);
  // `name` is a tensor's, or a module's path and a dot.
  const auto add = [&](const std::string& name, int64_t ModuleCount::*field, int64_t amount) {
    counts[0].*field += amount;
    size_t dot = name.find('.');
    for (int level = 0; level < depth && dot != std::string::npos && dot > 0; ++level, dot = name.find('.', dot + 1)) {
      const std::string path = name.substr(0, dot);
      auto count = std::ranges::find_if(counts, [&](const auto& known) { return known.path == path; });
      if (count == counts.end()) {
        const auto sibling = std::find_if(counts.rbegin(), counts.rend(), [&](const auto& known) {
          return level == 0 || (known.path + ".").starts_with(path.substr(0, path.rfind('.') + 1));
        });
        count = counts.insert(sibling.base(), {path});
      }
      (*count).*field += amount;
    }
  };
  const NamedTensors parameters = network.all_parameters();
  for (const auto& [name, tensor] : parameters) add(name, &ModuleCount::parameters, tensor.count());
  for (const auto& [name, tensor] : network.named_parameters()) {
    add(name, &ModuleCount::trained_parameters, tensor.count());
  }

  const ForwardPass inference;
  const Device device = parameters.empty() ? default_device() : parameters[0].tensor.device();
  const Tensors logits = network(make_leaf({{1, size, size, 3}, DType::float32, device}));
  for (const Node* node : ancestors(logits)) {
    const int64_t amount = node->primitive ? node->primitive->multiply_adds(node->input_specs()) : 0;
    if (amount == 0) continue;
    add(std::string(node->scope) + ".",
        node->as<Attention>() != nullptr ? &ModuleCount::attention_multiply_adds : &ModuleCount::multiply_adds, amount);
  }
  return counts;
}

}  // namespace fovea
