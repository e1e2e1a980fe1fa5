#include "fovea/nn/forward_pass.h"

#include <utility>

namespace fovea {
namespace {

thread_local ForwardPass* innermost = nullptr;

}  // namespace

ForwardPass::ForwardPass(ForwardOptions options)
    : options_(std::move(options)), outer_(std::exchange(innermost, this)) {}

ForwardPass::~ForwardPass() { innermost = outer_; }

ForwardPass* ForwardPass::current() { return innermost; }

Random& ForwardPass::random() {
  if (!options_.random) {
    fail("a module needs random numbers: write ForwardPass pass({{.training = true, .random = Random(keys)}})");
  }
  return *options_.random;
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
