#pragma once

// This file includes nothing, so that CUDA kernels can share it.

namespace fovea {

// The functions that a convolution's kernel can apply to its result.
enum class Activation { none, relu, prelu, gelu };

}  // namespace fovea
