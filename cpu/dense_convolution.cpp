// Forward and transposed convolutions, dense or grouped, as products of pixels with packed weights.

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/micro_kernel.h"
#include "fovea/cpu/stencil.h"

namespace fovea::cpu {
namespace {

// A block of this depth of one panel, and the next one on its way in, take a quarter of the second-level cache.
constexpr int64_t kBlockDepth = 512;

// How many of a forward convolution's groups fill a panel together.
int64_t groups_per_panel(const ImageConvolution& convolution) {
  const ConvGeometry& g = convolution.geometry;
  const int64_t columns = g.out_channels / g.groups, width = g.in_channels / g.groups, groups = kPanelColumns / columns;
  const bool fits = columns % kLanes == 0 && groups * columns == kPanelColumns && g.groups % groups == 0;
  return fits && !convolution.transposed() && width % 8 == 0 && width <= kPanelColumns ? groups : 1;
}

template <typename T>
class DenseConvolution {
 public:
  explicit DenseConvolution(const ImageConvolution& convolution)
      : stencil_(convolution.geometry, convolution.transposed()),
        transposed_(convolution.transposed()),
        epilogue_(convolution.epilogue),
        taps_(convolution.geometry.taps()),
        subgroups_(groups_per_panel(convolution)),
        groups_(convolution.geometry.groups / subgroups_),
        width_(stencil_.source.channels / convolution.geometry.groups),
        columns_(stencil_.target.channels / groups_),
        gathers_(width_ % kPerWord<T> != 0 || (taps_ > 1 && width_ < 8)) {
    for (const Phase& phase : stencil_.phases) {
      phase_starts_.push_back(packed_words_);
      packed_words_ += groups_ * packed_size(depth(phase), columns_);
    }
  }

  int64_t packed_words() const { return packed_words_; }

  void pack(const float* weights, Word* packed) const {
    const int64_t tasks = std::ssize(stencil_.phases) * panels();
    parallel_ranges(tasks, packed_words_ / tasks, [&](Range range) {
      for (int64_t task = range.begin; task < range.end; ++task) {
        const Phase& phase = stencil_.phases[task / panels()];
        const Panel panel = panel_at(task / panels(), task % panels());
        const float* group = weights + panel.group * width_ * taps_ * columns_;
        if (!transposed_) {
          pack_columns<T>(group + panel.first * taps_ * width_, taps_ * width_, taps_ * width_, panel.columns,
                          packed + panel.start);
          continue;
        }
        int64_t tap = 0, channel = 0;
        const auto next_row = [&](int64_t /*k*/) {
          const float* row = group + (channel * taps_ + phase.taps[tap].index) * columns_ + panel.first;
          for (int64_t c = 0; c < panel.columns; c += 16) __builtin_prefetch(row + 16 * taps_ * columns_ + c);
          if (++channel == width_) channel = 0, ++tap;
          return row;
        };
        pack_rows<T>(next_row, std::ssize(phase.taps) * width_, panel.columns, packed + panel.start);
      }
    });
  }

  // Weights that fit in the cache meet a few rows at a time. Larger ones are read from afar, so each panel is put to
  // as many rows as the cache holds. The results do not depend on the division.
  void run(const KernelArgs& args) const {
    const int64_t phases = std::ssize(stencil_.phases), words = depth(stencil_.phases[0]);
    const int64_t pixels = stencil_.pixel_count(stencil_.phases[0]);
    const bool takes_few = packed_words_ <= kNearWords && pixels > 16 * kTileRows;
    const int64_t tiles = takes_few ? std::clamp<int64_t>((1 << 17) / (packed_words_ + 1), 8, 32) : 48;
    WorkAxis rows(pixels, kTileRows, tiles * kTileRows), columns(panels(), 1, panels());
    divide_work(rows, columns, phases, [&](int64_t height, int64_t count) {
      return words * (height + count * std::min<int64_t>(columns_, kPanelColumns) * (height + kFetchCost));
    });
    parallel_for(rows.parts * phases * columns.parts, [&](int64_t task) {
      const int64_t phase = task / columns.parts % phases;
      Range own = rows.part(task / columns.parts / phases);
      own.end = std::min(own.end, stencil_.pixel_count(stencil_.phases[phase]));
      if (own.size() > 0) run_block(args, phase, own, columns.part(task));
    });
  }

 private:
  int64_t depth(const Phase& phase) const { return ceil_div(std::ssize(phase.taps) * width_, kPerWord<T>); }
  int64_t panels() const { return groups_ * ceil_div(columns_, kPanelColumns); }

  Panel panel_at(int64_t phase, int64_t index) const {
    Panel panel = Panels{groups_, columns_, depth(stencil_.phases[phase])}.at(index);
    panel.start += phase_starts_[phase];
    return panel;
  }

  void run_block(const KernelArgs& args, int64_t phase_index, Range rows, Range panel_range) const {
    const Phase& phase = stencil_.phases[phase_index];
    const int64_t taps = std::ssize(phase.taps), padded_rows = round_up(rows.size(), kTileRows), words = depth(phase);
    const int64_t segments = gathers_ ? 1 : taps, segment_depth = gathers_ ? words : width_ / kPerWord<T>;
    Scratch scratch;
    auto* sources = scratch.take<const T*>(padded_rows * segments);
    auto *starts = scratch.take<int64_t>(padded_rows), *partial_starts = scratch.take<int64_t>(padded_rows);
    T* patches = gathers_ ? scratch.take<T>(padded_rows * words * kPerWord<T> + kVectorBytes) : nullptr;
    const T *images = args.in<T>(0), *padding = stencil_.padding<T>();
    Stencil::Pixel pixel = Stencil::pixel(phase, rows.begin);
    for (int64_t row = 0; row < padded_rows; ++row) {
      starts[row] = stencil_.target_start(phase, pixel);
      partial_starts[row] = row * kPanelColumns;
      const T** source = sources + row / kTileRows * segments * kTileRows + row % kTileRows;
      for (int64_t segment = 0; segment < segments; ++segment) {
        source[segment * kTileRows] = gathers_ ? patches + std::min(row, rows.size() - 1) * words * kPerWord<T>
                                               : stencil_.source_pixel(images, padding, pixel, phase.taps[segment]);
      }
      // The last pixel stands in for those that the last tile lacks.
      if (row + 1 < rows.size()) Stencil::advance(phase, pixel);
    }

    // A block of depth is several whole segments, or an equal part of one.
    const int64_t segments_per_block = std::max<int64_t>(1, kBlockDepth / std::max<int64_t>(segment_depth, 1));
    const int64_t parts = words == 0 ? 1 : ceil_div(segment_depth, kBlockDepth);
    const int64_t blocks = std::max<int64_t>(1, ceil_div(segments, segments_per_block));
    auto* partial = scratch.take<float>(blocks * parts > 1 ? padded_rows * kPanelColumns : 0);
    // Weights that are near leave the prefetches to the next rows' inputs.
    const int64_t tiles = padded_rows / kTileRows;
    Prefetcher prefetch = stencil_.following(images, stencil_.source, rows, stencil_.pixel_count(phase), taps > 1,
                                             panel_range.size() * tiles * words);

    for (int64_t index = panel_range.begin; index < panel_range.end; ++index) {
      const Panel panel = panel_at(phase_index, index);
      if (gathers_ && (index == panel_range.begin || panel.first == 0))
        stencil_.copy_patches(images, phase, rows.begin, rows.size(), panel.group * width_, width_, patches,
                              words * kPerWord<T>);
      const Word* weights = args.in<Word>(1) + panel.start;
      for (int64_t block = 0; block < blocks * parts; ++block) {
        const Range run = part_of(segments, blocks, block / parts), part = part_of(segment_depth, parts, block % parts);
        const Word* next = weights + packed_size(run.size() * part.size(), panel.columns);
        if (packed_words_ > kNearWords)
          prefetch = weights_to_prefetch(weights, next - weights, next - weights, tiles * run.size() * part.size());
        const auto product = [&]<typename Out>(Out* output) {
          return PanelProduct<T, Out>{
              .rows = rows.size(),
              .columns = panel.columns,
              .left = sources + run.begin * kTileRows,
              .tile_step = segments * kTileRows,
              .segments = run.size(),
              .segment_depth = part.size(),
              .left_offset = part.begin + (gathers_ ? 0 : panel.group * subgroups_ * segment_depth),
              .panel = weights,
              .groups = subgroups_,
              .earlier_sums = block > 0 ? partial : nullptr,
              .output = output};
        };
        if (block + 1 < blocks * parts) {
          PanelProduct<T, float> early = product(partial);
          early.row_starts = partial_starts;
          early.run(prefetch);
        } else {
          PanelProduct<T, T> last = product(args.out<T>());
          last.row_starts = starts;
          last.first_column = panel.group * columns_ + panel.first;
          last.epilogue = EpilogueOperands<T>::of(epilogue_, args);
          last.run(prefetch);
        }
        weights = next;
      }
    }
  }

  Stencil stencil_;
  bool transposed_;
  Epilogue epilogue_;
  int64_t taps_, subgroups_, groups_, width_, columns_;
  bool gathers_;  // whether patches are copied first, since too few channels would make segments too short
  std::vector<int64_t> phase_starts_;
  int64_t packed_words_ = 0;
};

// How many groups to join, with zeros between their weights, so that together they fill a vector. An infinity
// in one of them then makes NaNs in the others.
int64_t groups_to_join(const ConvGeometry& g) {
  int64_t joined = std::max<int64_t>(1, kLanes / (std::max(g.in_channels, g.out_channels) / g.groups));
  while (g.groups % joined != 0) --joined;
  return joined;
}

Tensor join_groups(const ImageConvolution& convolution, Tensors inputs, int64_t joined) {
  ConvGeometry g = convolution.geometry;
  std::vector<float> identity(joined * joined);
  for (int64_t i = 0; i < joined; ++i) identity[i * joined + i] = 1;
  const Tensor blocks = reshape(inputs[1], {g.groups / joined, joined, -1, 1, g.in_channels / g.groups});
  g.groups /= joined;
  inputs[1] =
      reshape(where(Tensor::from(identity, {joined, 1, joined, 1}, Device::cpu()), blocks, 0), g.weight_shape());
  return apply_one(make_convolution(convolution.transposed(), g, convolution.epilogue), inputs);
}

}  // namespace

Tensor lower_dense(const ImageConvolution& convolution, Tensors inputs) {
  const ConvGeometry& g = convolution.geometry;
  if (const int64_t joined = groups_to_join(g); joined > 1) return join_groups(convolution, std::move(inputs), joined);
  if (g.input_shape().count() == 0)
    return convolution.epilogue == Epilogue{} ? full(convolution.infer(specs_of(inputs))[0], 0)
                                              : convolution.definition(inputs)[0];
  const SchemeName scheme =
      best_scheme(g, inputs[0].dtype(), convolution.transposed() ? Product::input_grad : Product::forward);
  // GELU needs more registers than the other kernels have to spare.
  Epilogue rest = convolution.epilogue;
  if (scheme != SchemeName::paired && std::exchange(rest.activation, Activation::none) == Activation::gelu)
    return fovea::gelu(apply_one(convolution.with(rest), inputs));
  if (scheme != SchemeName::direct) return lower_transformed(convolution, inputs, scheme);
  return visit_product_type(inputs[0].dtype(), [&]<typename T>(T) {
    return apply_packed<DenseConvolution<T>>(convolution.name(), convolution, inputs);
  });
}

}  // namespace fovea::cpu
