#include "fovea/models/network.h"

#include "fovea/models/losses.h"
#include "fovea/ops/pointwise.h"

namespace fovea {

Tensors Network::operator()(const Tensor& image) const {
  Tensors logits;
  run([&] {
    logits = forward(image);
    if (logits.empty()) fail("the network returned no logits");
    for (Tensor& map : logits) {
      if (map.shape() != image.shape().with(-1, 1)) {
        fail("the network returned logits {} for images {}; they must be {}", map.shape(), image.shape(),
             image.shape().with(-1, 1));
      }
      map = widen(map);
    }
    return logits[0];
  });
  return logits;
}

Tensor Network::loss(const Tensors& logits, const Tensor& mask) const { return losses().at("bce")(logits, mask); }

void Network::load(const Safetensors& file) const {
  StoredTensors tensors = without_wrapper_prefixes(file.tensors);
  if (backbone() != nullptr) {
    const std::string prefix = backbone()->path() + ".";
    StoredTensors inner;
    for (auto next = tensors.lower_bound(prefix); next != tensors.end() && next->first.starts_with(prefix);) {
      inner[next->first.substr(prefix.size())] = next->second;
      next = tensors.erase(next);
    }
    for (const auto& [name, tensor] : backbone()->adopt(inner)) tensors[prefix + name] = tensor;
  }
  load_state(state(), {tensors, {}, file.source});
}

}  // namespace fovea
