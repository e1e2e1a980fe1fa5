#pragma once

#include <functional>
#include <list>
#include <type_traits>
#include <utility>

#include "fovea/compiler/program.h"

namespace fovea {

struct CompileOptions {
  // Off: every op is a step of its own, and nothing is folded or rewritten.
  bool optimize = true;
  // Off: an op that has a definition runs as that, even where the backend has a kernel for the whole.
  bool tuned_kernels = true;
};

struct MemoryUse {
  size_t state = 0;  // the tensors that the function refers to, and what was folded from them
  size_t arena = 0;  // intermediate values, inputs and outputs
  size_t workspace = 0;

  size_t total() const { return state + arena + workspace; }
};

// A function that is traced and optimised once for each set of input specs, and replayed from then on. Every call reads
// the tensors that it refers to afresh, and follows the ForwardPass around it. Anything else, such as a flag or a
// count, is fixed by the trace. `grad` passes through its results, unless it assigns tensors that they were computed
// from. Called while another function is traced, it becomes part of that one.
class Compiled {
 public:
  using Function = std::function<Tensors(const Tensors&)>;

  explicit Compiled(Function function, CompileOptions options = {});
  Compiled(Compiled&&) noexcept;
  Compiled& operator=(Compiled&&) noexcept;
  ~Compiled();

  Tensors run(const Tensors& inputs);

  // These compile if need be, but do not run. The program lasts at least until the function is next used.
  const Program& program(const Specs& inputs);
  MemoryUse memory(const Specs& inputs);
  // Also takes the memory for a call, and so throws the OutOfMemory that the first one would.
  void reserve(const Specs& inputs);

  // Makes a call, or two on a GPU, and gives the seconds that each of the program's steps took.
  std::vector<double> profile(const Tensors& inputs);

 private:
  class Variant;
  Variant& variant_for(const Specs& arguments);

  Function function_;
  CompileOptions options_;
  std::list<Variant> variants_;  // the one used last comes first
  uint64_t calls_ = 0;
};

template <typename Signature>
class CompiledFunction;

// Called as the function was. That takes Tensor arguments or one Tensors, and returns Tensor, Tensors or nothing.
template <typename Result, typename... Args>
class CompiledFunction<std::function<Result(Args...)>> : public Compiled {
 public:
  CompiledFunction(std::function<Result(Args...)> function, CompileOptions options)
      : Compiled([function = std::move(function)](const Tensors& inputs) { return trace(function, inputs); }, options) {
  }

  Result operator()(const std::remove_cvref_t<Args>&... args) {
    Tensors results = run(Tensors{args...});
    if constexpr (std::is_same_v<Result, Tensor>) return results[0];
    if constexpr (std::is_same_v<Result, Tensors>) return results;
  }

 private:
  static Tensors trace(const std::function<Result(Args...)>& function, const Tensors& inputs) {
    const auto call = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      if constexpr ((std::is_same_v<std::remove_cvref_t<Args>, Tensors> || ...)) {
        return function(inputs);
      } else {
        return function(inputs.at(kIndex)...);
      }
    };
    if constexpr (std::is_void_v<Result>) {
      call(std::index_sequence_for<Args...>{});
      return {};
    } else {
      return Tensors{call(std::index_sequence_for<Args...>{})};
    }
  }
};

template <typename Function>
auto compile(Function function, CompileOptions options = {}) {
  return CompiledFunction<decltype(std::function(function))>(std::move(function), options);
}

}  // namespace fovea
