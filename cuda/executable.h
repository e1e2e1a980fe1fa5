#pragma once

#include "fovea/compiler/backend.h"
#include "fovea/cuda/work.h"

namespace fovea::cuda {

// Launches the steps directly, until it is run twice in a row on the same buffers: then it records them as one graph.
// `plan` says how each step is done.
std::unique_ptr<Executable> make_executable(Gpu& gpu, const Program& program,
                                            const std::function<Work(const Step&)>& plan);

}  // namespace fovea::cuda
