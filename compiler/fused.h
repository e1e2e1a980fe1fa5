#pragma once

#include "fovea/ops/pointwise.h"
#include "fovea/ops/reduce.h"

namespace fovea {

// One loop over `space` that does the work of many pointwise ops, views and reductions. Backends see none of those
// but in this form. An output may share memory with an input that is loaded densely, so an element's loads must
// come before its stores.
struct Fused final : Primitive {
  // Instruction i defines value i.
  struct Instruction {
    enum class Kind { load, constant, apply };
    Kind kind;

    int input = 0;  // load: element offset + the sum of index * strides of this input
    int64_t offset = 0;
    Strides strides;

    double constant = 0;

    const ScalarFunction* function = nullptr;  // apply; only "cast" rounds to `dtype`
    std::vector<int> operands;
    DType dtype = DType::float32;

    bool operator==(const Instruction&) const = default;
  };

  // Dense over `space` or, with a reduction, over the axes that are not reduced.
  struct Output {
    int value;
    std::optional<Reduction> reduction;
    TensorSpec spec;
  };

  std::string name() const override { return "fused"; }
  std::optional<std::string> attributes() const override;
  Specs infer(const Specs& inputs) const override;

  bool reduces() const;
  // Whether element i of the loop is the only one to load element i of the input.
  bool loads_densely(int input, const TensorSpec& input_spec) const;
  // Whether `output` may overwrite `input`: each element is loaded only where it is stored.
  bool runs_in_place(int input, const TensorSpec& input_spec, int output) const;
  // The functions and reductions, for people.
  std::string summary() const;

  Shape space;  // at least one axis, with neighbours merged wherever every load allows; may be empty of elements
  std::vector<bool> reduced;            // for each axis; all of a loop's reductions are over the same axes
  DType compute_type = DType::float32;  // float64 if any operand is float64 or int32
  std::vector<Instruction> instructions;
  std::vector<Output> outputs;
};

// Loops that differ only in the size of their first axis, and do not depend on one another. The operands are the
// first loop's, then the second's, and so on. Only for backends that run steps in parallel.
struct FusedBatch final : Primitive {
  // Where that axis is the only one, all its sizes have the same greatest common divisor with this.
  static constexpr int64_t kCommonFactor = 8;
  static constexpr int64_t kMostElements = 1 << 28;  // of one loop

  std::string name() const override { return "fused_batch"; }
  std::optional<std::string> attributes() const override;
  Specs infer(const Specs& inputs) const override;

  bool runs_in_place(const Specs& inputs, int input, int output) const;

  std::vector<Fused> loops;
};

// A kernel that also runs loops without reductions on the elements that it has at hand: one that computes an input of
// its, and others on its outputs. Only for primitives that have Backend::loop_sockets.
struct WithLoops final : Primitive {
  struct Part {
    PrimitivePtr primitive;
    Specs inputs, outputs;
    // For each of those, its position among the whole's inputs and outputs, or -1 for what only passes in registers.
    std::vector<int> slots;
  };

  std::string name() const override { return kernel.primitive->name(); }
  Specs infer(const Specs& /*inputs*/) const override { return outputs; }
  int64_t multiply_adds(const Specs& /*inputs*/) const override {
    return kernel.primitive->multiply_adds(kernel.inputs);
  }

  std::vector<const Part*> loops() const;

  Part kernel;
  std::optional<Part> before;
  int fed_output = 0;  // the one of `before` that the kernel reads
  std::vector<Part> after;
  Specs outputs;
  int operand_count = 0;
};

// The bytes of the input, in another place.
struct Copy final : Primitive {
  std::string name() const override { return "copy"; }
  Specs infer(const Specs& inputs) const override { return inputs; }
};

}  // namespace fovea
