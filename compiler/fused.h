#pragma once

#include "fovea/ops/pointwise.h"
#include "fovea/ops/reduce.h"

namespace fovea {

// A step that runs loops which the compiler has made.
struct LoopStep : Primitive {
  // What it computes, for people.
  virtual std::string summary() const = 0;
  // Whether `output` may overwrite `input`: each element is loaded only where it is stored.
  virtual bool runs_in_place(int input, const TensorSpec& input_spec, int output) const = 0;
};

// One loop over `space` that does the work of many pointwise ops, views and reductions. Backends see none of those
// but in this form. An output may share memory with an input that is loaded densely, so an element's loads must
// come before its stores.
struct Fused final : LoopStep {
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
  bool runs_in_place(int input, const TensorSpec& input_spec, int output) const override;
  std::string summary() const override;

  Shape space;  // at least one axis, with neighbours merged wherever every load allows; may be empty of elements
  std::vector<bool> reduced;            // for each axis; all of a loop's reductions are over the same axes
  DType compute_type = DType::float32;  // float64 if any operand is float64 or int32
  std::vector<Instruction> instructions;
  std::vector<Output> outputs;
};

// The bytes of the input, in another place.
struct Copy final : Primitive {
  std::string name() const override { return "copy"; }
  Specs infer(const Specs& inputs) const override { return inputs; }
};

}  // namespace fovea
