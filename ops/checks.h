#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

inline void require_floating(std::string_view op, const TensorSpec& spec) {
  if (!is_floating(spec.dtype)) fail("{}: input {} has no arithmetic; cast it to a floating type first", op, spec);
}

inline void require_image(std::string_view op, const TensorSpec& spec) {
  require_floating(op, spec);
  if (spec.shape.rank() != 4) fail("{}: input {} is not [batch, height, width, channels]", op, spec.shape);
}

inline void require_spec(std::string_view op, std::string_view role, const TensorSpec& got, const TensorSpec& wanted) {
  if (got != wanted) fail("{}: {} is {}, but must be {}", op, role, got, wanted);
}

// One value for each channel of `x`.
inline TensorSpec per_channel(const TensorSpec& x) { return {{x.shape[-1]}, accumulation_type(x.dtype), x.device}; }

// All but the channels'.
inline Axes leading_axes(const Shape& shape) {
  Axes axes;
  for (int axis = 0; axis + 1 < shape.rank(); ++axis) axes.push_back(axis);
  return axes;
}

// As an index from 0.
inline int checked_axis(std::string_view op, const Shape& shape, int64_t axis) {
  if (axis < -shape.rank() || axis >= shape.rank()) fail("{}: input {} has no axis {}", op, shape, axis);
  return shape.axis(axis);
}

}  // namespace fovea
