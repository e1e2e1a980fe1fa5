#pragma once

#include <functional>
#include <memory>
#include <string>

namespace fovea::cuda {

// Gives the address of a library's function, or null.
using Symbols = std::function<void*(const char* name)>;

// Opens a shared library for the life of the process. Fails if it is not there.
Symbols open_library(const std::string& file_name);

// The base of a table of functions that are looked up at run time, so that nothing links against CUDA.
// Every one of NVIDIA's libraries reports success as zero.
class Library {
 public:
  explicit Library(Symbols symbols) : symbols_(std::move(symbols)) {}
  Library(Library&&) = delete;
  virtual ~Library() = default;

  void* find(const char* name) const;
  void check(int status, const char* function) const;

 private:
  virtual std::string explain(int status) const = 0;

  Symbols symbols_;
};

template <typename Signature>
struct Import;

// Calling it throws on failure. `unchecked` is for destructors, and for failures that the caller expects.
template <typename Result, typename... Args>
struct Import<Result(Args...)> {
  Import(const Library& owner, const char* symbol)
      : library(owner), name(symbol), unchecked(reinterpret_cast<Result (*)(Args...)>(owner.find(symbol))) {}

  void operator()(Args... args) const { library.check(unchecked(args...), name); }

  const Library& library;
  const char* name;
  Result (*unchecked)(Args...);
};

// Calls create(&object, arguments...), and has `destroy` called when the object's last owner is gone.
template <typename Status, typename Object>
std::shared_ptr<Object> make_owned(const auto& create, const Import<Status(Object*)>& destroy, auto... arguments) {
  Object* object = nullptr;
  create(&object, arguments...);
  return {object, destroy.unchecked};
}

// cuda.h renames many functions to a versioned symbol, so the name is expanded before it is quoted.
#define FOVEA_QUOTED(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declarator
#define FOVEA_IMPORT(name) \
  const Import<decltype(::name)> name { *this, FOVEA_QUOTED(name) }
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace fovea::cuda
