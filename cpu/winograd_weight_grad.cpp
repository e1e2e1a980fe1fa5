// The weight gradient is G' [the sum over tiles of (A dY A') * (B' d B)] G: for each position, a product whose depth
// is the tiles. A task owns a block of channel pairs, and transforms the tiles that it needs a chunk at a time.

#include <numeric>

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/winograd_transforms.h"

namespace fovea::cpu {
namespace {

template <typename T, int kTile>
class WinogradWeightGrad {
  using W = Winograd<kTile>;

 public:
  explicit WinogradWeightGrad(const ConvGeometry& g)
      : tiling_(g, false),
        outputs_(g.out_channels / g.groups),
        inputs_(g.in_channels / g.groups),
        groups_(g.groups),
        zeros_(g.out_channels) {}

  void operator()(const KernelArgs& args) const {
    const int64_t row_blocks = ceil_div(outputs_, kBlock), column_blocks = ceil_div(inputs_, kBlock);
    const int64_t blocks = groups_ * column_blocks * row_blocks;
    const int64_t threads = thread_count(), size = groups_ * outputs_ * 9 * inputs_;
    const int64_t wanted = blocks >= 8 * threads ? 1 : threads / std::gcd(blocks, threads) * ceil_div(2, blocks);
    const int64_t splits = std::clamp<int64_t>(tiling_.count / kChunk, 1, wanted);
    Scratch scratch;
    float* sums = splits > 1 ? scratch.take<float>(splits * size) : args.out<float>();
    parallel_for(splits * blocks, [&](int64_t task) {
      const int64_t row = task % row_blocks * kBlock, column = task / row_blocks % column_blocks * kBlock;
      const Panel columns{task % blocks / row_blocks / column_blocks, column, std::min(kBlock, inputs_ - column)};
      run_block(args, columns, {row, std::min(row + kBlock, outputs_)}, part_of(tiling_.count, splits, task / blocks),
                sums + task / blocks * size);
    });
    if (splits > 1) sum_parts(sums, splits, size, size, args.out<float>());
  }

 private:
  // A block is as wide as it is high, however narrow the panels are, so that few tiles are transformed again.
  static constexpr int64_t kBlock = 64, kChunkDepth = kTile == 2 ? 64 : 48, kChunk = kChunkDepth * kPerWord<T>;
  static constexpr int64_t kStrip = (kChunkDepth + 1) * kLanes;
  static constexpr int64_t kLeftStride = kBlock / kLanes * kStrip + 16, kRightStride = kChunkDepth * kBlock + 16;
  static constexpr int64_t kSumStride = kBlock * kBlock + 16;

  // A pair of tiles at a time, across the channels, so that memory is read in order.
  void pack_chunk(const KernelArgs& args, const Panel& block, Range rows, Range tiles, Word* left, Word* right) const {
    const T *images = args.in<T>(0), *grads = args.in<T>(1);
    const int64_t first_input = block.group * inputs_ + block.first, first_output = block.group * outputs_ + rows.begin;
    Stencil::Pixel tile = Stencil::pixel(tiling_.grid, tiles.begin);
    for (int64_t done = 0; done < tiles.size(); done += kPerWord<T>, left += kLanes) {
      const int64_t steps = std::min<int64_t>(kPerWord<T>, tiles.size() - done);
      const T *sources[kPerWord<T>][W::kPositions], *targets[kPerWord<T>][kTile * kTile];
      for (int64_t step = 0; step < steps; ++step, Stencil::advance(tiling_.grid, tile)) {
        int64_t starts[kTile * kTile];
        tiling_.list_sources(images, tile, sources[step]);
        tiling_.list_targets(tile, starts);
        for (int i = 0; i < kTile * kTile; ++i) targets[step][i] = starts[i] < 0 ? zeros_.data() : grads + starts[i];
      }
      for_vectors(
          block.columns, [&](int64_t c, auto count) __attribute__((always_inline)) {
            const auto read = [&](int64_t step, int i) __attribute__((always_inline)) {
              if (i % W::kSide >= 2)
                __builtin_prefetch(sources[step][i] + 4 * kTile * tiling_.stencil.source.channels + first_input + c);
              return load(sources[step][i] + first_input + c, count);
            };
            const int64_t first = c / kPanelColumns * kPanelColumns,
                          width = round_up(panel_columns(block.columns, first), kLanes);
            Word* to = right + first * kChunkDepth + done / kPerWord<T> * width + c - first;
            transform_and_pack<T, W::kInput>(read, steps, to, 0, kRightStride);
          });
      for_vectors(
          rows.size(), [&](int64_t c, auto count) __attribute__((always_inline)) {
            const auto read = [&](int64_t step, int i) __attribute__((always_inline)) {
              __builtin_prefetch(targets[step][i] + 4 * kTile * tiling_.stencil.target.channels + first_output + c);
              return load(targets[step][i] + first_output + c, count);
            };
            transform_and_pack<T, W::kOutputGrad>(read, steps, left + c / kLanes * kStrip, 0, kLeftStride);
          });
    }
  }

  void run_block(const KernelArgs& args, const Panel& block, Range rows, Range tiles, float* gradient) const {
    Scratch scratch;
    Word *left = scratch.take<Word>(W::kPositions * kLeftStride),
         *right = scratch.take<Word>(W::kPositions * kRightStride);
    auto* sums = scratch.take<float>(W::kPositions * kSumStride);
    const T* const* left_rows = strip_rows<T>(scratch, left, rows.size(), kStrip);
    const int64_t chunks = ceil_div(tiles.size(), kChunk);
    for (int64_t index = 0; index < chunks; ++index) {
      const Range part = part_of(tiles.size(), chunks, index);
      pack_chunk(args, block, rows, {tiles.begin + part.begin, tiles.begin + part.end}, left, right);
      const int64_t depth = ceil_div(part.size(), kPerWord<T>);
      for (int position = 0; position < W::kPositions; ++position) {
        for (int64_t first = 0; first < block.columns; first += kPanelColumns) {
          float* corner = sums + position * kSumStride + first;
          const Word* own = right + position * kRightStride + first * kChunkDepth;
          PanelProduct<T, float>{.rows = rows.size(),
                                 .columns = panel_columns(block.columns, first),
                                 .left = left_rows,
                                 .segment_depth = depth,
                                 .left_offset = position * kLeftStride,
                                 .left_step = kLanes,
                                 .panel = own,
                                 .output = corner,
                                 .output_stride = kBlock,
                                 .epilogue = {.residual = index > 0 ? corner : nullptr},
                                 .upcoming = own + kRightStride}
              .run();
        }
      }
    }
    for (int64_t row = 0; row < rows.size(); ++row) {
      float* to = gradient + (block.group * outputs_ + rows.begin + row) * 9 * inputs_ + block.first;
      for_vectors(
          block.columns, [&](int64_t c, auto count) __attribute__((always_inline)) {
            transform<W::kWeightGrad>(
                [&](int position) { return load(sums + position * kSumStride + row * kBlock + c, count); },
                [&](int tap, Floats values) { store(to + tap * inputs_ + c, values, count); });
          });
    }
  }

  Tiling<kTile> tiling_;
  int64_t outputs_, inputs_, groups_;  // The first two are those of one group.
  std::vector<T> zeros_;
};

}  // namespace

CpuKernel winograd_kernel(const ConvolutionWeightGrad& weight_grad, DType dtype, int tile) {
  return visit_winograd(tile, dtype, [&]<typename T, int kTile>() -> CpuKernel {
    return WinogradWeightGrad<T, kTile>(weight_grad.geometry);
  });
}

}  // namespace fovea::cpu
