#pragma once

#include "fovea/cuda/work.h"

namespace fovea::cuda {

// One way to do a step, made when it is asked for. Empty if the library then refuses.
using Candidate = std::function<std::optional<Work>()>;

// Picks among kernels by timing them, once for each problem, and keeps the choice on disk.
class Tuner {
 public:
  explicit Tuner(Gpu& gpu) : gpu_(gpu) {}

  // `problem` is one line that names the library's version and all that `list` depends on. Empty if nothing is offered;
  // fails, with the library's reason, if nothing that is offered runs.
  std::optional<Work> fastest(const std::string& problem, const Step& step,
                              const std::function<std::vector<Candidate>()>& list);
  // The fastest of `usual` and its rivals.
  Work fastest(const Step& step, const Work& usual);

  // As Backend::kernel_choices and restore_kernel_choices.
  std::string choices() const;
  void restore(const std::string& choices);

 private:
  double seconds(const Work& work, std::vector<void*> operands, double best) const;

  Gpu& gpu_;
  std::map<std::string, size_t> choices_;  // positions in the lists of candidates
  std::map<std::string, std::optional<Work>> chosen_;
};

}  // namespace fovea::cuda
