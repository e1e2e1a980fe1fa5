#pragma once

#include "fovea/base/registry.h"
#include "fovea/models/stored_names.h"
#include "fovea/nn/module.h"

namespace fovea {

// A pretrained network without its classifier, with timm's tensor names.
class Backbone : public Module {
 public:
  using Module::Module;

  // One feature map for each level, finest first. Each has half the side of the one before, and the last has 1/32 of
  // the image's.
  Tensors operator()(const Tensor& image) const;
  // The channels of each level.
  const std::vector<int64_t>& widths() const { return widths_; }
  int levels() const { return static_cast<int>(widths_.size()); }

  // All weights, or none and an error. A classifier and prefixes such as "module." are dropped.
  void load(const Safetensors& file) const;

  // Renames a file's tensors as this backbone names them, and drops the classifier's.
  virtual StoredTensors adopt(StoredTensors tensors) const;

 protected:
  std::vector<int64_t> widths_;

 private:
  virtual Tensors forward(const Tensor& image) const = 0;
};

struct BackboneOptions {
  double drop_path = 0;  // the rate in PVTv2's last block
  int stem_stride = 2;   // of the first convolution in ResNet and ResNeXt
};

struct BackboneInfo {
  std::string name;    // what --backbone takes
  std::string hub_id;  // of its pretrained weights; if it is empty, training needs --backbone-weights
  std::function<std::shared_ptr<Backbone>(const ModulePath&, const BackboneOptions&)> make;
  bool has_stem_stride = false;  // whether `make` honours that option
};

// Every backbone that the executables and model files can name.
Registry<BackboneInfo>& backbones();

}  // namespace fovea
