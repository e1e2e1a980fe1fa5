#pragma once

#include "fovea/compiler/backend.h"

namespace fovea::cpu {

std::unique_ptr<Backend> make_backend();

}  // namespace fovea::cpu
