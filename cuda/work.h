#pragma once

#include "fovea/compiler/backend.h"
#include "fovea/cuda/passes.h"

namespace fovea::cuda {

constexpr int kBlockThreads = 256;

// One run of a kernel, which is given the step's operands.
struct Launch {
  Kernel kernel;
  int64_t blocks = 1;
  int threads = kBlockThreads;
  size_t shared_bytes = 0;
};

// The addresses of a step's inputs, its outputs, its scratch memory and its table.
using Operands = std::span<void* const>;

// `function` is the launch's kernel, loaded.
void enqueue(const Gpu& gpu, const Launch& launch, CUfunction function, Operands operands, CUstream stream);

// How a step is done: by a library, by a kernel, or by one after the other.
struct Work {
  std::function<void(Operands, CUstream)> call;
  std::optional<Launch> launch;
  size_t scratch_bytes = 0;
  // Data for the kernel, such as constants or counters. It is uploaded once, to memory that only this step uses.
  std::string table;
  // Own kernels for the same step. They compile together with the program's others, and then the tuner picks one.
  std::vector<Work> rivals;
};

template <typename T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// The name of the type in kernels.
const char* type_name(DType dtype);

// The most elements of `dtype`, in 16 bytes or fewer, that rows of `length` can be moved in.
int vector_width(int64_t length, DType dtype);

// The fewest blocks that get through `tiles` in as few rounds as `most` blocks would. It is at least 1.
constexpr int64_t even_splits(int64_t tiles, int64_t most) {
  return ceil_div(tiles, ceil_div(tiles, most > 0 ? most : 1));
}

// As kernels/matrix.cuh lays out a matrix of bfloat16.
constexpr size_t shared_matrix_bytes(int64_t rows, int64_t columns) { return rows * (columns + 8) * 2; }

// How threads share out `kept` sums of `reduced` terms each; see kernels/reduce.cuh.
struct ReductionLayout {
  struct Options {
    bool kept_fastest;  // whether neighbouring sums, rather than neighbouring terms, are neighbours in memory
    int blocks_per_multiprocessor = 4;
    int least_terms = 8;  // for a thread, before a sum is split among blocks
  };
  // Chooses the threads for each sum, unless they are given.
  ReductionLayout(const Hardware& hardware, int64_t sums, int64_t terms, Options options, int threads_per_sum = 0);

  int kept_threads() const { return kBlockThreads / reduced_threads; }
  int64_t tiles() const { return ceil_div(kept, kept_threads()); }
  int64_t blocks() const { return tiles() * splits; }
  // With sums of `sum_bytes` each.
  size_t scratch_bytes(size_t sum_bytes) const { return splits > 1 ? blocks() * kept_threads() * sum_bytes : 0; }
  size_t counters() const { return splits > 1 ? tiles() : 0; }

  int64_t kept, reduced;
  bool kept_fastest;
  int reduced_threads;
  int64_t splits;
};

// Makes a kernel from a function template in kernels/, whose parameter `P` holds all sizes and types as constants.
// Then index arithmetic needs no division, and loops unroll.
class Specialization {
 public:
  // If the step's primitive is a WithLoops, its specs are those of the kernel in that.
  Specialization(const Step& step, std::string family, std::string function);

  Specialization& set(std::string_view name, int64_t value);
  Specialization& type(std::string_view name, DType dtype);
  // Any other member of `P`.
  Specialization& declare(std::string_view text);

  // Has the compiler use few enough registers for this many blocks to share a multiprocessor.
  Specialization& leave_room_for(int blocks);

  Work on_blocks(int64_t blocks, int threads = kBlockThreads, size_t shared_bytes = 0) const;
  // The function is called once for each index below `threads`, which is its second argument.
  Work on_threads(int64_t threads);
  // The table starts with the reduction's counters, `P::kCounters` of them.
  Work reducing(const ReductionLayout& layout, size_t sum_bytes);
  // Each split writes its part of the sums, for a later step to add up, so the kernel's other outputs are ready sooner.
  Work reducing_in_parts(const ReductionLayout& layout);

 private:
  void attach(const WithLoops& joined);
  Specialization& lay_out(const ReductionLayout& layout);

  std::string family_, function_, members_;
  size_t operand_count_;
  std::string bounds_;
  std::string own_operands_;  // with loops attached, the list that the function gets in place of the step's
  bool takes_index_ = false;
};

// A kernel that sums vectors, before its threads are laid out.
struct VectorSums {
  Specialization kernel;
  int64_t sums;
  size_t sum_bytes;
};
// For vectors of channels: the usual layout, with others as rivals. `specialize` is given the widest vector allowed.
Work sum_over_pixels(const Hardware& hardware, int64_t pixels, const std::function<VectorSums(int)>& specialize);

// Source text for a number, which loses no bits.
std::string literal(double value);

}  // namespace fovea::cuda
