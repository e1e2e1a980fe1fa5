#include "fovea/tensor/shape.h"

#include <fmt/ranges.h>

#include <functional>
#include <numeric>

namespace fovea {

int64_t Shape::count() const { return std::accumulate(begin(), end(), int64_t{1}, std::multiplies<>()); }

Shape Shape::with(int64_t index, int64_t size) const {
  Shape changed = *this;
  changed[index] = size;
  return changed;
}

void Shape::push_back(int64_t size) {
  if (rank_ == kMaxRank) fail("a tensor has at most {} axes", kMaxRank);
  sizes_[rank_++] = size;
}

void Shape::no_such_axis(int64_t index) const { fail("shape {} has no axis {}", *this, index); }

Strides contiguous_strides(const Shape& shape) {
  Strides strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Axes axis_range(int first, int end) {
  Axes axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ", ")); }

}  // namespace fovea
