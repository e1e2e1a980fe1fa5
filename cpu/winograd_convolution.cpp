// A task takes a block of tiles through all three stages while they are in the cache: the inputs' transform, a product
// for each position, and the outputs' transform with the epilogue.

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/winograd_transforms.h"

namespace fovea::cpu {
namespace {

template <typename T, int kTile>
class WinogradConvolution {
  using W = Winograd<kTile>;

 public:
  explicit WinogradConvolution(const ImageConvolution& convolution)
      : tiling_(convolution.geometry, convolution.transposed()),
        transposed_(convolution.transposed()),
        epilogue_(convolution.epilogue),
        subgroups_(groups_per_panel(convolution)),
        groups_(convolution.geometry.groups / subgroups_),
        width_(tiling_.stencil.source.channels / convolution.geometry.groups),
        depth_(width_ / kPerWord<T>),
        panels_{groups_, tiling_.stencil.target.channels / groups_, W::kPositions * depth_} {}

  int64_t packed_words() const { return panels_.words(); }

  // A panel holds each position's weights in turn.
  void pack(const float* weights, Word* packed) const {
    constexpr int64_t kChunk = 64;
    const int64_t chunks = ceil_div(width_, kChunk), columns = panels_.columns;
    parallel_for(panels_.count() * chunks, [&](int64_t task) {
      const Panel panel = panels_.at(task / chunks);
      const int64_t first = task % chunks * kChunk, channels = std::min(kChunk, width_ - first);
      const float* group = weights + panel.group * width_ * 9 * columns;
      Scratch scratch;
      auto* by_tap = scratch.take<Word>(9 * (kChunk + 1) * kLanes);
      for (int64_t column = 0; column < panel.columns; column += kLanes) {
        const int64_t count = std::min<int64_t>(kLanes, panel.columns - column), output = panel.first + column;
        for (int tap = 0; !transposed_ && tap < 9; ++tap) {
          pack_columns<float>(group + (output * 9 + tap) * width_ + first, 9 * width_, channels, count,
                              by_tap + tap * (kChunk + 1) * kLanes);
        }
        const auto read = [&](int64_t channel, int tap) __attribute__((always_inline)) {
          return transposed_ ? load(group + ((first + channel) * 9 + 8 - tap) * columns + output, count)
                             : load(reinterpret_cast<const float*>(by_tap) + (tap * (kChunk + 1) + channel) * kLanes);
        };
        const int64_t stride = round_up(panel.columns, kLanes);
        transform_and_pack<T, W::kWeights>(read, channels, packed + panel.start + first / kPerWord<T> * stride + column,
                                           stride, depth_ * stride);
      }
    });
  }

  void run(const KernelArgs& args) const {
    // More tiles at once pay for weights that do not fit in the cache. Tasks that share tiles each transform them.
    const int64_t threads = thread_count(), row_tiles = ceil_div(tiling_.count, kTileRows);
    const int64_t panels_per_task =
        groups_ > 1 ? panels_.per_group() * ceil_div(kGroupedChannels, span()) : panels_.count();
    const bool weights_are_far = packed_words() / panels_.count() * panels_per_task > 160'000;
    int64_t blocks = ceil_div(row_tiles, weights_are_far ? 11 : 16 / kTile),
            parts = ceil_div(panels_.count(), panels_per_task);
    const auto is_balanced = [&] { return blocks * parts % threads == 0 || blocks * parts >= 8 * threads; };
    while (!is_balanced() && (2 * blocks < row_tiles || parts < panels_.count())) {
      const bool panels_divide = panels_.count() % (2 * parts) == 0 && (weights_are_far || groups_ > 1);
      if (panels_divide) {
        parts *= 2;
      } else {
        ++(2 * blocks < row_tiles ? blocks : parts);
      }
    }
    parallel_for(blocks * parts, [&](int64_t task) {
      const Range block = part_of(row_tiles, blocks, task / parts);
      run_block(args, {block.begin * kTileRows, std::min(block.end * kTileRows, tiling_.count)},
                part_of(panels_.count(), parts, task % parts));
    });
  }

 private:
  static constexpr int64_t kGroupedChannels = 128;

  // The input channels that one panel reads.
  int64_t span() const { return subgroups_ * width_; }

  void transform_inputs(const T* images, Range tiles, Range channels, T* to, int64_t row_stride,
                        int64_t position_stride) const {
    const int64_t ahead = channels.begin + 2 * kTile * tiling_.stencil.source.channels;
    Stencil::Pixel tile = Stencil::pixel(tiling_.grid, tiles.begin);
    for (int64_t row = 0; row < tiles.size(); ++row, to += row_stride, Stencil::advance(tiling_.grid, tile)) {
      const T* sources[W::kPositions];
      tiling_.list_sources(images, tile, sources);
      for_vectors(
          channels.size(), [&](int64_t c, auto count) __attribute__((always_inline)) {
            const auto read = [&](int i) __attribute__((always_inline)) {
              if (i % W::kSide >= 2) __builtin_prefetch(sources[i] + ahead + c);
              return load(sources[i] + channels.begin + c, count);
            };
            transform<W::kInput>(
                read, [&](int position, Floats values) { store(to + position * position_stride + c, values); });
          });
    }
  }

  void transform_outputs(const KernelArgs& args, Range tiles, Range channels, const float* sums,
                         int64_t position_stride) const {
    const auto epilogue = EpilogueOperands<T>::of(epilogue_, args);
    T* output = args.out<T>();
    const int64_t ahead = 2 * kTile * tiling_.stencil.target.channels;
    Stencil::Pixel tile = Stencil::pixel(tiling_.grid, tiles.begin);
    for (int64_t row = 0; row < tiles.size(); ++row, sums += kPanelColumns, Stencil::advance(tiling_.grid, tile)) {
      int64_t starts[kTile * kTile];
      tiling_.list_targets(tile, starts);
      for_vectors(
          channels.size(), [&](int64_t c, auto count) __attribute__((always_inline)) {
            const int64_t channel = channels.begin + c;
            const Floats bias = epilogue.start(channel, count);
            const auto write = [&](int i, Floats values) __attribute__((always_inline)) {
              if (starts[i] < 0) return;
              __builtin_prefetch(output + starts[i] + ahead + channel);
              store(output + starts[i] + channel, epilogue.finish(values + bias, starts[i] + channel, channel, count),
                    count);
            };
            transform<W::kOutput>([&](int position) { return load(sums + position * position_stride + c); }, write);
          });
    }
  }

  void run_block(const KernelArgs& args, Range tiles, Range panel_range) const {
    const Range channels{panels_.at(panel_range.begin).group * span(),
                         (panels_.at(panel_range.end - 1).group + 1) * span()};
    // The odd cache lines keep positions, and rows, out of each other's cache sets.
    constexpr int64_t kLine = 64 / sizeof(T);
    const int64_t rows = round_up(tiles.size(), kTileRows), row_stride = (ceil_div(channels.size(), kLine) | 1) * kLine;
    const int64_t input_stride = (rows + 1) * row_stride, sum_stride = rows * kPanelColumns + 16;
    Scratch scratch;
    T* inputs = scratch.take<T>(W::kPositions * input_stride);
    auto* sums = scratch.take<float>(W::kPositions * sum_stride);
    auto* left = scratch.take<const T*>(rows);
    for (int64_t row = 0; row < rows; ++row) left[row] = inputs + std::min(row, tiles.size() - 1) * row_stride;
    transform_inputs(args.in<T>(0), tiles, channels, inputs, row_stride, input_stride);

    for (int64_t index = panel_range.begin; index < panel_range.end; ++index) {
      const Panel panel = panels_.at(index);
      const int64_t words = packed_size(depth_, panel.columns);
      for (int position = 0; position < W::kPositions; ++position) {
        const Word* weights = args.in<Word>(1) + panel.start + position * words;
        PanelProduct<T, float>{
            .rows = tiles.size(),
            .columns = panel.columns,
            .left = left,
            .segment_depth = depth_,
            .left_offset = (position * input_stride + panel.group * span() - channels.begin) / kPerWord<T>,
            .panel = weights,
            .groups = subgroups_,
            .output = sums + position * sum_stride,
            .output_stride = kPanelColumns,
            .upcoming = weights_to_prefetch(weights, words)}
            .run();
      }
      const int64_t first = panel.group * panels_.columns + panel.first;
      transform_outputs(args, tiles, {first, first + panel.columns}, sums, sum_stride);
    }
  }

  Tiling<kTile> tiling_;
  bool transposed_;
  Epilogue epilogue_;
  int64_t subgroups_, groups_, width_, depth_;
  Panels panels_;
};

}  // namespace

// Costs are in multiply-adds, by measurement: fetching a weight, and transforming one channel of one position.
int winograd_tile(const ConvGeometry& g, DType dtype) {
  const int64_t inputs = g.in_channels / g.groups, outputs = g.out_channels / g.groups;
  const bool is_narrow = dtype == DType::bfloat16;
  if (g.kernel_height != 3 || g.kernel_width != 3 || g.stride != 1 || g.dilation != 1 ||
      std::min(inputs, outputs) < 16 || (is_narrow && (inputs | outputs) % 2 != 0)) {
    return 0;
  }
  const double fetch = 32.0 * inputs * outputs,
               per_tile = inputs * outputs + (is_narrow ? 12.0 : 6.0) * (inputs + outputs);
  double lowest = static_cast<double>(g.multiply_adds()) / g.groups + 9 * fetch;
  int best = 0;
  for (int tile = 2; tile <= (is_narrow ? 2 : 4); tile += 2) {
    const int64_t tiles = g.batch * ceil_div(g.out_height, tile) * ceil_div(g.out_width, tile);
    const double cost = (tile + 2) * (tile + 2) * (tiles * per_tile + fetch);
    if (cost < 0.95 * lowest) lowest = cost, best = tile;
  }
  return best;
}

Tensor lower_winograd(const ImageConvolution& convolution, const Tensors& inputs, int tile) {
  return visit_winograd(tile, inputs[0].dtype(), [&]<typename T, int kTile>() {
    return apply_packed<WinogradConvolution<T, kTile>>(fmt::format("winograd{}_{}", tile, convolution.name()),
                                                       convolution, inputs);
  });
}

}  // namespace fovea::cpu
