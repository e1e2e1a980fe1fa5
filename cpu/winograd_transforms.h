#pragma once

// Winograd's minimal filtering for 3x3 kernels. A tile of m x m outputs is Y = A' [(G g G') * (B' d B)] A, where d is
// its (m + 2) x (m + 2) inputs, so it takes (m + 2)^2 multiplications for each pair of channels instead of 9 m^2.

#include <array>

#include "fovea/cpu/micro_kernel.h"
#include "fovea/cpu/stencil.h"

namespace fovea::cpu {

template <int kRows, int kColumns>
using Coefficients = std::array<std::array<float, kColumns>, kRows>;

template <size_t kRows, size_t kColumns>
constexpr auto transposed(const std::array<std::array<float, kColumns>, kRows>& matrix) {
  Coefficients<kColumns, kRows> result{};
  for (size_t i = 0; i < kRows * kColumns; ++i) result[i % kColumns][i / kColumns] = matrix[i / kColumns][i % kColumns];
  return result;
}

// The matrices of Toom and Cook's construction: evaluate at some points and at infinity, multiply, interpolate.
template <int kTile>
struct Winograd {
  static constexpr int kSide = kTile + 2, kPositions = kSide * kSide;

  struct Matrices {
    Coefficients<kSide, kSide> input{};   // B'
    Coefficients<kSide, 3> weights{};     // G
    Coefficients<kTile, kSide> output{};  // A'
  };

  static constexpr Matrices build() {
    // For the larger tile, points near 1 and near each other's inverses lose a few times less than 1 and 2 do.
    const std::array<double, 5> points{0, kTile == 2 ? 1 : 0.625, kTile == 2 ? -1 : -0.625, 1.5, -1.5};
    Matrices matrices;
    for (int j = 0; j < kSide; ++j) {
      std::array<double, kSide> vanishing{1};  // the polynomial that is zero at all other points
      double there = 1, power = 1;
      for (int other = 0; other + 1 < kSide; ++other) {
        if (other == j) continue;
        for (int k = kSide - 1; k >= 0; --k)
          vanishing[k] = (k > 0 ? vanishing[k - 1] : 0) - points[other] * vanishing[k];
        if (j + 1 < kSide) there *= points[j] - points[other];
      }
      for (int k = 0; k < kSide; ++k) matrices.input[j][k] = static_cast<float>(vanishing[k]);
      for (int k = 0; j + 1 < kSide && k < 4; power *= points[j], ++k) {
        if (k < 3) matrices.weights[j][k] = static_cast<float>(power / there);
        if (k < kTile) matrices.output[k][j] = static_cast<float>(power);
      }
    }
    matrices.weights[kSide - 1][2] = matrices.output[kTile - 1][kSide - 1] = 1;
    return matrices;
  }

  static constexpr auto kInput = build().input;
  static constexpr auto kWeights = build().weights;
  static constexpr auto kOutput = build().output;
  static constexpr auto kOutputGrad = transposed(kOutput);
  static constexpr auto kWeightGrad = transposed(kWeights);
};

// M X M', for X given by `read(index)` and handed to `write(index, values)`, both row by row.
template <const auto& kMatrix, typename Read, typename Write>
FOVEA_INLINE void transform(const Read& read, const Write& write) {
  constexpr int kTo = kMatrix.size(), kFrom = kMatrix[0].size();
  const auto combine = [](int row, const Floats(&values)[kFrom]) __attribute__((always_inline)) {
    Floats sum = -Floats{};  // the one zero whose addition a compiler may drop
    FOVEA_UNROLL
    for (int k = 0; k < kFrom; ++k) {
      if (kMatrix[row][k] != 0) sum += kMatrix[row][k] * values[k];
    }
    return sum;
  };
  Floats half[kTo][kFrom];
  FOVEA_UNROLL
  for (int x = 0; x < kFrom; ++x) {
    Floats column[kFrom];
    FOVEA_UNROLL
    for (int y = 0; y < kFrom; ++y) column[y] = read(y * kFrom + x);
    FOVEA_UNROLL
    for (int y = 0; y < kTo; ++y) half[y][x] = combine(y, column);
  }
  FOVEA_UNROLL
  for (int y = 0; y < kTo; ++y) {
    FOVEA_UNROLL
    for (int x = 0; x < kTo; ++x) write(y * kTo + x, combine(x, half[y]));
  }
}

// Transforms `steps` squares, from `read(step, index)`, into as many steps of depth of packed operands: one operand for
// each position, `position_stride` words apart, with words of depth `width` apart.
template <typename T, const auto& kMatrix, typename Read>
FOVEA_INLINE void transform_and_pack(const Read& read, int64_t steps, Word* to, int64_t width,
                                     int64_t position_stride) {
  constexpr int kPositions = kMatrix.size() * kMatrix.size();
  for (int64_t step = 0; step < steps; step += kPerWord<T>, to += width) {
    const auto put = [&](int position, Words words) { store_lanes<4>(to + position * position_stride, words, kLanes); };
    const auto first = [&](int index) __attribute__((always_inline)) { return read(step, index); };
    if constexpr (kPerWord<T> == 1) {
      transform<kMatrix>(first, [&](int position, Floats values) { put(position, std::bit_cast<Words>(values)); });
    } else {
      Floats low[kPositions];
      transform<kMatrix>(first, [&](int position, Floats values) { low[position] = values; });
      const auto second = [&](int index) __attribute__((always_inline)) {
        return step + 1 < steps ? read(step + 1, index) : Floats{};
      };
      transform<kMatrix>(second, [&](int position, Floats high) { put(position, pair_up(low[position], high)); });
    }
  }
}

// The tiles of a 3x3 convolution at stride 1, counted image by image and row by row.
template <int kTile>
struct Tiling {
  Tiling(const ConvGeometry& geometry, bool transposed)
      : stencil(geometry, transposed),
        grid{0, 0, ceil_div(stencil.target.height, kTile), ceil_div(stencil.target.width, kTile)},
        count(stencil.pixel_count(grid)) {}

  template <typename T>
  FOVEA_INLINE void list_sources(const T* images, const Stencil::Pixel& tile, const T** sources) const {
    const Phase::Tap first = stencil.phases[0].taps[0];
    FOVEA_UNROLL
    for (int i = 0; i < (kTile + 2) * (kTile + 2); ++i) {
      const Stencil::Pixel pixel{tile.image, tile.y * kTile + i / (kTile + 2), tile.x * kTile + i % (kTile + 2)};
      sources[i] = stencil.source_pixel(images, stencil.padding<T>(), pixel, first);
    }
  }

  // An output beyond the image starts at -1.
  FOVEA_INLINE void list_targets(const Stencil::Pixel& tile, int64_t* starts) const {
    FOVEA_UNROLL
    for (int i = 0; i < kTile * kTile; ++i) {
      const Stencil::Pixel pixel{tile.image, tile.y * kTile + i / kTile, tile.x * kTile + i % kTile};
      starts[i] = stencil.target_start_if_inside(stencil.phases[0], pixel);
    }
  }

  Stencil stencil;
  Phase grid;
  int64_t count;
};

// Calls `function.operator()<T, tile>()`. bfloat16 has too few bits for the larger tile.
template <typename Function>
auto visit_winograd(int tile, DType dtype, const Function& function) {
  if (tile == 4) return function.template operator()<float, 4>();
  return visit_product_type(dtype, [&]<typename T>(T) { return function.template operator()<T, 2>(); });
}

}  // namespace fovea::cpu
