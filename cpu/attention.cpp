// A panel of queries meets all the keys of one head at once, so its scores never leave the cache. The gradient computes
// them again. Scores have a row for each key and a column for each query. A softmax then needs no sums across lanes,
// and one product's result is the next one's packed panel.

#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/micro_kernel.h"

namespace fovea::cpu {
namespace {

// The depths of the products that sum over queries and over keys.
constexpr int64_t kBlockQueries = 64, kBlockKeys = 192;

// The queries of a head in `wanted` parts, or fewer if they are few, since each task packs the keys and values anew.
WorkAxis parts_of_head(const AttentionSizes& sizes, int64_t wanted) {
  return {sizes.queries, kPanelColumns, std::max(ceil_div(sizes.queries, wanted), kBlockQueries)};
}

// One task: some of the queries of one head of one image.
template <typename T>
class HeadTask {
  using Along = PackedProduct<float, Left::along_depth>;
  using Across = PackedProduct<float, Left::across_rows>;

 public:
  HeadTask(const AttentionSizes& sizes, const KernelArgs& args, const WorkAxis& queries, int64_t task)
      : s_(sizes),
        args_(args),
        width_(round_up(sizes.head_width, kLanes)),
        padded_keys_(round_up(sizes.keys, kLanes)),
        image_(task / sizes.heads / queries.parts),
        column_(task % sizes.heads * sizes.head_width),
        queries_(queries.part(task / sizes.heads)),
        scale_(1 / std::sqrt(static_cast<float>(sizes.head_width))),
        keys_(pack_by_key(1)) {}

  void forward() {
    const float* values = pack_by_channel(2);
    float *queries = scratch_.take<float>(kPanelColumns * width_), *weights = take_scores();
    for (int64_t first = queries_.begin; first < queries_.end; first += kPanelColumns) {
      read_queries(0, first, queries);
      multiply_by_keys(keys_, queries, weights);
      write_queries(values, weights, exponentiate(weights), first);
    }
  }

  // Writes this task's shares to the two float32 arrays, which are laid out as the keys are.
  void backward(float* key_grads, float* value_grads) {
    const float *keys = pack_by_channel(1), *values = pack_by_key(2);
    float *weights = take_scores(), *score_grads = take_scores();
    KeySums for_keys = take_key_sums(), for_values = take_key_sums();
    for (int64_t block = queries_.begin; block < queries_.end; block += kBlockQueries) {
      const int64_t depth = round_up(std::min(kBlockQueries, queries_.end - block), kPanelColumns);
      for (int64_t done = 0; done < depth; done += kPanelColumns) {
        read_queries(0, block + done, for_keys.queries + done * width_);
        read_queries(3, block + done, for_values.queries + done * width_);
        multiply_by_keys(keys_, for_keys.queries + done * width_, weights);
        multiply_by_keys(values, for_values.queries + done * width_, score_grads);
        const PerQuery shares = exponentiate(weights);
        PerQuery expected{}, ones;
        for_scores([&](int64_t, int v, int64_t at) { expected[v] += load(weights + at) * load(score_grads + at); });
        for_scores([&, scale = scale_](int64_t key, int v, int64_t at) {
          const Floats weight = load(weights + at) * shares[v];
          const Floats grad = weight * (load(score_grads + at) - expected[v] * shares[v]) * scale;
          store(score_grads + at, grad);
          store(for_keys.scores + Along::place(key, done + v * kLanes, depth), grad);
          store(for_values.scores + Along::place(key, done + v * kLanes, depth), weight);
        });
        ones.fill(splat(1.0F));
        write_queries(keys, score_grads, ones, block + done);
      }
      add_block(for_keys, depth);
      add_block(for_values, depth);
    }
    write_keys(for_keys, key_grads);
    write_keys(for_values, value_grads);
  }

 private:
  using PerQuery = std::array<Floats, kPanelVectors>;

  // A sum over the queries, for each key and channel, with the two factors of one block of queries.
  struct KeySums {
    float *scores, *queries, *totals;
  };

  int64_t key_start(int64_t key) const { return (image_ * s_.keys + key) * s_.channels() + column_; }
  int64_t query_start(int64_t query) const { return (image_ * s_.queries + query) * s_.channels() + column_; }

  float* take_zeros(int64_t count) { return std::fill_n(scratch_.take<float>(count), count, 0) - count; }
  float* take_scores() { return take_zeros(padded_keys_ * kPanelColumns); }
  KeySums take_key_sums() {
    return {take_zeros(round_up(s_.keys, kTileRows) * kBlockQueries), scratch_.take<float>(kBlockQueries * width_),
            take_zeros(s_.keys * round_up(width_, kPanelColumns))};
  }

  // Copies the keys or values into a left operand, each vector of channels to `place(key, channel)`.
  template <typename Place>
  const float* pack(int input, int64_t size, const Place& place) {
    float* packed = take_zeros(size);
    for (int64_t key = 0; key < s_.keys; ++key) {
      const T* from = args_.in<T>(input) + key_start(key);
      for_vectors(s_.head_width, [&](int64_t c, auto count) {
        __builtin_prefetch(from + 8 * s_.channels() + c);
        store(packed + place(key, c), load(from + c, count));
      });
    }
    return packed;
  }
  const float* pack_by_key(int input) {
    return pack(input, round_up(s_.keys, kTileRows) * width_,
                [&](int64_t key, int64_t c) { return Along::place(key, c, width_); });
  }
  // One operand for each block of keys.
  const float* pack_by_channel(int input) {
    const int64_t rows = round_up(width_, kStripRows);
    return pack(input, rows * padded_keys_, [&](int64_t key, int64_t c) {
      const int64_t first = key / kBlockKeys * kBlockKeys;
      return first * rows + Across::place(c, key - first, std::min(kBlockKeys, padded_keys_ - first));
    });
  }

  // A panel's worth of the queries, or of their gradients. Missing ones are zeros.
  void read_queries(int input, int64_t first, float* to) const {
    for (int64_t query = first; query < first + kPanelColumns; ++query, to += width_) {
      const T* from = args_.in<T>(input) + query_start(query);
      for_vectors(s_.head_width, [&](int64_t c, auto count) {
        __builtin_prefetch(from + kPanelColumns * s_.channels() + c, 0, 2);
        store(to + c, query < queries_.end ? load(from + c, count) : Floats{});
      });
    }
  }

  void multiply_by_keys(const float* by_key, const float* queries, float* scores) const {
    Scratch scratch;
    Word* panel = scratch.take<Word>(width_ * kPanelColumns);
    pack_columns<float>(queries, width_, width_, kPanelColumns, panel);
    Along{s_.keys, kPanelColumns, width_, by_key, panel, scores}.run();
  }

  template <typename Body>
  FOVEA_INLINE void for_scores(const Body& body) const {
    const int64_t keys = s_.keys;
    for (int64_t key = 0; key < keys; ++key) {
      FOVEA_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) body(key, v, key * kPanelColumns + v * kLanes);
    }
  }

  // Turns scores into weights, and gives the factors that make each query's weights add up to 1.
  PerQuery exponentiate(float* scores) const {
    PerQuery highest, totals{};
    highest.fill(splat(-std::numeric_limits<float>::infinity()));
    for_scores([&](int64_t, int v, int64_t at) {
      highest[v] = highest[v] > load(scores + at) ? highest[v] : load(scores + at);
    });
    for_scores([&, scale = scale_ * std::numbers::log2e_v<float>](int64_t, int v, int64_t at) {
      const Floats weight = exp2_nonpositive((load(scores + at) - highest[v]) * scale);
      store(scores + at, weight);
      totals[v] += weight;
    });
    for (Floats& total : totals) total = 1 / total;
    return totals;
  }

  // Weighs the keys or values with the scores, and writes the sums, times `factors`, as the panel's output.
  void write_queries(const float* by_channel, const float* scores, const PerQuery& factors, int64_t first) const {
    Scratch scratch;
    float *sums = scratch.take<float>(width_ * kPanelColumns), *rows = scratch.take<float>(width_ * kPanelColumns);
    for (int64_t key = 0; key < padded_keys_; key += kBlockKeys) {
      Across{s_.head_width,
             kPanelColumns,
             std::min(kBlockKeys, padded_keys_ - key),
             by_channel + key * round_up(width_, kStripRows),
             scores + key * kPanelColumns,
             sums,
             key > 0}
          .run();
    }
    pack_columns<float>(sums, kPanelColumns, kPanelColumns, s_.head_width, reinterpret_cast<Word*>(rows));
    for (int64_t row = 0; row < std::min<int64_t>(kPanelColumns, queries_.end - first); ++row) {
      T* to = args_.out<T>() + query_start(first + row);
      for_vectors(s_.head_width, [&, factor = factors[row / kLanes][row % kLanes]](int64_t c, auto count) {
        __builtin_prefetch(to + kPanelColumns * s_.channels() + c, 0, 2);
        store(to + c, load(rows + row * width_ + c) * factor, count);
      });
    }
  }

  void add_block(const KeySums& sums, int64_t depth) const {
    Scratch scratch;
    Word* panel = scratch.take<Word>(depth * kPanelColumns);
    for (int64_t c = 0; c < width_; c += kPanelColumns) {
      pack_rows<float>([&](int64_t k) { return sums.queries + k * width_ + c; }, depth, panel_columns(width_, c),
                       panel);
      Along{s_.keys, panel_columns(width_, c), depth, sums.scores, panel, sums.totals + c * s_.keys, true}.run();
    }
  }

  void write_keys(const KeySums& sums, float* to) const {
    for (int64_t key = 0; key < s_.keys; ++key) {
      for (int64_t c = 0; c < s_.head_width; c += kPanelColumns)
        convert(sums.totals + c * s_.keys + key * kPanelColumns, to + key_start(key) + c,
                panel_columns(s_.head_width, c));
    }
  }

  const AttentionSizes s_;
  const KernelArgs& args_;
  Scratch scratch_;
  int64_t width_, padded_keys_;  // in whole vectors
  int64_t image_, column_;
  Range queries_;
  float scale_;
  const float* keys_;
};

template <typename T>
void attend(const AttentionSizes& sizes, const KernelArgs& args) {
  const int64_t heads = sizes.batch * sizes.heads, threads = thread_count();
  const WorkAxis queries = parts_of_head(sizes, heads >= 4 * threads ? 1 : threads / std::gcd(heads, threads));
  parallel_for(heads * queries.parts, [&](int64_t task) { HeadTask<T>(sizes, args, queries, task).forward(); });
}

template <typename T>
void attend_backward(const AttentionSizes& sizes, const KernelArgs& args) {
  // The parts decide the order of the sums, so they depend on the shapes alone.
  const WorkAxis queries = parts_of_head(sizes, ceil_div(16, std::max<int64_t>(sizes.batch * sizes.heads, 1)));
  const int64_t parts = queries.parts, size = sizes.batch * sizes.keys * sizes.channels();
  Scratch scratch;
  auto* partials = scratch.take<float>(parts * 2 * size);
  parallel_for(sizes.batch * sizes.heads * parts, [&](int64_t task) {
    float* own = partials + task / sizes.heads % parts * 2 * size;
    HeadTask<T>(sizes, args, queries, task).backward(own, own + size);
  });
  sum_parts(partials, parts, 2 * size, size, args.out<T>(1));
  sum_parts(partials + size, parts, 2 * size, size, args.out<T>(2));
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
