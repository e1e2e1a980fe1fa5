// A convolution by one of the schemes. A task takes a block of tiles through all three stages while they are in the
// cache: the inputs' transform, a product for each position, and the outputs' transform with the epilogue.

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/schemes.h"

namespace fovea::cpu {
namespace {

template <typename T, typename Scheme>
class TransformedConvolution {
  using Tiles = typename Scheme::Tiles;
  static constexpr int kSpread = Scheme::kSpread, kPositions = Scheme::kPositions;
  static constexpr int kTaps = Scheme::kKernel * Scheme::kKernel;

 public:
  explicit TransformedConvolution(const ImageConvolution& convolution)
      : tiling_(convolution.geometry, convolution.transposed()),
        transposed_(convolution.transposed()),
        epilogue_(convolution.epilogue),
        inputs_(tiling_.stencil.source.channels / convolution.geometry.groups),
        outputs_(tiling_.stencil.target.channels / convolution.geometry.groups),
        depth_(round_up(inputs_ / kSpread, kLanes)),
        panels_{convolution.geometry.groups, outputs_ / kSpread, kPositions * (depth_ / kPerWord<T> + 1)} {}

  int64_t packed_words() const { return panels_.words(); }

  // A panel holds each position's weights in turn. A spare word of depth keeps them out of each other's cache sets.
  void pack(const float* weights, Word* packed) const {
    const int64_t runs = depth_ / kLanes;
    parallel_ranges(panels_.count() * runs, kPositions * kLanes * kPanelColumns, [&](Range range) {
      for (int64_t task = range.begin; task < range.end; ++task) {
        const Panel panel = panels_.at(transposed_ ? task % panels_.count() : task / runs);
        const int64_t first = (transposed_ ? task / panels_.count() : task % runs) * kLanes;
        const int64_t width = round_up(panel.columns, kLanes);
        for (int64_t column = 0; column < panel.columns; column += kLanes) {
          pack_vector(weights + panel.group * inputs_ * kTaps * outputs_, first * kSpread,
                      (panel.first + column) * kSpread, packed + panel.start + first / kPerWord<T> * width + column,
                      width);
        }
      }
    });
  }

  void run(const KernelArgs& args) const {
    // More tiles at once pay for weights that do not fit in the cache. Tasks that share tiles each transform them.
    const int64_t groups = std::min(ceil_div(kGroupedChannels, inputs_), panels_.groups);
    const bool weights_are_far = packed_words() / panels_.groups * groups > 2 * kNearWords;
    WorkAxis tiles(tiling_.count, kTileRows, (weights_are_far ? 11 : 4) * kTileRows);
    WorkAxis panels(panels_.count(), 1, groups * panels_.per_group());
    divide_work(tiles, panels, 1, [&](int64_t rows, int64_t count) {
      const int64_t transforms = rows * ceil_div(count, panels_.per_group()) * kTransformCost;
      return kPositions * depth_ * (transforms + count * kPanelColumns * (rows + kFetchCost));
    });
    parallel_for(tiles.parts * panels.parts,
                 [&](int64_t task) { run_block(args, tiles.part(task / panels.parts), panels.part(task)); });
  }

 private:
  static constexpr int64_t kGroupedChannels = 128;  // that a task takes of a grouped convolution

  // One run of depth of one vector of columns. They start at the channels `input` and `output`.
  void pack_vector(const float* weights, int64_t input, int64_t output, Word* to, int64_t width) const {
    constexpr int64_t kChannels = kSpread * kLanes;
    const int64_t channels = std::min(kChannels, inputs_ - input), count = std::min<int64_t>(kLanes, outputs_ - output);
    // For each tap and vector of outputs, a vector for each input channel.
    alignas(64) float turned[kTaps * kSpread][kChannels * kLanes];
    for (int i = 0; !transposed_ && i < kTaps * kSpread; ++i) {
      pack_columns<float>(weights + ((output + i % kSpread * kLanes) * kTaps + i / kSpread) * inputs_ + input,
                          kTaps * inputs_, channels, count, reinterpret_cast<Word*>(turned[i]));
    }
    for (int i = 0; transposed_ && i < channels * kTaps * kSpread; ++i) {
      const float* row = weights + (input * kTaps + i / kSpread) * outputs_ + output + i % kSpread * kLanes;
      __builtin_prefetch(row + 2 * kChannels);
      store(turned[(kTaps - 1 - i / kSpread % kTaps) * kSpread + i % kSpread] + i / kSpread / kTaps * kLanes,
            load(row, count));
    }
    for (auto& vectors : turned) std::fill(vectors + channels * kLanes, std::end(vectors), 0);
    const auto read = [&](int step, int i) {
      return load(turned[i / kSpread / kSpread * kSpread + i % kSpread] +
                  (i / kSpread % kSpread * kLanes + step) * kLanes);
    };
    Scheme::template pack_run<T, Scheme::kWeights>(read, to, width, panels_.depth / kPositions * width);
  }

  // Writes left operands that lie along the depth: one for each group, and within it for each position.
  void transform_inputs(const T* images, Range tiles, Range groups, T* to, int64_t position_stride) const {
    Stencil::Pixel tile = Stencil::pixel(tiling_.grid, tiles.begin);
    for (int64_t top = 0; top < tiles.size(); top += kTileRows) {
      const T* sources[kTileRows][Tiles::kSources];
      for (int row = 0; row < kTileRows; ++row) {
        tiling_.list_sources(images, tile, sources[row]);
        if (top + row + 1 < tiles.size()) Stencil::advance(tiling_.grid, tile);
      }
      for (int64_t group = groups.begin; group < groups.end; ++group) {
        T* run = to + (group - groups.begin) * kPositions * position_stride + top * depth_;
        for_vectors(inputs_ / kSpread, [&](int64_t c, auto count) FOVEA_INLINE_LAMBDA {
          const int64_t channel = group * inputs_ + c * kSpread;
          for (int row = 0; row < kTileRows; ++row, run += kLanes) {
            T* at = run;
            Scheme::template apply<Scheme::kInput>(
                [&](int i) FOVEA_INLINE_LAMBDA {
                  return load(sources[row][i / kSpread] + channel + i % kSpread * kLanes, count);
                },
                [&](int, Floats values) FOVEA_INLINE_LAMBDA { store(take_and_advance(at, position_stride), values); });
          }
        });
      }
    }
  }

  void transform_outputs(const KernelArgs& args, const int64_t* starts, int64_t rows, int64_t first, int64_t columns,
                         const float* sums, int64_t position_stride) const {
    const auto epilogue = EpilogueOperands<T>::of(epilogue_, args);
    T* output = args.out<T>();
    for (int64_t row = 0; row < rows; ++row, sums += kPanelColumns, starts += Tiles::kTargets) {
      for_vectors(columns, [&](int64_t c, auto count) FOVEA_INLINE_LAMBDA {
        Floats results[Tiles::kTargets * kSpread];
        const float* at = sums + c;
        Scheme::template apply<Scheme::kOutput>(
            [&](int) FOVEA_INLINE_LAMBDA { return load(take_and_advance(at, position_stride)); },
            [&](int i, Floats values) { results[i] = values; });
        epilogue.template finish<kSpread, Scheme::kKernel == 1>(results, output, starts, first + c * kSpread, count);
      });
    }
  }

  // Some of the pixels that a panel's results go to, so that they arrive while its products run.
  void prefetch_outputs(const KernelArgs& args, const int64_t* starts, Range pixels, int64_t first,
                        int64_t columns) const {
    const T *output = args.out<T>(), *residual = epilogue_.residual ? args.in<T>(epilogue_.residual_index()) : nullptr;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      for (int64_t c = first; c < first + columns * kSpread; c += 64 / sizeof(T)) {
        __builtin_prefetch(output + starts[pixel] + c, 0, 2);
        if (residual) __builtin_prefetch(residual + starts[pixel] + c, 0, 2);
      }
    }
  }

  void run_block(const KernelArgs& args, Range tiles, Range panel_range) const {
    const Range groups{panels_.at(panel_range.begin).group, panels_.at(panel_range.end - 1).group + 1};
    // The odd cache lines keep the positions out of each other's cache sets.
    constexpr int64_t kLine = 64 / sizeof(T);
    const int64_t rows = round_up(tiles.size(), kTileRows), pixels = tiles.size() * Tiles::kTargets;
    const int64_t input_stride = (ceil_div(rows * depth_, kLine) | 1) * kLine, sum_stride = rows * kPanelColumns + 16;
    Scratch scratch;
    T* inputs = scratch.take<T>(groups.size() * kPositions * input_stride);
    auto* sums = scratch.take<float>(kPositions * sum_stride);
    auto* starts = scratch.take<int64_t>(pixels);
    Stencil::Pixel tile = Stencil::pixel(tiling_.grid, tiles.begin);
    for (int64_t row = 0; row < tiles.size(); ++row, Stencil::advance(tiling_.grid, tile))
      tiling_.list_targets(tile, true, starts + row * Tiles::kTargets);
    transform_inputs(args.in<T>(0), tiles, groups, inputs, input_stride);

    const int64_t turns = panel_range.size() * kPositions * rows / kTileRows * depth_ / kPerWord<T> / 4;
    Prefetches prefetches;
    if (groups.size() == panels_.groups)
      prefetches[1] = tiling_.following(tiles, args.in<T>(0), tiling_.stencil.source, turns);
    for (int64_t index = panel_range.begin; index < panel_range.end; ++index) {
      const Panel panel = panels_.at(index);
      const int64_t words = packed_size(panels_.depth / kPositions, panel.columns);
      prefetches[0] = weights_to_prefetch(args.in<Word>(1) + panel.start, kPositions * words, words,
                                          3 * turns / panel_range.size());
      const int64_t first = panel.group * outputs_ + panel.first * kSpread;
      for (int position = 0; position < kPositions; ++position) {
        const Word* weights = args.in<Word>(1) + panel.start + position * words;
        const T* left = inputs + ((panel.group - groups.begin) * kPositions + position) * input_stride;
        prefetch_outputs(args, starts, part_of(pixels, kPositions, position), first, panel.columns);
        PackedProduct<T, Left::along_depth>{.rows = tiles.size(),
                                            .columns = panel.columns,
                                            .depth = depth_ / kPerWord<T>,
                                            .left = left,
                                            .panel = weights,
                                            .sums = sums + position * sum_stride}
            .run(prefetches);
      }
      transform_outputs(args, starts, tiles.size(), first, panel.columns, sums, sum_stride);
    }
  }

  Tiles tiling_;
  bool transposed_;
  Epilogue epilogue_;
  int64_t inputs_, outputs_;  // the channels of one group
  int64_t depth_;             // of one position's product, in values
  Panels panels_;
};

}  // namespace

SchemeName best_scheme(const ConvGeometry& g, DType dtype, Product product) {
  const int64_t inputs = g.in_channels / g.groups, outputs = g.out_channels / g.groups;
  const bool is_narrow = dtype == DType::bfloat16;
  if (g.taps() == 1 && g.groups == 1 && g.padding == 0 && (g.stride == 1 || product != Product::input_grad)) {
    // By measurement, pairs pay for their transforms from this harmonic mean of the two widths on.
    const int64_t narrowest = product == Product::weight_grad ? 300 : 224, pixels = g.out_height * g.out_width;
    const bool pays =
        2 * inputs * outputs >= narrowest * (inputs + outputs) && pixels >= 32 && g.batch * pixels >= 8 * kLanes;
    if (pays && !is_narrow && (inputs | outputs) % (PixelPair::kSpread * kLanes) == 0) return SchemeName::paired;
  }
  SchemeName best = SchemeName::direct;
  if (g.kernel_height != 3 || g.kernel_width != 3 || g.stride != 1 || std::min(inputs, outputs) < std::max(kLanes, 8))
    return best;
  const double fetch = kFetchCost * inputs * outputs;
  const double per_tile = inputs * outputs + (is_narrow ? 2 : 1) * kTransformCost * (inputs + outputs);
  double lowest = static_cast<double>(g.multiply_adds()) / g.groups + 9 * fetch;
  for (int tile = 2; tile <= (is_narrow ? 2 : 4); tile += 2) {
    const int64_t down = tiles_along(g.out_height, tile, g.dilation.height),
                  across = tiles_along(g.out_width, tile, g.dilation.width);
    const double cost = (tile + 2) * (tile + 2) * (g.batch * down * across * per_tile + fetch);
    if (cost < 0.95 * lowest) lowest = cost, best = tile == 2 ? SchemeName::winograd2 : SchemeName::winograd4;
  }
  return best;
}

Tensor lower_transformed(const ImageConvolution& convolution, const Tensors& inputs, SchemeName scheme) {
  return visit_scheme(scheme, inputs[0].dtype(), [&]<typename T, typename Scheme>() {
    const std::string prefix = scheme == SchemeName::paired ? "paired" : fmt::format("winograd{}", Scheme::kWidth);
    return apply_packed<TransformedConvolution<T, Scheme>>(prefix + "_" + convolution.name(), convolution, inputs);
  });
}

}  // namespace fovea::cpu
