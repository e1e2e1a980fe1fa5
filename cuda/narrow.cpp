#include <algorithm>
#include <numeric>

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

// How a block holds its filter and its tile; see kernels/narrow.cuh.
struct NarrowLayout {
  static constexpr int kBands = 2;  // of rows, each with its own warps

  NarrowLayout(const Hardware& hardware, const ConvGeometry& geometry)
      : sizes(geometry), span(std::gcd(sizes.out_channels, 64)), group(sizes.in_channels / sizes.groups) {
    // Taller tiles load less twice, but every multiprocessor should have a block, and room for a second to overlap
    // with.
    while (rows > 1 && (shared_bytes() > hardware.shared_bytes / 2 - 1024 || rows * kBands >= 2 * sizes.out_height ||
                        (rows > 2 && tiles() * spans() < hardware.multiprocessors))) {
      rows /= 2;
    }
  }

  int64_t spans() const { return sizes.out_channels / span; }
  int64_t tiles() const {
    return sizes.batch * ceil_div(sizes.out_height, rows * kBands) * ceil_div(sizes.out_width, 16);
  }
  size_t shared_bytes() const {
    const int64_t height = (rows * kBands - 1) * sizes.stride.height + sizes.kernel_height;
    return shared_matrix_bytes(span, sizes.taps() * std::max<int64_t>(16, group)) +
           shared_matrix_bytes(height * (15 * sizes.stride.width + sizes.kernel_width),
                               sizes.groups == 1 ? group : span);
  }

  ConvGeometry sizes;
  int64_t span, group, rows = 8;
};

}  // namespace

bool is_narrow(const Hardware& hardware, const ConvProblem& problem, DType dtype) {
  const ConvGeometry& sizes = problem.geometry;
  const NarrowLayout layout(hardware, sizes);
  const bool fills_tiles = sizes.groups == 1
                               ? layout.group % 16 == 0 && layout.group <= 64
                               : sizes.in_channels == sizes.out_channels && layout.span % layout.group == 0;
  return problem.pass == ConvProblem::Pass::forward && dtype == DType::bfloat16 && hardware.architecture >= 80 &&
         fills_tiles && layout.span >= 16 && layout.group >= 2 && sizes.dilation == 1 && sizes.treats_axes_alike() &&
         sizes.stride.height <= 2 && sizes.taps() > 1 && sizes.taps() <= 16 &&
         layout.shared_bytes() <= hardware.shared_bytes;
}

Work plan_narrow(const Hardware& hardware, const Step& step, const ConvProblem& problem) {
  const NarrowLayout layout(hardware, problem.geometry);
  const int64_t splits = even_splits(layout.tiles(), 2 * hardware.multiprocessors / layout.spans());
  Specialization kernel = specialize(step, "narrow.cuh", "narrow_convolution", problem);
  kernel.set("kSpan", layout.span).set("kRows", layout.rows).set("kBands", NarrowLayout::kBands);
  kernel.set("kTiles", layout.tiles()).set("kSplits", splits).set("kSharedBytes", layout.shared_bytes());
  return kernel.leave_room_for(2).on_blocks(splits * layout.spans(), 2 * layout.span * NarrowLayout::kBands,
                                            layout.shared_bytes());
}

}  // namespace fovea::cuda
