#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

namespace fovea {

// Labels the nodes made during its life, by convention with a module's path. Profiles, counts of multiply-adds and
// messages about NaNs go by these labels. An inner scope replaces the outer one.
class Scope {
 public:
  // Stays valid for the life of the process.
  using Label = const char*;

  explicit Scope(std::string_view label) : Scope(intern(label), nullptr) {}
  static Scope resume(Label label) { return {label, nullptr}; }
  Scope(Scope&&) = delete;
  ~Scope() { current_ = previous_; }

  static Label current() { return current_; }

 private:
  Scope(Label label, std::nullptr_t) : previous_(std::exchange(current_, label)) {}

  static Label intern(std::string_view label) {
    static std::mutex mutex;
    static std::unordered_set<std::string> labels;
    const std::lock_guard lock(mutex);
    return labels.emplace(label).first->c_str();
  }

  static inline thread_local Label current_ = "";
  Label previous_;
};

}  // namespace fovea
