#include "fovea/nn/gradcheck.h"

#include "fovea/tensor/node.h"

namespace fovea {
namespace {

// During its life, the tensors stand for other values.
class StandIns {
 public:
  StandIns(Tensors tensors, const Tensors& values) : tensors_(std::move(tensors)) {
    for (size_t i = 0; i < tensors_.size(); ++i)
      originals_.push_back(Storage::exchange(tensors_[i], values[i].value()));
  }
  StandIns(StandIns&&) = delete;
  ~StandIns() {
    for (size_t i = 0; i < tensors_.size(); ++i) Storage::exchange(tensors_[i], originals_[i]);
  }

 private:
  Tensors tensors_;
  std::vector<Value> originals_;
};

}  // namespace

GradcheckResult gradcheck(const Layer& layer, const Tensor& input, const GradcheckOptions& options) {
  return gradcheck(
      layer, [&](const Tensors& inputs) { return layer(inputs[0]); }, {input}, options);
}

GradcheckResult gradcheck(const Module& module, const std::function<Tensor(const Tensors&)>& function,
                          const Tensors& inputs, GradcheckOptions options) {
  Tensors checked = inputs;
  for (size_t i = options.names.size(); i < inputs.size(); ++i) options.names.push_back(fmt::format("input {}", i));
  for (const auto& [name, parameter] : module.named_parameters()) {
    checked.push_back(parameter);
    options.names.push_back(name);
  }
  const Tensors state = tensors_of(module.state());
  const bool training = ForwardPass::current() != nullptr && ForwardPass::current()->training();
  // Every call starts from the same statistics and draws the same random numbers.
  const auto on_copies = [&](const Tensors& values) {
    const Tensors copies = mapped(state, gradcheck_copy);
    const auto first_parameter = values.begin() + std::ssize(inputs);
    const StandIns whole_state(state, copies), parameters(module.parameters(), {first_parameter, values.end()});
    const ForwardPass pass({.training = training, .random = Random(0)});
    return function({values.begin(), first_parameter});
  };
  return gradcheck(on_copies, checked, options);
}

}  // namespace fovea
