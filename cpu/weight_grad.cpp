// A dense or grouped convolution's weight gradient. For each position of a scheme it is a product of output channels
// by input channels, whose depth is the tiles. A task owns a block of channel pairs, and transforms and packs the tiles
// that it needs a chunk at a time. Where the scheme is the direct one, a kernel's taps count as more input channels.

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/schemes.h"

namespace fovea::cpu {
namespace {

template <typename T, typename Scheme>
class WeightGrad {
  using Tiles = typename Scheme::Tiles;
  using Multiply = PackedProduct<T, Left::across_rows>;
  static constexpr int kSpread = Scheme::kSpread, kPositions = Scheme::kPositions;

 public:
  explicit WeightGrad(const ConvGeometry& g)
      : tiling_(g, false),
        groups_(g.groups),
        outputs_(g.out_channels / g.groups),
        inputs_(g.in_channels / g.groups),
        taps_(g.taps()),
        columns_(kPositions == 1 ? taps_ * inputs_ : inputs_ / kSpread),
        copies_patches_(columns_ > inputs_ && inputs_ % kLanes != 0),
        zeros_(std::max({g.out_channels, g.in_channels, columns_})) {}

  void operator()(const KernelArgs& args) const {
    // Tasks that split the tiles have sums of their own. Those that split the channels transform the same tiles again.
    const int64_t size = groups_ * outputs_ * taps_ * inputs_;
    if (size == 0) return;
    const WorkAxis rows(outputs_ / kSpread, kLanes, kBlock);
    WorkAxis tiles(tiling_.count, kLanes, tiling_.count), columns(columns_, kPanelColumns, kBlock);
    divide_work(
        tiles, columns, groups_ * rows.parts, [&, height = rows.largest_of(rows.parts)](int64_t depth, int64_t width) {
          const int64_t per_tile = height * width + kTransformCost * (height + width);
          return kPositions * (depth * per_tile + (depth < tiles.size ? 2 : 1) * kTransformCost * height * width);
        });

    Scratch scratch;
    float* sums = tiles.parts > 1 ? scratch.take<float>(tiles.parts * size) : args.out<float>();
    const int64_t blocks = groups_ * rows.parts * columns.parts;
    parallel_for(tiles.parts * blocks, [&](int64_t task) {
      const Block block{task % blocks / columns.parts / rows.parts, rows.part(task / columns.parts),
                        columns.part(task)};
      run_block(args, block, tiles.part(task / blocks), sums + task / blocks * size);
    });
    if (tiles.parts > 1) sum_parts(sums, tiles.parts, size, size, args.out<float>());
  }

 private:
  // A block is large, so that few tiles are packed again. A chunk is deep enough to pay for reading its sums.
  static constexpr int64_t kBlock = kPositions == 1 ? 512 : 192, kChunkDepth = kPositions == 1 ? 96 : 64;

  // Of one group's transformed channels.
  struct Block {
    int64_t group;
    Range rows, columns;
  };

  // Where a chunk's operands go, for the first position.
  struct Packed {
    Word *left, *right;
    int64_t left_stride, right_stride, depth;
    T* patches;
  };

  // Packs up to kLanes tiles as the words of depth from `word` on. Missing tiles are zeros.
  void pack_run(const KernelArgs& args, const Block& block, Range tiles, const Packed& to, int64_t word) const {
    const auto reader = [](const auto& pixels, int64_t channel, auto count) {
      return [&pixels, channel, count](int step, int i) FOVEA_INLINE_LAMBDA {
        return load(pixels[step][i / kSpread] + channel + i % kSpread * kLanes, count);
      };
    };
    const T *sources[kLanes][Tiles::kSources], *targets[kLanes][Tiles::kTargets];
    const T *zeros = zeros_.data(), *grads = args.in<T>(1);
    const Stencil::Pixel start = Stencil::pixel(tiling_.grid, tiles.begin);
    Stencil::Pixel tile = start;
    for (int step = 0; step < kLanes; ++step) {
      int64_t starts[Tiles::kTargets]{(tiles.begin + step) * tiling_.stencil.target.channels};
      if constexpr (Tiles::kTargets > 1) {
        tiling_.list_targets(tile, false, starts);
        Stencil::advance(tiling_.grid, tile);
      }
      for (int i = 0; i < Tiles::kTargets; ++i)
        targets[step][i] = starts[i] < 0 || step >= tiles.size() ? zeros : grads + starts[i];
      std::fill_n(sources[step], Tiles::kSources,
                  copies_patches_ && step < tiles.size() ? to.patches + (word * kPerWord<T> + step) * columns_ : zeros);
    }
    for_vectors(block.rows.size(), [&](int64_t c, auto count) FOVEA_INLINE_LAMBDA {
      Scheme::template pack_run<T, Scheme::kOutputGrad>(
          reader(targets, block.group * outputs_ + (block.rows.begin + c) * kSpread, count),
          to.left + Multiply::place(c, word, to.depth), kStripRows, to.left_stride);
    });

    const int64_t per_tap = copies_patches_ ? columns_ : inputs_ / kSpread;
    for (int64_t tap = block.columns.begin / per_tap; tap * per_tap < block.columns.end; ++tap) {
      tile = start;
      for (int step = 0; step < tiles.size() && !copies_patches_; ++step, Stencil::advance(tiling_.grid, tile))
        tiling_.list_sources(args.in<T>(0), tile, sources[step], tap);
      const Range own{std::max(tap * per_tap, block.columns.begin), std::min((tap + 1) * per_tap, block.columns.end)};
      const int64_t channel = (copies_patches_ ? 0 : block.group * inputs_) + (own.begin - tap * per_tap) * kSpread;
      for_vectors(own.size(), [&](int64_t c, auto count) FOVEA_INLINE_LAMBDA {
        const int64_t column = own.begin - block.columns.begin + c, first = column / kPanelColumns * kPanelColumns;
        const int64_t width = round_up(panel_columns(block.columns.size(), first), kLanes);
        Scheme::template pack_run<T, Scheme::kInput>(reader(sources, channel + c * kSpread, count),
                                                     to.right + first * to.depth + word * width + column - first, width,
                                                     to.right_stride);
      });
    }
  }

  // `sums` holds, for each position, one panel of columns after another.
  void transform_sums(const Block& block, const float* sums, int64_t position_stride, float* gradient) const {
    const int64_t rows = block.rows.size(), row_size = taps_ * inputs_;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t output = block.group * outputs_ + Scheme::channel(block.rows.begin + row, 0);
      float* to = gradient + output * row_size + block.columns.begin * kSpread;
      for_vectors(block.columns.size(), [&](int64_t c, auto count) FOVEA_INLINE_LAMBDA {
        const float* from = sums + (c / kPanelColumns * rows + row) * kPanelColumns + c % kPanelColumns;
        const auto read = [&](int) FOVEA_INLINE_LAMBDA {
          __builtin_prefetch(from + kPanelColumns, 0, 2);
          return load(take_and_advance(from, position_stride));
        };
        Scheme::template apply<Scheme::kWeightGrad>(read, [&](int i, Floats values) FOVEA_INLINE_LAMBDA {
          const int64_t rows_on = i % kSpread * kLanes + i / kSpread / kSpread;  // later outputs, or later taps
          float* at = to + rows_on * inputs_ + c * kSpread + i / kSpread % kSpread * kLanes;
          __builtin_prefetch(at + row_size, 0, 2);
          store(at, values, count);
        });
      });
    }
  }

  void run_block(const KernelArgs& args, const Block& block, Range tiles, float* gradient) const {
    // The odd cache lines keep the positions out of each other's cache sets.
    const int64_t rows = block.rows.size(), width = block.columns.size();
    const int64_t sum_stride = (round_up(width, kPanelColumns) * rows / 16 | 1) * 16 + 32;
    Scratch scratch;
    Packed packed{
        .left_stride = round_up(rows, kStripRows) * kChunkDepth + 16,
        .right_stride = packed_size(kChunkDepth, width) + 16,
        .patches = scratch.take<T>(copies_patches_ ? kChunkDepth * kPerWord<T> * columns_ + kVectorBytes : 0)};
    packed.left = scratch.take<Word>(kPositions * packed.left_stride);
    packed.right = scratch.take<Word>(kPositions * packed.right_stride);
    auto* sums = scratch.take<float>(kPositions * sum_stride);

    const WorkAxis chunks(tiles.size(), kLanes, kChunkDepth * kPerWord<T>);
    const int64_t panels = ceil_div(width, kPanelColumns), products = kPositions * panels;
    // Sums that need neither a transform nor a second chunk go straight to their place.
    const bool is_direct = kPositions == 1 && chunks.parts == 1 && width % kLanes == 0;
    float* corner = gradient + (block.group * outputs_ + block.rows.begin) * columns_ + block.columns.begin;
    for (int64_t index = 0; index < chunks.parts; ++index) {
      const Range part = chunks.part(index), chunk{tiles.begin + part.begin, tiles.begin + part.end};
      packed.depth = round_up(chunk.size(), kLanes) / kPerWord<T>;
      const Stencil& stencil = tiling_.stencil;
      if (copies_patches_) {
        stencil.copy_patches(args.in<T>(0), stencil.phases[0], chunk.begin, chunk.size(), block.group * inputs_,
                             inputs_, packed.patches, columns_);
      }
      for (int64_t first = chunk.begin; first < chunk.end; first += kLanes)
        pack_run(args, block, {first, std::min(first + kLanes, chunk.end)}, packed,
                 (first - chunk.begin) / kPerWord<T>);
      // Only a block that has all of an image's channels will need all of its next pixels.
      const int64_t turns = products * ceil_div(rows, kTileRows) * packed.depth / 4;
      Prefetches prefetches;
      if (groups_ == 1 && width == columns_)
        prefetches[0] = tiling_.following(chunk, args.in<T>(0), stencil.source, 3 * turns);
      if (rows * kSpread == stencil.target.channels)
        prefetches[1] = tiling_.following(chunk, args.in<T>(1), stencil.target, turns);
      for (int64_t product = 0; product < products; ++product) {
        const int64_t position = product / panels, first = product % panels * kPanelColumns;
        Multiply{.rows = rows,
                 .columns = panel_columns(width, first),
                 .depth = packed.depth,
                 .left = packed.left + position * packed.left_stride,
                 .panel = packed.right + position * packed.right_stride + first * packed.depth,
                 .sums = is_direct ? corner + first : sums + position * sum_stride + first * rows,
                 .adds = index > 0,
                 .row_stride = is_direct ? columns_ : kPanelColumns}
            .run(prefetches);
      }
    }
    if (!is_direct) transform_sums(block, sums, sum_stride, gradient);
  }

  Tiles tiling_;
  int64_t groups_, outputs_, inputs_;  // The last two are the channels of one group.
  int64_t taps_, columns_;
  bool copies_patches_;  // whether each pixel's taps are first put side by side, since a vector would span several
  std::vector<T> zeros_;
};

}  // namespace

CpuKernel kernel(const ConvolutionWeightGrad& weight_grad, const Specs& inputs) {
  const auto make = [&]<typename T, typename Scheme>() -> CpuKernel {
    return WeightGrad<T, Scheme>(weight_grad.geometry);
  };
  const SchemeName scheme = best_scheme(weight_grad.geometry, inputs[0].dtype, Product::weight_grad);
  if (scheme != SchemeName::direct) return visit_scheme(scheme, inputs[0].dtype, make);
  return visit_product_type(inputs[0].dtype,
                            [&]<typename T>(T) { return make.template operator()<T, Transforms<Direct>>(); });
}

}  // namespace fovea::cpu
