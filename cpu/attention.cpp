// A block of queries meets all the keys of one head at once, so its scores never leave the cache. The gradient
// computes them again.

#include <cmath>
#include <limits>
#include <numeric>

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/micro_kernel.h"

namespace fovea::cpu {
namespace {

constexpr int64_t kBlockQueries = 8 * kTileRows;

// The tasks for one head: `wanted`, or fewer if it has few queries, since each task packs the keys and values anew.
int64_t parts_of_head(const AttentionSizes& sizes, int64_t wanted) {
  return std::clamp<int64_t>(wanted, 1, std::max<int64_t>(sizes.queries / (2 * kBlockQueries), 1));
}

// One task: some of the queries of one head of one image.
template <typename T>
class HeadTask {
 public:
  HeadTask(const AttentionSizes& sizes, const KernelArgs& args, int64_t parts, int64_t task)
      : s_(sizes),
        args_(args),
        parts_(parts),
        image_(task / sizes.heads / parts),
        part_(task / sizes.heads % parts),
        column_(task % sizes.heads * sizes.head_width),
        score_stride_(round_up(sizes.keys, kLanes)),
        scale_(1 / std::sqrt(static_cast<float>(sizes.head_width))),
        keys_across_(pack(1, true)),
        queries_(take_block(s_.head_width)),
        weights_(take_block(score_stride_)),
        result_(take_block(s_.head_width)) {}

  void forward() {
    const Word* values = pack(2, false);
    for_blocks([&](int64_t start, int64_t rows) {
      compute_weights(start, rows);
      multiply_packed({weights_, score_stride_}, values, rows, s_.keys, s_.head_width, result_, s_.head_width);
      normalise(result_, s_.head_width, rows);  // A result is usually narrower than its weights.
      write_result(args_.out<T>() + start, rows);
    });
  }

  // Adds this task's share to the two float32 arrays, which are laid out as the keys are.
  void backward(float* key_grads, float* value_grads) {
    const Word *keys = pack(1, false), *values_across = pack(2, true);
    float *incoming = take_block(s_.head_width), *score_grads = take_block(score_stride_);
    Word* packed = scratch_.take<Word>(packed_size(kBlockQueries, s_.head_width));
    const auto add_transposed_product = [&](float* totals, const float* scores, const float* block, int64_t rows) {
      pack_matrix<float>({block, s_.head_width}, rows, s_.head_width, packed);
      multiply_packed({scores, 1, score_stride_}, packed, s_.keys, rows, s_.head_width, totals + key_start(),
                      s_.channels(), true);
    };
    for_blocks([&](int64_t start, int64_t rows) {
      compute_weights(start, rows);
      normalise(weights_, score_stride_, rows);
      read_block(args_.in<T>(3) + start, rows, incoming);
      multiply_packed({incoming, s_.head_width}, values_across, rows, s_.head_width, s_.keys, score_grads,
                      score_stride_);
      for (int64_t row = 0; row < rows; ++row)
        softmax_grad(weights_ + row * score_stride_, score_grads + row * score_stride_);
      multiply_packed({score_grads, score_stride_}, keys, rows, s_.keys, s_.head_width, result_, s_.head_width);
      write_result(args_.out<T>() + start, rows);
      add_transposed_product(key_grads, score_grads, queries_, rows);
      add_transposed_product(value_grads, weights_, incoming, rows);
    });
  }

  int64_t part() const { return part_; }

 private:
  int64_t key_start() const { return image_ * s_.keys * s_.channels() + column_; }
  float* take_block(int64_t width) { return scratch_.take<float>(kBlockQueries * width); }

  const Word* pack(int input, bool transposed) {
    const MatrixView<const T> matrix{args_.in<T>(input) + key_start(), s_.channels()};
    const int64_t depth = transposed ? s_.head_width : s_.keys, columns = transposed ? s_.keys : s_.head_width;
    Word* packed = scratch_.take<Word>(packed_size(depth, columns));
    pack_matrix(transposed ? matrix.transposed() : matrix, depth, columns, packed);
    return packed;
  }

  template <typename Body>
  void for_blocks(const Body& body) {
    const Range queries = part_of(s_.queries, parts_, part_);
    for (int64_t first = queries.begin; first < queries.end; first += kBlockQueries) {
      body((image_ * s_.queries + first) * s_.channels() + column_, std::min(kBlockQueries, queries.end - first));
    }
  }

  void read_block(const T* from, int64_t rows, float* to) const {
    for (int64_t row = 0; row < rows; ++row)
      convert(from + row * s_.channels(), to + row * s_.head_width, s_.head_width);
  }

  void write_result(T* to, int64_t rows) const {
    for (int64_t row = 0; row < rows; ++row)
      convert(result_ + row * s_.head_width, to + row * s_.channels(), s_.head_width);
  }

  // Gives the weights, which are yet to be divided by their rows' totals. Each stage goes over all the rows, whose
  // chains of dependent instructions can then overlap.
  void compute_weights(int64_t start, int64_t rows) {
    read_block(args_.in<T>(0) + start, rows, queries_);
    multiply_packed({queries_, s_.head_width}, keys_across_, rows, s_.head_width, s_.keys, weights_, score_stride_);
    const int64_t stride = score_stride_;
    const float scale = scale_;
    float statistic[kBlockQueries];
    float* scores = weights_;
    for (int64_t row = 0; row < rows; ++row, scores += stride) {
      std::fill(scores + s_.keys, scores + stride, -std::numeric_limits<float>::infinity());
      const auto higher = [](Floats a, Floats b) { return a > b ? a : b; };
      Floats highest = load(scores);
      for (int64_t i = kLanes; i < stride; i += kLanes) highest = higher(highest, load(scores + i));
      statistic[row] = fold_lanes(highest, higher);
    }
    scores = weights_;
    for (int64_t row = 0; row < rows; ++row, scores += stride) {
      Floats total{};
      for (int64_t i = 0; i < stride; i += kLanes) {
        const Floats weight = exp_nonpositive((load(scores + i) - statistic[row]) * scale);
        store(scores + i, weight);
        total += weight;
      }
      totals_[row] = sum_lanes(total);
    }
  }

  void normalise(float* block, int64_t width, int64_t rows) const {
    for (int64_t row = 0; row < rows; ++row, block += width) {
      const float share = 1 / totals_[row];
      for_vectors(width, [&](int64_t i, auto count) { store(block + i, load(block + i, count) * share, count); });
    }
  }

  void softmax_grad(const float* weights, float* grads) const {
    Floats total{};
    for_vectors(s_.keys, [&](int64_t i, auto count) { total += load(weights + i) * load(grads + i, count); });
    const float expected = sum_lanes(total), scale = scale_;
    for_vectors(s_.keys, [&](int64_t i, auto count) {
      store(grads + i, load(weights + i) * (load(grads + i, count) - expected) * scale);
    });
  }

  const AttentionSizes s_;
  const KernelArgs& args_;
  Scratch scratch_;
  int64_t parts_, image_, part_, column_, score_stride_;
  float scale_;
  const Word* keys_across_;
  float *queries_, *weights_, *result_;
  float totals_[kBlockQueries];
};

template <typename T>
void attend(const AttentionSizes& sizes, const KernelArgs& args) {
  const int64_t heads = sizes.batch * sizes.heads, threads = thread_count();
  const int64_t parts = parts_of_head(sizes, heads >= 4 * threads ? 1 : threads / std::gcd(heads, threads));
  parallel_for(heads * parts, [&](int64_t task) { HeadTask<T>(sizes, args, parts, task).forward(); });
}

template <typename T>
void attend_backward(const AttentionSizes& sizes, const KernelArgs& args) {
  // The parts decide the order of the sums, so they depend on the shapes alone.
  const int64_t parts = parts_of_head(sizes, ceil_div(16, std::max<int64_t>(sizes.batch * sizes.heads, 1)));
  const int64_t size = sizes.batch * sizes.keys * sizes.channels();
  Scratch scratch;
  auto* partials = scratch.take<float>(parts * 2 * size);
  std::fill_n(partials, parts * 2 * size, 0);
  parallel_for(sizes.batch * sizes.heads * parts, [&](int64_t task) {
    HeadTask<T> head(sizes, args, parts, task);
    head.backward(partials + head.part() * 2 * size, partials + (head.part() * 2 + 1) * size);
  });
  if (parts > 1) sum_parts(partials, parts, 2 * size, 2 * size, partials);
  convert(partials, args.out<T>(1), size);
  convert(partials + size, args.out<T>(2), size);
}

}  // namespace

CpuKernel kernel(const Attention& attention, const Specs& inputs) {
  return std::bind_front(inputs[0].dtype == DType::float32 ? attend<float> : attend<BFloat16>, attention.sizes(inputs));
}

CpuKernel kernel(const AttentionGrad& attention, const Specs& inputs) {
  return std::bind_front(inputs[0].dtype == DType::float32 ? attend_backward<float> : attend_backward<BFloat16>,
                         attention.sizes(inputs));
}

}  // namespace fovea::cpu
