#include "fovea/ops/rearrange.h"

#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

int padded_axis(const Tensor& x, int axis, int64_t before, int64_t after) {
  if (before < 0 || after < 0) fail("pad: {} and {} may not be negative; `slice` cuts an axis", before, after);
  return checked_axis("pad", x.shape(), axis);
}

// For each element of the last two axes, its column less its row.
Tensor diagonal_numbers(const char* op, const Tensor& x) {
  if (x.rank() < 2) fail("{}: input {} is not a matrix or a batch of them", op, x.shape());
  return arange(x.size(-1), x.device()) - unsqueeze(arange(x.size(-2), x.device()), 1);
}

Tensor keep_where(const Tensor& condition, const Tensor& x) { return where(cast(condition, x.dtype()), x, 0); }

}  // namespace

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double value) {
  axis = padded_axis(x, axis, before, after);
  const auto filling = [&](int64_t size) { return full(x.spec().with(x.shape().with(axis, size)), value); };
  Tensors parts{x};
  if (before > 0) parts.insert(parts.begin(), filling(before));
  if (after > 0) parts.push_back(filling(after));
  return concat(parts, axis);
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode) {
  const int64_t size = x.size(padded_axis(x, axis, before, after)), last = size - 1;
  if (size == 0 || (mode == PadMode::reflect && std::max(before, after) > last)) {
    fail("pad: axis {} of {} is too short to give {} and {} elements", axis, x.shape(), before, after);
  }
  const Tensor positions = arange(-before, size + after, 1, x.device());
  if (mode == PadMode::reflect) return take(x, last - abs(last - abs(positions)), axis);
  return take(x, mode == PadMode::replicate ? clamp(positions, 0, last) : remainder(positions, size), axis);
}

Tensor pixel_shuffle(const Tensor& x, int factor) {
  const int64_t r = factor;
  if (x.rank() != 4 || r < 1 || x.size(3) % (r * r) != 0) {
    fail("pixel_shuffle: input {} is not [N, H, W, C] with C a multiple of {} x {}", x.shape(), r, r);
  }
  const int64_t batch = x.size(0), height = x.size(1), width = x.size(2), channels = x.size(3) / (r * r);
  const Tensor squares = reshape(x, {batch, height, width, channels, r, r});
  return reshape(permute(squares, {0, 1, 4, 2, 5, 3}), {batch, height * r, width * r, channels});
}

Tensor pixel_unshuffle(const Tensor& x, int factor) {
  const int64_t r = factor;
  if (x.rank() != 4 || r < 1 || x.size(1) % r != 0 || x.size(2) % r != 0) {
    fail("pixel_unshuffle: input {} is not [N, H, W, C] with H and W multiples of {}", x.shape(), r);
  }
  const Tensor squares = reshape(x, {x.size(0), x.size(1) / r, r, x.size(2) / r, r, x.size(3)});
  return flatten(permute(squares, {0, 1, 3, 5, 2, 4}), 3);
}

Tensor tril(const Tensor& x, int diagonal) { return keep_where(diagonal_numbers("tril", x) <= diagonal, x); }

Tensor triu(const Tensor& x, int diagonal) { return keep_where(diagonal_numbers("triu", x) >= diagonal, x); }

}  // namespace fovea
