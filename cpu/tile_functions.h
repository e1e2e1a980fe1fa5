#pragma once

#include "fovea/tensor/dtype.h"

namespace fovea::cpu {

// Values for a tile of a fused loop. Byte offsets into it are masked, so that a short pattern can repeat.
struct TileOperand {
  const char* data;
  int64_t mask;
};

// Memory that a later tile will need: `step` bytes for each vector of this one.
struct NextTile {
  const char* data;
  int64_t step;
};

// Fills `vectors` whole vectors of `result`, which may be one of the three operands. Meanwhile it prefetches as many
// from `upcoming`, so that memory is busy while the values in the cache are worked on.
using TileFunction = void (*)(void* result, const TileOperand* operands, int64_t vectors, NextTile upcoming);

// A scalar function by its name, or "multiply_add", which saves a pass over the tile. Only "cast" rounds to `dtype`.
TileFunction tile_function(std::string_view name, DType dtype, DType compute_type);

}  // namespace fovea::cpu
