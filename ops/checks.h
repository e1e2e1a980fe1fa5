#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

inline void require_floating(std::string_view op, const TensorSpec& spec) {
  if (!is_floating(spec.dtype)) fail("{}: input {} holds integers; cast it to a floating type first", op, spec);
}

inline void require_arithmetic(std::string_view op, const TensorSpec& spec) {
  if (spec.dtype == DType::uint8) fail("{}: input {} has no arithmetic; cast it to another type first", op, spec);
}

// The end of an error about an image that should have `channels`, if it looks as PyTorch would lay it out.
inline std::string_view layout_hint(const Shape& image, int64_t channels) {
  if (image.rank() != 4 || image[1] != channels || image[3] == channels) return "";
  if (image[1] == image[2] && image[2] != image[3]) return "";  // more likely a square image with other channels
  return ". Images are channels-last: if this one is [N, C, H, W], pass permute(x, {0, 2, 3, 1})";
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

// The axis as an index from 0. A negative one counts from the end.
inline int checked_axis(std::string_view op, const Shape& shape, int64_t axis) {
  if (axis < -shape.rank() || axis >= shape.rank()) fail("{}: input {} has no axis {}", op, shape, axis);
  return shape.axis(axis);
}

// Three sizes: that of all axes before `axis` together, its own, and that of all axes after it.
inline Shape around_axis(const Shape& shape, int axis) {
  return {Shape(shape.begin(), shape.begin() + axis).count(), shape[axis],
          Shape(shape.begin() + axis + 1, shape.end()).count()};
}

// `shape`, with `sizes` in place of its axes from `first` up to `end`.
inline Shape replace_axes(const Shape& shape, int first, int end, const Shape& sizes) {
  Shape result(shape.begin(), shape.begin() + first);
  for (const int64_t size : sizes) result.push_back(size);
  for (int axis = end; axis < shape.rank(); ++axis) result.push_back(shape[axis]);
  return result;
}

}  // namespace fovea
