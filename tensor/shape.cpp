#include "fovea/tensor/shape.h"

namespace fovea {

int64_t Shape::count() const {
  int64_t product = 1;
  for (const int64_t size : *this) product *= size;
  return product;
}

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

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t size : shape) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(size);
  }
  return text += ']';
}

}  // namespace fovea
