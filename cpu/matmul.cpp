#include "fovea/cpu/kernels.h"
#include "fovea/cpu/micro_kernel.h"

namespace fovea::cpu {

// A task packs its own panels of the right operand, which is a small share of the work for a few hundred rows.
CpuKernel kernel(const Matmul& matmul, const Specs& inputs) {
  constexpr int64_t kBlockRows = 64 * kTileRows, kBlockColumns = 256, kBlockDepth = 256;
  const Shape result = matmul.infer(inputs)[0].shape;
  const int64_t rows = result[-2], columns = result[-1], depth = matmul.depth(inputs);
  const int64_t batch = result.with(-1, 1).with(-2, 1).count();
  const int64_t row_stride = matmul.options.transpose_a ? 1 : depth, step = matmul.options.transpose_a ? rows : 1;
  return [=, is_transposed = matmul.options.transpose_b](const KernelArgs& args) {
    WorkAxis down(rows, kTileRows, kBlockRows), across(columns, kPanelColumns, kBlockColumns);
    divide_work(down, across, batch,
                [&](int64_t height, int64_t width) { return (height + kFetchCost) * width * depth; });
    parallel_for(batch * down.parts * across.parts, [&](int64_t task) {
      const int64_t index = task / across.parts / down.parts;
      const Range own_rows = down.part(task / across.parts), own_columns = across.part(task);
      const float *a = args.in<float>(0) + index * rows * depth, *b = args.in<float>(1) + index * depth * columns;
      const float* left[kBlockRows];
      int64_t starts[kBlockRows];
      for (int64_t i = 0; i < round_up(own_rows.size(), kTileRows); ++i) {
        const int64_t row = std::min(own_rows.begin + i, own_rows.end - 1);
        left[i] = a + row * row_stride;
        starts[i] = (index * rows + row) * columns;
      }
      Prefetcher idle;
      Scratch scratch;
      Word* panel = scratch.take<Word>(kBlockDepth * kPanelColumns);
      for (int64_t k = 0; k == 0 || k < depth; k += kBlockDepth) {
        for (int64_t first = own_columns.begin; first < own_columns.end; first += kPanelColumns) {
          const int64_t words = std::min(kBlockDepth, depth - k), count = panel_columns(columns, first);
          const auto row = [&](int64_t i) { return b + (k + i) * columns + first; };
          is_transposed ? pack_columns<float>(b + first * depth + k, depth, words, count, panel)
                        : pack_rows<float>(row, words, count, panel);
          PanelProduct<float, float>{.rows = own_rows.size(),
                                     .columns = count,
                                     .left = left,
                                     .segment_depth = words,
                                     .left_offset = k * step,
                                     .left_step = step,
                                     .panel = panel,
                                     .output = args.out<float>(),
                                     .row_starts = starts,
                                     .first_column = first,
                                     .epilogue = {.residual = k > 0 ? args.out<float>() : nullptr}}
              .run(idle);
        }
      }
    });
  };
}

}  // namespace fovea::cpu
