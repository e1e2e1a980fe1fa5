#pragma once

#include <map>
#include <optional>
#include <string>

#include "fovea/ops/all_reduce.h"
#include "fovea/ops/random.h"

namespace fovea {

struct ForwardOptions {
  // Batch norm uses the batch's statistics and updates its own, and Dropout and DropPath drop.
  bool training = false;
  // For those two. With one key for each sample, a sample's draws do not depend on the batch that it is in.
  std::optional<Random> random;
  Ranks ranks;
};

// Tells the modules that this thread calls during its life how to behave, and notes their outputs. Without one they
// infer. Make it inside the function given to `compile`:
//   ForwardPass pass({.training = true, .random = Random(keys)});
class ForwardPass {
 public:
  explicit ForwardPass(ForwardOptions options = {});
  ForwardPass(ForwardPass&&) = delete;
  ~ForwardPass();

  // The innermost one, or null.
  static ForwardPass* current();

  bool training() const { return options_.training; }
  const Ranks& ranks() const { return options_.ranks; }
  Random& random();

  // What the module at `path` last returned. For an unknown path, the error lists the nearest known ones.
  Tensor output_of(const std::string& path) const;
  void note_output(const std::string& path, const Tensor& output) { outputs_[path] = output; }

 private:
  ForwardOptions options_;
  std::map<std::string, Tensor> outputs_;
  ForwardPass* outer_;
  bool is_traced_;  // made inside the function that is being traced
  std::optional<Random> fed_random_;
};

}  // namespace fovea
