#pragma once

#include "fovea/runtime/ranks.h"

namespace fovea {

// Loads NCCL, and joins this rank's GPU to the others'. Every rank calls it.
std::shared_ptr<Communicator> make_nccl_communicator(const Job& job, Device device);

}  // namespace fovea
