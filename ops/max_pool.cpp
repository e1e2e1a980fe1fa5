#include "fovea/ops/max_pool.h"

#include "fovea/ops/checks.h"

namespace fovea {

std::optional<std::string> MaxPool::attributes() const {
  return fmt::format("kernel {} stride {} padding {}", options.kernel, options.stride, options.padding);
}

Specs MaxPool::infer(const Specs& inputs) const {
  require_image(name(), inputs[0]);
  if (options.kernel < 1 || options.stride < 1 || options.padding < 0 || 2 * options.padding > options.kernel) {
    fail("max_pool2d: kernel {} and stride {} must be positive, and padding {} at most half the kernel", options.kernel,
         options.stride, options.padding);
  }
  Shape shape = inputs[0].shape;
  for (const int axis : {1, 2}) {
    const int64_t room = shape[axis] + 2 * options.padding - options.kernel;
    if (room < 0 || shape[axis] == 0)
      fail("max_pool2d: kernel {} does not fit into {}", options.kernel, inputs[0].shape);
    shape[axis] = room / options.stride + 1;
  }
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
