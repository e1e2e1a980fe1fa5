#pragma once

#include "fovea/io/state.h"
#include "fovea/nn/forward_pass.h"

namespace fovea {

// A module's place in a network, as in "backbone.layer1.0.conv1". A module is built at a path, and builds its parts
// at `path / "name"`; all paths from one root share one list of tensors.
class ModulePath {
 public:
  // The root of a new network, whose tensors are drawn from `seed`, have the type `dtype` and lie on the default
  // device.
  explicit ModulePath(uint64_t seed = 0, DType dtype = DType::float32);

  ModulePath operator/(const std::string& name) const;
  ModulePath operator/(size_t index) const { return *this / std::to_string(index); }
  // The path with its last name replaced: beside "encoder.backbone" lies "encoder.neck".
  ModulePath beside(const std::string& name) const;

 private:
  friend class Module;
  struct Registry;

  std::shared_ptr<Registry> registry_;
  std::string text_;
};

// A part of a network, with the tensors at and below its path. Copies share them.
class Module {
 public:
  explicit Module(ModulePath at) : at_(std::move(at)) {}
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;
  virtual ~Module() = default;

  const std::string& path() const { return at_.text_; }

  // Names are relative to this module, as in PyTorch's state_dict.
  NamedTensors state() const;  // parameters, frozen or not, and buffers
  NamedTensors all_parameters() const;
  NamedTensors named_parameters() const;  // those that are trained
  Tensors parameters() const { return tensors_of(named_parameters()); }

  // Keeps the parameters out of `parameters()`, and makes this module infer even in a training pass.
  void freeze();

 protected:
  // These register a tensor. `initial` stays lazy, so it is never computed if weights are loaded over it.
  Tensor parameter(const std::string& name, const Tensor& initial);
  Tensor buffer(const std::string& name, const Tensor& initial);
  Random& initial_random();

  bool training() const;

  // Calls `body` with its ops and errors labelled by this module's path, and tells the ForwardPass what it returned.
  Tensor run(const std::function<Tensor()>& body) const;

 private:
  ModulePath at_;
};

// A module from one tensor to one tensor.
class Layer : public Module {
 public:
  using Module::Module;

  Tensor operator()(const Tensor& x) const {
    return run([&] { return forward(x); });
  }

 private:
  virtual Tensor forward(const Tensor& x) const = 0;
};
using LayerPtr = std::shared_ptr<const Layer>;

// Layers applied in turn, at the paths "0", "1" and so on.
class Sequential final : public Layer {
 public:
  explicit Sequential(const ModulePath& at) : Layer(at), at_(at) {}

  template <typename L, typename... Args>
  void add(Args&&... args) {
    layers_.push_back(std::make_shared<const L>(at_ / layers_.size(), std::forward<Args>(args)...));
  }

 private:
  Tensor forward(const Tensor& x) const override;

  ModulePath at_;
  std::vector<LayerPtr> layers_;
};

}  // namespace fovea
