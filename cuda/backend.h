#pragma once

#include "fovea/compiler/backend.h"

namespace fovea::cuda {

// Zero without a driver. Loads nothing but the driver.
int device_count();

// Fails, saying why, if there is no such GPU.
std::unique_ptr<Backend> make_backend(int index);

struct Platform;
std::unique_ptr<Backend> make_backend(int index, const Platform& platform);

}  // namespace fovea::cuda
