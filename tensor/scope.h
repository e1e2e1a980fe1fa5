#pragma once

#include <string_view>

namespace fovea {

// Labels the nodes made during its life, by convention with a module's path. Profiles, counts of multiply-adds and
// messages about NaNs go by these labels. An inner scope replaces the outer one.
class Scope {
 public:
  // Stays valid for the life of the process.
  using Label = const char*;

  explicit Scope(std::string_view label);
  static Scope resume(Label label) { return {label, nullptr}; }
  Scope(Scope&&) = delete;
  ~Scope();

  static Label current();

 private:
  Scope(Label label, std::nullptr_t);

  Label previous_;
};

}  // namespace fovea
