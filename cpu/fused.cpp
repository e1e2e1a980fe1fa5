// Runs a fused loop with no compiler at hand: each instruction is applied to a whole tile, a few kilobytes that stay in
// the first-level cache, so dispatch costs little and memory is crossed once. A tile is part of one row of the two
// innermost axes, or several whole rows.

#include <cmath>
#include <limits>

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/tile_functions.h"
#include "fovea/cpu/tile_memory.h"

namespace fovea::cpu {
namespace {

using Kind = Fused::Instruction::Kind;
using Index = std::array<int64_t, Shape::kMaxRank>;

constexpr int64_t kTileBytes = 4096;
// A tile's slack lets a row end in a whole vector, and keeps registers out of each other's cache sets.
constexpr int64_t kRegisterBytes = kTileBytes + 64;

// A tile function that does the work of `inner`, and of `outer` with that as its operand at `side`.
struct Combination {
  std::string_view name, outer, inner;
  int side;
};
constexpr Combination kCombinations[] = {
    {"multiply_add", "add", "multiply", 0},
    {"multiply_add", "add", "multiply", 1},
    {"subtract_product", "subtract", "multiply", 1},
    {"scale_difference", "multiply", "subtract", 0},
    {"keep_if_less", "where", "less", 0}};  // This one only where the other value is zero, as in ReLU's gradient.

// Counts through the tiles along some of the axes.
struct Odometer {
  std::vector<int> axes;  // innermost first
  int64_t count = 1;
};

template <typename T>
class TiledLoop {
 public:
  TiledLoop(const Fused& loop, const Specs& inputs) {
    lay_out_tiles(loop);
    translate(loop, inputs);
  }

  void operator()(const KernelArgs& args) const {
    // With few results, the reduced tiles are shared out too, and the partial results combined in a fixed order.
    const int64_t wanted = task_count(kept_.count * reduced_.count, tile_[row_axis_] * tile_[row_axis_ + 1] * weight_);
    const int64_t kept_parts = std::clamp<int64_t>(wanted, 1, kept_.count);
    const int64_t splits = std::max<int64_t>(1, wanted / kept_parts);
    Scratch scratch;
    T* partials = splits > 1 ? scratch.take<T>(splits * outputs_.size() * results_) : nullptr;
    parallel_for(kept_parts * splits, [&](int64_t task) {
      const int64_t split = task / kept_parts;
      Worker(*this, args, partials ? partials + split * outputs_.size() * results_ : nullptr)
          .run(part_of(kept_.count, kept_parts, task % kept_parts), part_of(reduced_.count, splits, split));
    });
    for (size_t i = 0; partials && i < outputs_.size(); ++i) {
      if (!outputs_[i].reducer) continue;
      T* totals = partials + i * results_;
      for (int64_t split = 1; split < splits; ++split) {
        outputs_[i].reducer->accumulate(totals, totals + split * outputs_.size() * results_, results_);
      }
      outputs_[i].scatter(args.outputs[i], totals, results_);
    }
  }

 private:
  // Where a tile of an input or an output lies.
  struct Access {
    int array = 0;
    int64_t offset = 0, element_bytes = 0;
    Index strides{};
  };

  struct Operation {
    Kind kind;
    int slot = 0;
    int last_use = 0;
    T constant = 0;

    Access source;
    void (*gather)(T*, const void*, int64_t, int64_t, int64_t, int64_t) = nullptr;
    int64_t period = 0;      // if not 0, a power of two: the tile repeats after so many values
    bool is_kept = false;    // the same for many tiles, so it has a register of its own
    bool is_direct = false;  // can be read where it lies

    TileFunction function = nullptr;
    std::array<int, 3> operands{};
    bool is_combined = false;
    int direct_output = -1;
    int prefetches = -1;  // one of `streams_`
  };

  struct Output {
    int value = 0;
    Access target;
    void (*scatter)(void*, const T*, int64_t) = nullptr;
    std::optional<Reducer<T>> reducer;
    int slot = 0;  // for a reduction's running totals
  };

  struct Stream {
    bool is_output;
    int index;
  };

  template <typename List>
  Index padded(const List& list, int64_t filler) const {
    Index index;
    index.fill(filler);
    std::copy_backward(list.begin(), list.end(), index.begin() + row_axis_ + 2);
    return index;
  }

  void lay_out_tiles(const Fused& loop) {
    row_axis_ = std::max(loop.space.rank() - 2, 0);
    sizes_ = padded(loop.space, 1);
    is_reduced_ = padded(loop.reduced, 0);
    tile_.fill(1);
    constexpr int64_t kValues = kTileBytes / sizeof(T);
    const int64_t columns = std::max<int64_t>(sizes_[row_axis_ + 1], 1);
    tile_[row_axis_ + 1] = std::min(columns, round_up(ceil_div(columns, ceil_div(columns, kValues)), kLanesOf<T>));
    int64_t rows = std::max<int64_t>(kValues / columns, 1);
    if (rows > kLanesOf<T>) rows -= rows % kLanesOf<T>;  // whole vectors
    tile_[row_axis_] = std::clamp<int64_t>(sizes_[row_axis_], 1, rows);

    int64_t elements = 1;
    for (int axis = row_axis_ + 1; axis >= 0; --axis) {
      Odometer& odometer = is_reduced_[axis] ? reduced_ : kept_;
      odometer.axes.push_back(axis);
      odometer.count *= ceil_div(sizes_[axis], tile_[axis]);
      dense_strides_[axis] = std::exchange(elements, elements * sizes_[axis]);
      if (!is_reduced_[axis]) result_strides_[axis] = std::exchange(results_, results_ * sizes_[axis]);
    }
    // Loads and stores run ahead along the axis that the tiles move along fastest.
    const Odometer& inner = reduced_.count > 1 ? reduced_ : kept_;
    const auto moves = [&](int axis) { return sizes_[axis] > tile_[axis]; };
    const auto fastest = std::find_if(inner.axes.begin(), inner.axes.end(), moves);
    fastest_axis_ = fastest == inner.axes.end() ? 0 : *fastest;
  }

  Operation translate_load(const Fused::Instruction& load, DType dtype) const {
    Operation operation{Kind::load};
    operation.source = {load.input, load.offset, static_cast<int64_t>(size_of(dtype)), padded(load.strides, 0)};
    operation.gather = visit_dtype(dtype, []<typename Stored>(Stored) { return &gather<T, Stored>; });
    const int64_t row_stride = operation.source.strides[row_axis_],
                  column_stride = operation.source.strides[row_axis_ + 1];
    const bool one_row = tile_[row_axis_] == 1;
    const int64_t columns = sizes_[row_axis_ + 1];
    if (column_stride == 0 && (one_row || row_stride == 0)) {
      operation.period = 1;
    } else if (!one_row && row_stride == 0 && std::has_single_bit<uint64_t>(columns)) {
      operation.period = columns;
    }
    operation.is_direct =
        dtype == dtype_of<T>() && column_stride == 1 && (one_row || row_stride == sizes_[row_axis_ + 1]);
    operation.is_kept = operation.source.strides[fastest_axis_] == 0 || operation.period > 0;
    return operation;
  }

  // Makes one operation of a function and the one that gives its operand, if nothing else reads that.
  void absorb_operand(const Fused& loop, int index, Operation& outer) {
    const auto applies = [&](int value, std::string_view name) {
      return loop.instructions[value].function && loop.instructions[value].function->name == name;
    };
    const Operation& last = operations_[outer.operands[2]];
    const bool last_is_zero = last.kind == Kind::constant && last.constant == 0 && !std::signbit(last.constant);
    if (applies(index, "where") && !last_is_zero) return;
    for (const Combination& both : kCombinations) {
      const int operand = outer.operands[both.side];
      if (!applies(index, both.outer) || !applies(operand, both.inner)) continue;
      int64_t readers = std::ranges::count(loop.outputs, operand, &Fused::Output::value);
      for (const Fused::Instruction& other : loop.instructions) readers += std::ranges::count(other.operands, operand);
      Operation& inner = operations_[operand];
      if (readers > 1 || inner.is_combined) continue;
      outer.function = tile_function(both.name, loop.compute_type, loop.compute_type);
      outer.operands = {inner.operands[0], inner.operands[1], outer.operands[1 - both.side]};
      outer.is_combined = true;
      inner.function = nullptr;
      return;
    }
  }

  void translate(const Fused& loop, const Specs& inputs) {
    for (const Fused::Instruction& instruction : loop.instructions) {
      const int index = static_cast<int>(operations_.size());
      Operation operation{instruction.kind};
      if (instruction.kind == Kind::load) {
        operation = translate_load(instruction, inputs[instruction.input].dtype);
        if (!operation.is_kept && operation.source.strides[row_axis_ + 1] == 1) streams_.push_back({false, index});
      } else if (instruction.kind == Kind::constant) {
        operation.constant = static_cast<T>(instruction.constant);
        operation.period = 1;
        operation.is_kept = true;
      } else {
        operation.function = tile_function(instruction.function->name, instruction.dtype, loop.compute_type);
        for (size_t i = 0; i < 3; ++i)
          operation.operands[i] = instruction.operands[std::min(i, instruction.operands.size() - 1)];
        absorb_operand(loop, index, operation);
        for (const int operand : operation.operands) operations_[operand].last_use = index;
        weight_ += instruction.function->cost >= 10;
      }
      operations_.push_back(operation);
    }

    for (const Fused::Output& stored : loop.outputs) {
      const int index = static_cast<int>(outputs_.size());
      Output& output = outputs_.emplace_back(Output{stored.value});
      output.target = {index, 0, static_cast<int64_t>(size_of(stored.spec.dtype)),
                       stored.reduction ? result_strides_ : dense_strides_};
      output.scatter = visit_dtype(stored.spec.dtype, []<typename Stored>(Stored) { return &scatter<T, Stored>; });
      Operation& producer = operations_[stored.value];
      producer.last_use = std::numeric_limits<int>::max();
      producer.period = 0;
      if (stored.reduction) {
        output.reducer = {*stored.reduction};
        output.slot = slots_++;
        continue;
      }
      streams_.push_back({true, index});
      if (loop.outputs.size() > 1) producer.is_direct = false;  // another output may overwrite its source
      if (producer.kind == Kind::apply && stored.spec.dtype == dtype_of<T>()) producer.direct_output = index;
    }
    assign_registers();
  }

  void assign_registers() {
    std::vector<int> free_slots;
    size_t next_stream = 0;
    for (size_t index = 0; index < operations_.size(); ++index) {
      Operation& operation = operations_[index];
      if (operation.kind == Kind::apply) {
        if (!operation.function) continue;
        if (next_stream < streams_.size()) operation.prefetches = static_cast<int>(next_stream++);
        for (const int operand : operation.operands) {
          const Operation& earlier = operations_[operand];
          const bool is_free = std::find(free_slots.begin(), free_slots.end(), earlier.slot) != free_slots.end();
          if (earlier.last_use == index && !earlier.is_kept && !is_free) free_slots.push_back(earlier.slot);
        }
      }
      if (operation.is_kept || free_slots.empty()) {
        operation.slot = slots_++;
      } else {
        operation.slot = free_slots.back();
        free_slots.pop_back();
      }
    }
  }

  // One task's registers and place in the loop.
  class Worker {
   public:
    Worker(const TiledLoop& loop, const KernelArgs& args, T* partials)
        : loop_(loop),
          args_(args),
          partials_(partials),
          registers_(scratch_.take<char>((loop.slots_ + 1) * kRegisterBytes)),
          states_(scratch_.take<State>(loop.operations_.size())) {
      for (size_t index = 0; index < loop.operations_.size(); ++index) {
        const Operation& operation = loop.operations_[index];
        T* values = slot(operation.slot);
        states_[index] = {
            {reinterpret_cast<char*>(values),
             operation.period > 0 ? std::max<int64_t>(operation.period * sizeof(T), kVectorBytes) - 1 : -1}};
        states_[index].writes_directly = operation.direct_output >= 0 && !is_needed_later(index);
        if (operation.kind == Kind::constant) {
          std::fill_n(values, operation.period > 0 ? kLanesOf<T> : kTileBytes / sizeof(T), operation.constant);
        }
      }
    }

    void run(Range kept, Range reduced) {
      seek(loop_.kept_, kept.begin);
      for (int64_t outer = kept.begin; outer < kept.end; ++outer, advance(loop_.kept_)) {
        const bool needs_totals = loop_.reduced_.count != 1;
        for (const Output& output : loop_.outputs_) {
          if (output.reducer && needs_totals) {
            std::fill_n(slot(output.slot), kTileBytes / sizeof(T), output.reducer->identity());
          }
        }
        if (reduced.size() > 0) seek(loop_.reduced_, reduced.begin);
        for (int64_t inner = reduced.begin; inner < reduced.end; ++inner, advance(loop_.reduced_)) {
          compute_tile(needs_totals);
        }
        for (const Output& output : loop_.outputs_) {
          if (output.reducer && needs_totals) finish_reduction(output, slot(output.slot));
        }
      }
    }

   private:
    struct State {
      TileOperand values;
      const char* gathered_from = nullptr;
      int64_t gathered_count = 0;
      bool writes_directly = false;
    };

    T* slot(int index) const { return reinterpret_cast<T*>(registers_ + index * kRegisterBytes); }
    const T* values_of(int index) const { return reinterpret_cast<const T*>(states_[index].values.data); }
    int64_t extent(int axis) const { return std::min(loop_.tile_[axis], loop_.sizes_[axis] - at_[axis]); }

    // Whether the operation's output overwrites an input that is read after it.
    bool is_needed_later(int index) const {
      const void* target = args_.outputs[loop_.operations_[index].direct_output];
      return std::any_of(loop_.operations_.begin(), loop_.operations_.end(), [&](const Operation& load) {
        return load.kind == Kind::load && load.last_use > index && args_.inputs[load.source.array] == target;
      });
    }

    void seek(const Odometer& odometer, int64_t tile) {
      for (const int axis : odometer.axes) {
        const int64_t tiles = ceil_div(loop_.sizes_[axis], loop_.tile_[axis]);
        at_[axis] = tile % tiles * loop_.tile_[axis];
        tile /= tiles;
      }
    }

    void advance(const Odometer& odometer) {
      for (const int axis : odometer.axes) {
        if ((at_[axis] += loop_.tile_[axis]) < loop_.sizes_[axis]) return;
        at_[axis] = 0;
      }
    }

    int64_t element_of(const Access& access) const {
      int64_t element = access.offset;
      for (int axis = 0; axis < loop_.row_axis_ + 2; ++axis) element += at_[axis] * access.strides[axis];
      return element;
    }
    char* address(const Access& access, std::span<void* const> arrays) const {
      return static_cast<char*>(arrays[access.array]) + element_of(access) * access.element_bytes;
    }

    NextTile upcoming(int stream) const {
      if (stream < 0) return {registers_, 0};
      const auto [is_output, index] = loop_.streams_[stream];
      const Access& access = is_output ? loop_.outputs_[index].target : loop_.operations_[index].source;
      const int64_t ahead = 2 * loop_.tile_[loop_.fastest_axis_] * access.strides[loop_.fastest_axis_];
      return {address(access, is_output ? args_.outputs : args_.inputs) + ahead * access.element_bytes,
              access.element_bytes * kLanesOf<T>};
    }

    void load_tile(const Operation& load, State& state, int64_t rows, int64_t columns) const {
      const char* from = address(load.source, args_.inputs);
      const int64_t count = rows * columns;
      if (load.is_direct && count % kLanesOf<T> == 0) {
        state.values.data = from;
        return;
      }
      state.values.data = reinterpret_cast<char*>(slot(load.slot));
      if (load.is_kept && state.gathered_from == from && state.gathered_count >= count) return;
      const int64_t* strides = load.source.strides.data() + loop_.row_axis_;
      if (load.period > 0) {
        columns = load.period;
        rows = load.period == 1 ? 1 : ceil_div(kLanesOf<T>, columns);
      }
      load.gather(slot(load.slot), from, rows, columns, strides[0], strides[1]);
      state.gathered_from = from;
      state.gathered_count = count;
    }

    void compute_tile(bool needs_totals) {
      const int64_t rows = extent(loop_.row_axis_), columns = extent(loop_.row_axis_ + 1), count = rows * columns;
      State* state = states_;
      for (const Operation& operation : loop_.operations_) {
        if (operation.kind == Kind::load) load_tile(operation, *state, rows, columns);
        if (operation.function) {
          char* result = state->writes_directly && count % kLanesOf<T> == 0
                             ? address(loop_.outputs_[operation.direct_output].target, args_.outputs)
                             : reinterpret_cast<char*>(slot(operation.slot));
          const auto [a, b, c] = operation.operands;
          const TileOperand operands[]{states_[a].values, states_[b].values, states_[c].values};
          operation.function(result, operands, ceil_div(count, kLanesOf<T>), upcoming(operation.prefetches));
          state->values.data = result;
        }
        ++state;
      }
      // Reductions go first, since a store may overwrite what they read.
      for (const Output& output : loop_.outputs_) {
        if (!output.reducer) continue;
        const T* values = values_of(output.value);
        needs_totals ? output.reducer->accumulate(slot(output.slot), values, count) : finish_reduction(output, values);
      }
      for (const Output& output : loop_.outputs_) {
        if (output.reducer) continue;
        char* to = address(output.target, args_.outputs);
        const State& stored = states_[output.value];
        if (!stored.writes_directly || stored.values.data != to) output.scatter(to, values_of(output.value), count);
      }
    }

    // Folds a tile of values along the reduced ones of its two axes, and stores the results.
    void finish_reduction(const Output& output, const T* values) const {
      const int axis = loop_.row_axis_;
      const bool over_rows = loop_.is_reduced_[axis], over_columns = loop_.is_reduced_[axis + 1];
      int64_t rows = over_rows ? loop_.tile_[axis] : extent(axis);
      int64_t columns = over_columns ? loop_.tile_[axis + 1] : extent(axis + 1);
      T* folded = slot(loop_.slots_);
      if (over_columns) {
        if (over_rows) columns *= std::exchange(rows, 1);
        output.reducer->fold_rows(folded, std::exchange(values, folded), rows, std::exchange(columns, 1));
      } else if (over_rows) {
        std::copy_n(values, columns, folded);
        while (rows > 1) output.reducer->accumulate(folded, values + --rows * columns, columns);
        values = folded;
      }
      if (partials_) {
        std::copy_n(values, rows * columns,
                    partials_ + output.target.array * loop_.results_ + element_of(output.target));
      } else {
        output.scatter(address(output.target, args_.outputs), values, rows * columns);
      }
    }

    const TiledLoop& loop_;
    const KernelArgs& args_;
    T* partials_;
    Scratch scratch_;
    char* registers_;
    State* states_;
    Index at_{};
  };

  int row_axis_ = 0, fastest_axis_ = 0;
  Index sizes_, is_reduced_, tile_, dense_strides_{}, result_strides_{};
  Odometer kept_, reduced_;
  int64_t results_ = 1;  // of each reduction
  int64_t weight_ = 1;   // of an element's work
  std::vector<Operation> operations_;
  std::vector<Output> outputs_;
  std::vector<Stream> streams_;
  int slots_ = 0;
};

}  // namespace

CpuKernel kernel(const Fused& loop, const Specs& inputs) {
  if (loop.compute_type == DType::float64) return TiledLoop<double>(loop, inputs);
  return TiledLoop<float>(loop, inputs);
}

}  // namespace fovea::cpu
