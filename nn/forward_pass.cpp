#include "fovea/nn/forward_pass.h"

#include <utility>

#include "fovea/tensor/tracing.h"

namespace fovea {
namespace {

thread_local ForwardPass* innermost = nullptr;

std::optional<bool> current_mode() { return innermost ? std::optional(innermost->training()) : std::nullopt; }

}  // namespace

ForwardPass::ForwardPass(ForwardOptions options)
    : options_(std::move(options)), outer_(std::exchange(innermost, this)), is_traced_(tracing != nullptr) {}

ForwardPass::~ForwardPass() { innermost = outer_; }

ForwardPass* ForwardPass::current() {
  // The pass around a compiled function may differ from call to call.
  if (tracing && !(innermost && innermost->is_traced_)) {
    tracing->assumptions.emplace_back([mode = current_mode()] { return current_mode() == mode; });
  }
  return innermost;
}

Random& ForwardPass::random() {
  if (!options_.random) {
    fail("a module needs random numbers: write ForwardPass pass({{.training = true, .random = Random(keys)}})");
  }
  if (!tracing || is_traced_) return *options_.random;
  return fed_random_.emplace(options_.random->fed_by([]() -> Random& { return innermost->random(); }));
}

Tensor ForwardPass::output_of(const std::string& path) const {
  if (const auto found = outputs_.find(path); found != outputs_.end()) return found->second;
  // Offers the outermost modules within the longest part of the path that has any.
  std::string prefix = path + ".", known;
  while (true) {
    std::string inside = "?";
    for (const auto& [name, output] : outputs_) {
      if (name.empty() || !name.starts_with(prefix) || name.starts_with(inside)) continue;
      known += (known.empty() ? "" : ", ") + name;
      inside = name + ".";
    }
    if (!known.empty() || prefix.empty()) break;
    prefix.pop_back();
    prefix.erase(prefix.rfind('.') + 1);
  }
  fail("no module named \"{}\" gave an output; the nearest are: {}", path, known);
}

}  // namespace fovea
