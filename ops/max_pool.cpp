#include "fovea/ops/max_pool.h"

#include "fovea/ops/checks.h"

namespace fovea {

std::string to_string(PoolOptions options) {
  return fmt::format("kernel {} stride {} padding {}", options.kernel, options.stride, options.padding);
}

int64_t PoolOptions::windows_along(std::string_view op, const Shape& image, int axis) const {
  if (kernel < 1 || stride < 1 || padding < 0 || padding > kernel / 2) {
    fail("{}: kernel {} and stride {} must be positive, and padding {} at most half the kernel", op, kernel, stride,
         padding);
  }
  const int64_t room = image[axis] + 2 * padding - kernel;
  if (room < 0 || image[axis] == 0) fail("{}: kernel {} does not fit into {}", op, kernel, image);
  return room / stride + 1;
}

Specs MaxPool::infer(const Specs& inputs) const {
  require_image(name(), inputs[0]);
  Shape shape = inputs[0].shape;
  for (const int axis : {1, 2}) shape[axis] = options.windows_along(name(), inputs[0].shape, axis);
  return {inputs[0].with(shape)};
}

Tensors MaxPool::gradient(const Backward& backward) const {
  return {apply<MaxPoolGrad>({backward.inputs[0], backward.grad()}, options)};
}

Tensor max_pool2d(const Tensor& x, PoolOptions options) {
  if (options.stride == 0) options.stride = options.kernel;
  return apply<MaxPool>({x}, options);
}

}  // namespace fovea
