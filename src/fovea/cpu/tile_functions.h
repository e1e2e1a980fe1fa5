#pragma once

#include "fovea/compiler/fused.h"

namespace fovea::cpu {

// Values for a tile of a fused loop. A step of 0 bytes repeats one vector.
struct TileOperand {
  const char* data;
  int64_t step;
};

// Fills `vectors` whole vectors of `result`, which may be one of the three operands. Meanwhile it prefetches as many
// from `upcoming`, so that memory is busy while the values in the cache are worked on.
using TileFunction = void (*)(void* result, const TileOperand* operands, int64_t vectors, TileOperand upcoming);

TileFunction tile_function(const Fused::Instruction& instruction, DType compute_type);

}  // namespace fovea::cpu
