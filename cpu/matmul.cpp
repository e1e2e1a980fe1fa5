#include "fovea/cpu/kernels.h"
#include "fovea/cpu/micro_kernel.h"

namespace fovea::cpu {

// A task packs its own blocks of the right operand, which is a small share of the work for a few hundred rows.
CpuKernel kernel(const Matmul& matmul, const Specs& inputs) {
  constexpr int64_t kBlockRows = 64 * kTileRows, kBlockColumns = 256, kBlockDepth = 256;
  const Shape result = matmul.infer(inputs)[0].shape;
  const int64_t rows = result[-2], columns = result[-1], depth = matmul.depth(inputs);
  const int64_t batch = result.with(-1, 1).with(-2, 1).count();
  return [=, options = matmul.options](const KernelArgs& args) {
    const int64_t column_blocks = ceil_div(columns, kBlockColumns), tiles = ceil_div(rows, kTileRows);
    const int64_t threads = std::min<int64_t>(thread_count(), task_count(tiles, kTileRows * columns * depth / 32));
    const int64_t row_blocks = std::max(ceil_div(rows, kBlockRows), ceil_div(threads, batch * column_blocks));
    parallel_for(batch * row_blocks * column_blocks, [&](int64_t task) {
      const int64_t index = task / (row_blocks * column_blocks), left = task % column_blocks * kBlockColumns;
      const Range block = part_of(tiles, row_blocks, task / column_blocks % row_blocks);
      const int64_t top = block.begin * kTileRows, width = std::min(kBlockColumns, columns - left);
      const auto view = [&](int input, int64_t height, int64_t breadth, bool transposed, int64_t row, int64_t column) {
        MatrixView<const float> matrix{args.in<float>(input) + index * height * breadth, transposed ? height : breadth};
        if (transposed) matrix = matrix.transposed();
        matrix.data += row * matrix.row_stride + column * matrix.column_stride;
        return matrix;
      };
      Scratch scratch;
      Word* packed = scratch.take<Word>(packed_size(kBlockDepth, width));
      for (int64_t k = 0; k == 0 || k < depth; k += kBlockDepth) {
        const int64_t block_depth = std::min(kBlockDepth, depth - k);
        pack_matrix(view(1, depth, columns, options.transpose_b, k, left), block_depth, width, packed);
        multiply_packed(view(0, rows, depth, options.transpose_a, top, k), packed,
                        std::min(block.end * kTileRows, rows) - top, block_depth, width,
                        args.out<float>() + (index * rows + top) * columns + left, columns, k > 0);
      }
    });
  };
}

}  // namespace fovea::cpu
