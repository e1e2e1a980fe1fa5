#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fovea/nn/module.h"

namespace fovea {

// An ImageNet network without its classifier, with timm's tensor names.
class Backbone : public Module {
 public:
  using Module::Module;

  // Feature maps down to stride 32, finest first: four from PVTv2, five from the others.
  Tensors operator()(const Tensor& image) const;
  const std::vector<int64_t>& widths() const { return widths_; }

  // All weights, or none and an error. A classifier and prefixes such as "module." are dropped.
  void load(const Safetensors& file) const;

  // Renames a file's tensors as this backbone names them, and drops the classifier's.
  virtual StoredTensors adopt(StoredTensors tensors) const;

 protected:
  std::vector<int64_t> widths_;

 private:
  virtual Tensors forward(const Tensor& image) const = 0;
};

enum class BackboneFamily { pvt, resnet, vgg };

struct BackboneOptions {
  double drop_path = 0;  // PVTv2's, in its last block
  int stem_stride = 2;   // ResNet's and ResNeXt's
};

struct BackboneInfo {
  std::string name;    // timm's
  std::string hub_id;  // of its ImageNet weights
  BackboneFamily family;
  std::function<std::shared_ptr<Backbone>(const ModulePath&, const BackboneOptions&)> make;
};

const std::vector<BackboneInfo>& known_backbones();
// For an unknown name, the error lists the known ones.
const BackboneInfo& find_backbone(const std::string& name);

// Fails if two tensors would get one name.
StoredTensors renamed(const StoredTensors& tensors, const std::function<std::string(std::string)>& new_name);
// Drops what DataParallel and torch.compile put before every name.
StoredTensors without_wrapper_prefixes(const StoredTensors& tensors);

}  // namespace fovea
