// A dense or grouped convolution's weight gradient: output channels by taps and input channels, summed over pixels.
// Both operands are packed a chunk of pixels at a time, which also pairs the pixels for bfloat16.

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/micro_kernel.h"
#include "fovea/cpu/stencil.h"

namespace fovea::cpu {
namespace {

constexpr int64_t kChunkDepth = 192, kBlockRows = 384, kBlockPanels = 512 / kPanelColumns;

template <typename T>
class WeightGrad {
 public:
  explicit WeightGrad(const ConvGeometry& g)
      : stencil_(g, false),
        groups_(g.groups),
        width_(g.in_channels / g.groups),
        rows_(g.out_channels / g.groups),
        columns_(g.taps() * width_),
        pixels_(stencil_.pixel_count(stencil_.phases[0])) {}

  void operator()(const KernelArgs& args) const {
    // Small gradients are split by pixels, each part with sums of its own; large ones by blocks of the result.
    const int64_t size = groups_ * rows_ * columns_, panels = ceil_div(columns_, kPanelColumns);
    const int64_t threads = size * pixels_ < 1 << 20 ? 1 : thread_count(), vectors = ceil_div(rows_, kLanes);
    const int64_t row_parts = ceil_div(rows_, kBlockRows);
    int64_t column_parts = ceil_div(panels, kBlockPanels);
    const int64_t splits =
        std::clamp<int64_t>(pixels_ / std::max(4 * kChunk, size / 256), 1, ceil_div(4 * threads, groups_));
    const auto tasks = [&] { return groups_ * row_parts * column_parts * splits; };
    while (column_parts < panels && (tasks() % threads != 0 || panels % column_parts != 0) && tasks() < 8 * threads)
      ++column_parts;

    Scratch scratch;
    float* sums = splits > 1 ? scratch.take<float>(splits * size) : args.out<float>();
    parallel_for(tasks(), [&](int64_t task) {
      const Range panel_range = part_of(panels, column_parts, task % column_parts);
      const Range row_vectors = part_of(vectors, row_parts, task / column_parts % row_parts);
      const int64_t group = task / column_parts / row_parts % groups_,
                    split = task / column_parts / row_parts / groups_;
      run_block(args, group, {row_vectors.begin * kLanes, std::min(row_vectors.end * kLanes, rows_)},
                {panel_range.begin * kPanelColumns, std::min(panel_range.end * kPanelColumns, columns_)},
                part_of(pixels_, splits, split), sums + split * size + group * rows_ * columns_);
    });
    if (splits > 1) sum_parts(sums, splits, size, size, args.out<float>());
  }

 private:
  static constexpr int64_t kChunk = kChunkDepth * kPerWord<T>;

  // A panel's columns may come from several taps.
  void pack_patches(const T* images, int64_t group, Range pixels, Range columns, Word* packed) const {
    const Phase& phase = stencil_.phases[0];
    const int64_t width = round_up(columns.size(), kLanes);
    const T* sources[kChunk];
    if (width > columns.size()) std::fill_n(packed, kChunkDepth * width, 0);
    for (int64_t column = columns.begin; column < columns.end;) {
      const int64_t channel = column % width_, count = std::min(width_ - channel, columns.end - column);
      const Phase::Tap tap = phase.taps[column / width_];
      Stencil::Pixel pixel = Stencil::pixel(phase, pixels.begin);
      for (int64_t k = 0; k < pixels.size(); ++k, Stencil::advance(phase, pixel)) {
        sources[k] = stencil_.source_pixel(images, stencil_.padding<T>(), pixel, tap) + group * width_ + channel;
      }
      const int64_t last = pixels.size() - 1;
      const auto row = [&](int64_t k) {
        for (int64_t c = 0; c < count; c += 64 / sizeof(T)) __builtin_prefetch(sources[std::min(k + 16, last)] + c);
        return sources[k];
      };
      pack_rows<T>(row, pixels.size(), count, packed + (column - columns.begin), width);
      column += count;
    }
  }

  void run_block(const KernelArgs& args, int64_t group, Range rows, Range columns, Range pixels, float* sums) const {
    Scratch scratch;
    constexpr int64_t kStrip = (kChunkDepth + 1) * kLanes;
    Word* strips = scratch.take<Word>(ceil_div(rows.size(), kLanes) * kStrip);
    Word* panel = scratch.take<Word>(kChunkDepth * kPanelColumns);
    const bool is_thin =
        width_ < 8 && columns_ <= kBlockPanels * kPanelColumns;  // Whole patches are then copied first.
    T* patches = scratch.take<T>(is_thin ? kChunk * columns_ + kVectorBytes : 0);
    const T* const* left = strip_rows<T>(scratch, strips, rows.size(), kStrip);

    const int64_t stride = stencil_.target.channels, chunks = std::max<int64_t>(1, ceil_div(pixels.size(), kChunk));
    for (int64_t index = 0; index < chunks; ++index) {
      const Range part = part_of(pixels.size(), chunks, index),
                  chunk{pixels.begin + part.begin, pixels.begin + part.end};
      const T* grads = args.in<T>(1) + chunk.begin * stride + group * rows_ + rows.begin;
      const auto row = [&](int64_t k) {
        for (int64_t c = 0; c < rows.size(); c += 64 / sizeof(T)) __builtin_prefetch(grads + (k + 8) * stride + c);
        return grads + k * stride;
      };
      pack_rows<T>(row, chunk.size(), rows.size(), strips, kLanes, kStrip);
      if (is_thin)
        stencil_.copy_patches(args.in<T>(0), stencil_.phases[0], chunk.begin, chunk.size(), group * width_, width_,
                              patches, columns_);
      for (int64_t first = columns.begin; first < columns.end; first += kPanelColumns) {
        const int64_t count = panel_columns(columns.end, first);
        const auto patch = [&](int64_t k) { return patches + k * columns_ + first; };
        is_thin ? pack_rows<T>(patch, chunk.size(), count, panel, round_up(count, kLanes))
                : pack_patches(args.in<T>(0), group, chunk, {first, first + count}, panel);
        float* corner = sums + rows.begin * columns_ + first;
        PanelProduct<T, float>{.rows = rows.size(),
                               .columns = count,
                               .left = left,
                               .segment_depth = ceil_div(chunk.size(), kPerWord<T>),
                               .left_step = kLanes,
                               .panel = panel,
                               .output = corner,
                               .output_stride = columns_,
                               .epilogue = {.residual = index > 0 ? corner : nullptr}}
            .run();
      }
    }
  }

  Stencil stencil_;
  int64_t groups_, width_, rows_, columns_, pixels_;
};

}  // namespace

CpuKernel kernel(const ConvolutionWeightGrad& weight_grad, const Specs& inputs) {
  if (const int tile = winograd_tile(weight_grad.geometry, inputs[0].dtype))
    return winograd_kernel(weight_grad, inputs[0].dtype, tile);
  return visit_product_type(inputs[0].dtype,
                            [&]<typename T>(T) -> CpuKernel { return WeightGrad<T>(weight_grad.geometry); });
}

}  // namespace fovea::cpu
