#pragma once

#include "fovea/compiler/fused.h"

namespace fovea::cpu {

// Values for a tile of a fused loop. Byte offsets into it are masked, so that a short pattern can repeat.
struct TileOperand {
  const char* data;
  int64_t mask;
};

// Memory that a later tile will need: `step` bytes for each vector of this one.
struct Upcoming {
  const char* data;
  int64_t step;
};

// Fills `vectors` whole vectors of `result`, which may be one of the three operands. Meanwhile it prefetches as many
// from `upcoming`, so that memory is busy while the values in the cache are worked on.
using TileFunction = void (*)(void* result, const TileOperand* operands, int64_t vectors, Upcoming upcoming);

// a * b + c, which saves a pass over the tile.
TileFunction multiply_add_function(DType compute_type);
TileFunction tile_function(const Fused::Instruction& instruction, DType compute_type);

}  // namespace fovea::cpu
