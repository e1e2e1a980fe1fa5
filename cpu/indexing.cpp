// Gathering and its transpose. In a scatter, each task owns some rows of the result, and picks the values for those
// from all that there are. So no two threads add to one element, and the order of each sum is that of the values.

#include <algorithm>
#include <cstring>

#include "fovea/cpu/kernels.h"

namespace fovea::cpu {
namespace {

// The sizes of [batch, rows, columns], of which `count` indices pick rows.
struct Selection {
  Selection(const Shape& whole, const Shape& indices)
      : batch(whole[0]),
        rows(whole[1]),
        columns(whole[2]),
        count(indices[1]),
        index_batch_stride(indices[0] == 1 ? 0 : indices[1] * indices[2]),
        picks_whole_rows(indices[2] != columns) {}

  int64_t batch, rows, columns, count, index_batch_stride;
  bool picks_whole_rows;  // otherwise each column has indices of its own
};

// The processor cannot guess where the next row lies, so that is fetched while this one is copied.
template <typename T>
FOVEA_INLINE void copy_row(const T* from, const T* next, T* to, int64_t size) {
  constexpr int64_t kAtOnce = kVectorBytes / sizeof(T);
  int64_t i = 0;
  for (; i + kAtOnce <= size; i += kAtOnce) {
    __builtin_prefetch(next + i);
    __builtin_prefetch(to + size + i);
    std::memcpy(to + i, from + i, kVectorBytes);
  }
  std::copy(from + i, from + size, to + i);
}

template <typename T>
void gather_rows(const Selection s, const KernelArgs& args) {
  parallel_ranges(s.batch * s.count, s.columns, [&](Range range) {
    for (int64_t b = range.begin / s.count; b * s.count < range.end; ++b) {
      const T* from = args.in<T>(0) + b * s.rows * s.columns;
      const int32_t* indices = args.in<int32_t>(1) + b * s.index_batch_stride;
      T* to = args.out<T>() + b * s.count * s.columns;
      const int64_t end = std::min(range.end - b * s.count, s.count);
      for (int64_t k = std::max<int64_t>(range.begin - b * s.count, 0); k < end; ++k) {
        if (s.picks_whole_rows) {
          const T *row = from + indices[k] * s.columns, *next = from + indices[std::min(k + 1, end - 1)] * s.columns;
          copy_row(row, next, to + k * s.columns, s.columns);
          continue;
        }
        for (int64_t c = 0; c < s.columns; ++c)
          to[k * s.columns + c] = from[indices[k * s.columns + c] * s.columns + c];
      }
    }
  });
}

template <typename T>
void scatter_rows(const Selection s, const KernelArgs& args) {
  const int64_t wanted =
      std::min<int64_t>(task_count(s.batch * s.rows, s.columns * (1 + s.count / s.rows)), thread_count());
  const int64_t bands = ceil_div(wanted, s.batch);
  parallel_ranges(s.batch * bands, (s.rows + s.count) * s.columns, [&](Range range) {
    for (int64_t task = range.begin; task < range.end; ++task) {
      const int64_t b = task / bands;
      const Range band = part_of(s.rows, bands, task % bands);
      const auto is_own = [&](int64_t row) { return row >= band.begin && row < band.end; };
      const T* from = args.in<T>(0) + b * s.count * s.columns;
      const int32_t* indices = args.in<int32_t>(1) + b * s.index_batch_stride;
      T* to = args.out<T>() + b * s.rows * s.columns;
      std::fill_n(to + band.begin * s.columns, band.size() * s.columns, 0);
      for (int64_t k = 0; k < s.count; ++k, from += s.columns) {
        if (!s.picks_whole_rows) {
          for (int64_t c = 0; c < s.columns; ++c) {
            if (const int64_t row = indices[k * s.columns + c]; is_own(row)) to[row * s.columns + c] += from[c];
          }
        } else if (is_own(indices[k])) {
          T* row = to + indices[k] * s.columns;
#pragma omp simd
          for (int64_t c = 0; c < s.columns; ++c) row[c] += from[c];
        }
      }
    }
  });
}

}  // namespace

CpuKernel kernel(const CheckIndices& check, const Specs& inputs) {
  return [check, count = inputs[0].shape.count()](const KernelArgs& args) {
    const int32_t* indices = args.in<int32_t>(0);
    const int32_t* bad = std::find_if(indices, indices + count, [&](int32_t i) { return i < 0 || i >= check.size; });
    if (bad != indices + count) fail("{}", check.message_for(*bad));
    std::copy_n(indices, count, args.out<int32_t>());
  };
}

CpuKernel kernel(const Gather& /*gather*/, const Specs& inputs) {
  return visit_dtype(inputs[0].dtype, [&]<typename T>(T) -> CpuKernel {
    return std::bind_front(gather_rows<T>, Selection(inputs[0].shape, inputs[1].shape));
  });
}

CpuKernel kernel(const ScatterAdd& scatter, const Specs& inputs) {
  const DType dtype = inputs[0].dtype;
  const auto run = dtype == DType::float32 ? scatter_rows<float>
                   : dtype == DType::int32 ? scatter_rows<int32_t>
                                           : scatter_rows<double>;
  return std::bind_front(run, Selection(inputs[0].shape.with(1, scatter.size), inputs[1].shape));
}

}  // namespace fovea::cpu
