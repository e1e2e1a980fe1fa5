#include "fovea/tensor/scope.h"

#include <mutex>
#include <string>
#include <unordered_set>
#include <utility>

namespace fovea {
namespace {

thread_local Scope::Label current_label = "";

Scope::Label intern(std::string_view label) {
  static std::mutex mutex;
  static std::unordered_set<std::string> labels;
  const std::lock_guard lock(mutex);
  return labels.emplace(label).first->c_str();
}

}  // namespace

Scope::Scope(std::string_view label) : Scope(intern(label), nullptr) {}

Scope::Scope(Label label, std::nullptr_t) : previous_(std::exchange(current_label, label)) {}

Scope::~Scope() { current_label = previous_; }

Scope::Label Scope::current() { return current_label; }

}  // namespace fovea
