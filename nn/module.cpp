#include "fovea/nn/module.h"

#include <set>
#include <typeinfo>

#include "fovea/ops/pointwise.h"
#include "fovea/tensor/tracing.h"

namespace fovea {
namespace {

std::string as_prefix(const std::string& path) { return path.empty() ? path : path + "."; }

// An error whose message already says which module it came from.
struct ModuleError final : Error {
  using Error::Error;
};

}  // namespace

struct ModulePath::Registry {
  struct Entry {
    NamedTensor named;
    bool is_parameter;
  };

  Tensor add(const std::string& name, const Tensor& initial, bool is_parameter) {
    if (!names.insert(name).second) fail("two of a network's tensors are named {}", name);
    entries.push_back({{name, cast(initial, dtype)}, is_parameter});
    return entries.back().named.tensor;
  }

  bool is_frozen(const std::string& name) const {
    return std::ranges::any_of(frozen, [&](const auto& prefix) { return name.starts_with(prefix); });
  }

  NamedTensors select(const std::string& path, const std::function<bool(const Entry&)>& wanted) const {
    const std::string prefix = as_prefix(path);
    NamedTensors selected;
    for (const Entry& entry : entries) {
      const auto& [name, tensor] = entry.named;
      if (name.starts_with(prefix) && wanted(entry)) selected.push_back({name.substr(prefix.size()), tensor});
    }
    return selected;
  }

  Random random;
  DType dtype;
  std::vector<Entry> entries;
  std::set<std::string> names;
  std::vector<std::string> frozen;  // prefixes
};

ModulePath::ModulePath(uint64_t seed, DType dtype) : registry_(new Registry{Random(seed), dtype}) {}

ModulePath ModulePath::operator/(const std::string& name) const {
  ModulePath child = *this;
  child.text_ = as_prefix(text_) + name;
  return child;
}

ModulePath ModulePath::beside(const std::string& name) const {
  ModulePath sibling = *this;
  sibling.text_ = text_.substr(0, text_.rfind('.') + 1) + name;  // With no dot, npos + 1 is 0.
  return sibling;
}

NamedTensors Module::state() const {
  return at_.registry_->select(path(), [](const auto& /*entry*/) { return true; });
}

NamedTensors Module::all_parameters() const {
  return at_.registry_->select(path(), [](const auto& entry) { return entry.is_parameter; });
}

NamedTensors Module::named_parameters() const {
  return at_.registry_->select(
      path(), [&](const auto& entry) { return entry.is_parameter && !at_.registry_->is_frozen(entry.named.name); });
}

void Module::freeze() { at_.registry_->frozen.push_back(as_prefix(path())); }

Tensor Module::parameter(const std::string& name, const Tensor& initial) {
  return at_.registry_->add(as_prefix(path()) + name, initial, true);
}

Tensor Module::buffer(const std::string& name, const Tensor& initial) {
  return at_.registry_->add(as_prefix(path()) + name, initial, false);
}

Random& Module::initial_random() { return at_.registry_->random; }

bool Module::training() const {
  if (tracing) {
    tracing->assumptions.emplace_back(
        [registry = at_.registry_, count = at_.registry_->frozen.size()] { return registry->frozen.size() == count; });
  }
  const ForwardPass* pass = ForwardPass::current();
  return pass != nullptr && pass->training() && !at_.registry_->is_frozen(as_prefix(path()));
}

Tensor Module::run(const std::function<Tensor()>& body) const {
  const Scope scope(path());
  Tensor output;
  try {
    output = body();
  } catch (const Error& error) {
    // Errors of a derived type keep it. So only the innermost module is named.
    if (path().empty() || typeid(error) != typeid(Error)) throw;
    fail<ModuleError>("in the module \"{}\": {}", path(), error.what());
  }
  if (ForwardPass* pass = ForwardPass::current()) pass->note_output(path(), output);
  return output;
}

Tensor Sequential::forward(const Tensor& x) const {
  Tensor y = x;
  for (const LayerPtr& layer : layers_) y = (*layer)(y);
  return y;
}

}  // namespace fovea
