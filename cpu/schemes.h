#pragma once

// Ways to convolve with fewer multiplications. A scheme works on a tile of pixels. One matrix transforms the tile's
// inputs into kPositions values, and another does so for the weights. At each position the two are multiplied and
// summed over the channels, which is a matrix product. A third matrix turns those sums into the tile's outputs.
// The weight gradient uses the same products, with the last two matrices transposed.

#include <array>

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/micro_kernel.h"
#include "fovea/cpu/stencil.h"

namespace fovea::cpu {

template <size_t kRows, size_t kColumns>
using Coefficients = std::array<std::array<float, kColumns>, kRows>;

template <size_t kPositions, size_t kInputs, size_t kWeights, size_t kOutputs>
struct Matrices {
  Coefficients<kPositions, kInputs> input{};
  Coefficients<kPositions, kWeights> weights{};
  Coefficients<kPositions, kOutputs> output{};
};

// What a scheme does not say otherwise. A tile has kHeight x kWidth outputs, under a kernel of kKernel x kKernel.
struct Direct {
  static constexpr int kHeight = 1, kWidth = 1, kKernel = 1, kPositions = 1;
  static constexpr int kSpread = 1;  // how many neighbouring vectors of channels are transformed together
  static constexpr Matrices<1, 1, 1, 1> matrices() { return {{{{1}}}, {{{1}}}, {{{1}}}}; }
};

// Winograd's minimal filtering for 3x3 kernels: (m + 2)^2 multiplications for m x m outputs, instead of 9 m^2.
// Its matrices apply along each axis in turn.
template <int kTile>
struct Winograd : Direct {
  static constexpr int kHeight = kTile, kWidth = kTile, kKernel = 3, kSide = kTile + 2, kPositions = kSide * kSide;

  // Toom and Cook's construction: evaluate at some points and at infinity, multiply, interpolate.
  static constexpr auto matrices() {
    // For the larger tile, points near 1 and near each other's inverses lose a few times less than 1 and 2 do.
    const std::array<double, 5> points{0, kTile == 2 ? 1 : 0.625, kTile == 2 ? -1 : -0.625, 1.5, -1.5};
    Matrices<kSide, kSide, 3, kTile> matrices;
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
        if (k < kTile) matrices.output[j][k] = static_cast<float>(power);
      }
    }
    matrices.weights[kSide - 1][2] = matrices.output[kSide - 1][kTile - 1] = 1;
    return matrices;
  }
};

// For 1x1 kernels: two pixels of 4 values meet a 4 x 4 matrix in 26 multiplications instead of 32, which is Hopcroft
// and Kerr's count. It saves more than Strassen's 7 of 8, and its transformed weights are smaller.
//
// Call the pixels x and y, and weigh their outputs by p and q. Weight w[i][j] then multiplies x[i] p[j] + y[i] q[j].
// With a distinct t[i] for each value, let z[i] = y[i] + t[i] x[i], r[i] = p[i] - t[i] q[i], d = t[j] - t[i],
// Z = z[i] - z[j] and R = r[j] - r[i]. That term is ((Z + d x[i]) (R + d q[j]) - Z R) / d + x[i] r[i] + z[j] q[j].
// Only the first product is its own: w[j][i] shares the second, and a row and a column of weights the last two.
struct PixelPair : Direct {
  static constexpr int kWidth = 2, kSpread = 4, kPositions = 26;

  static constexpr auto matrices() {
    constexpr float kT[kSpread] = {-1, 0, 1, 2};
    Matrices<kPositions, 2 * kSpread, kSpread * kSpread, 2 * kSpread> m;
    const auto add_z = [&](int position, int i, float t, float sign) {
      m.input[position][i] += sign * t;
      m.input[position][kSpread + i] += sign;
    };
    const auto add_r = [&](int position, int i, float t, float sign) {
      m.output[position][i] += sign;
      m.output[position][kSpread + i] -= sign * t;
    };
    int next = 2 * kSpread, shared[kSpread][kSpread]{};
    for (int i = 0; i < kSpread; ++i) {
      m.input[i][i] = m.output[kSpread + i][kSpread + i] = 1;
      add_r(i, i, kT[i], 1);
      add_z(kSpread + i, i, kT[i], 1);
      for (int j = 0; j < kSpread; ++j) {
        m.weights[i][i * kSpread + j] = m.weights[kSpread + j][i * kSpread + j] = 1;
        if (i == j) continue;
        const int own = next++, both = i < j ? shared[i][j] = next++ : shared[j][i];
        m.weights[own][i * kSpread + j] = 1 / (kT[j] - kT[i]);
        m.weights[both][i * kSpread + j] = -1 / (kT[j] - kT[i]);
        add_z(own, i, kT[j], 1), add_z(own, j, kT[j], -1), add_r(own, j, kT[i], 1), add_r(own, i, kT[i], -1);
        if (i < j)
          add_z(both, i, kT[i], 1), add_z(both, j, kT[j], -1), add_r(both, j, kT[j], 1), add_r(both, i, kT[i], -1);
      }
    }
    return m;
  }
};

template <size_t kRows, size_t kColumns>
constexpr auto transposed(const Coefficients<kRows, kColumns>& matrix) {
  Coefficients<kColumns, kRows> result{};
  for (size_t i = 0; i < kRows * kColumns; ++i) result[i % kColumns][i / kColumns] = matrix[i / kColumns][i % kColumns];
  return result;
}

// Hides the pointer's steps from the compiler, which would otherwise keep every position's address on the stack.
template <typename T>
FOVEA_INLINE T* take_and_advance(T*& pointer, int64_t stride) {
  T* const here = std::exchange(pointer, pointer + stride);
  asm("" : "+r"(pointer));
  return here;
}

// M x, for x given by `read(index)` and handed to `write(index, values)`. The shorter of the two stays in registers.
template <const auto& kMatrix, typename Read, typename Write>
FOVEA_INLINE void apply_matrix(const Read& read, const Write& write) {
  constexpr int kTo = kMatrix.size(), kFrom = kMatrix[0].size();
  Floats values[kFrom], sums[kTo];
  FOVEA_UNROLL
  for (Floats& sum : sums) sum = -Floats{};  // the one zero whose addition a compiler may drop
  FOVEA_UNROLL
  for (int i = 0; i < kTo * kFrom; ++i) {
    const int row = kTo < kFrom ? i % kTo : i / kFrom, k = kTo < kFrom ? i / kTo : i % kFrom;
    if (row == 0) values[k] = read(k);
    if (kMatrix[row][k] != 0) sums[row] += kMatrix[row][k] * values[k];
    if (k == kFrom - 1) write(row, sums[row]);
  }
}

// A scheme's transforms, and its tiles on an image. Inputs and outputs are counted pixel by pixel, and within a pixel
// over its kSpread vectors. Weights are counted by tap, then by the input's vector, then by the output's.
template <typename Scheme>
struct Transforms : Scheme {
  static constexpr auto kInput = Scheme::matrices().input;
  static constexpr auto kWeights = Scheme::matrices().weights;
  static constexpr auto kOutputGrad = Scheme::matrices().output;
  static constexpr auto kOutput = transposed(kOutputGrad);
  static constexpr auto kWeightGrad = transposed(kWeights);
  using Tiles = Tiling<Scheme::kHeight, Scheme::kWidth, Scheme::kKernel>;

  // The channel that is value `index` of the transformed ones' vector `vector`.
  static constexpr int64_t channel(int64_t index, int vector) {
    return (index / kLanes * Scheme::kSpread + vector) * kLanes + index % kLanes;
  }

  // Reads and writes in the order of the indices. Along two axes, that leaves the positions transposed.
  template <const auto& kMatrix, typename Read, typename Write>
  FOVEA_INLINE static void apply(const Read& read, const Write& write) {
    if constexpr (Scheme::kKernel == 1) {
      apply_matrix<kMatrix>(read, write);
    } else {
      constexpr int kTo = kMatrix.size(), kFrom = kMatrix[0].size();
      Floats half[kTo][kFrom];
      FOVEA_UNROLL
      for (int y = 0; y < kFrom; ++y) {
        apply_matrix<kMatrix>([&](int x) FOVEA_INLINE_LAMBDA { return read(y * kFrom + x); },
                              [&](int x, Floats values) { half[x][y] = values; });
      }
      FOVEA_UNROLL
      for (int x = 0; x < kTo; ++x) {
        apply_matrix<kMatrix>([&](int y) { return half[x][y]; },
                              [&](int y, Floats values) FOVEA_INLINE_LAMBDA { write(x * kTo + y, values); });
      }
    }
  }

  // Transforms a run of kLanes steps of depth, from `read(step, index)`, into packed operands: one for each position,
  // `position_stride` words apart, with words of depth `width` apart.
  template <typename T, const auto& kMatrix, typename Read>
  FOVEA_INLINE static void pack_run(const Read& read, Word* to, int64_t width, int64_t position_stride) {
    for (int step = 0; step < kLanes; step += kPerWord<T>, to += width) {
      Floats low[Scheme::kPositions];
      if constexpr (kPerWord<T> == 2) {
        apply<kMatrix>([&](int index) FOVEA_INLINE_LAMBDA { return read(step, index); },
                       [&](int position, Floats values) { low[position] = values; });
      }
      Word* at = to;
      const auto write = [&](int position, Floats values) FOVEA_INLINE_LAMBDA {
        store_words<T>(take_and_advance(at, position_stride), kPerWord<T> == 2 ? low[position] : values, values);
      };
      apply<kMatrix>([&](int index) FOVEA_INLINE_LAMBDA { return read(step + kPerWord<T> - 1, index); }, write);
    }
  }
};

// Calls `function.operator()<T, Transforms<...>>()`. bfloat16 has too few bits for any but the smaller Winograd tile.
template <typename Function>
auto visit_scheme(SchemeName name, DType dtype, const Function& function) {
  if (name == SchemeName::winograd4) return function.template operator()<float, Transforms<Winograd<4>>>();
  if (name == SchemeName::paired) return function.template operator()<float, Transforms<PixelPair>>();
  return visit_product_type(dtype,
                            [&]<typename T>(T) { return function.template operator()<T, Transforms<Winograd<2>>>(); });
}

}  // namespace fovea::cpu
