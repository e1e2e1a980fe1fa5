#pragma once

// The passes that only a GPU wants, and the steps that they make. compiler/passes.cpp says where they run.

#include "fovea/compiler/fused.h"
#include "fovea/compiler/graph.h"
#include "fovea/cuda/gpu.h"

namespace fovea::cuda {

// Loops that differ only in the size of their first axis, and do not depend on one another. The operands are the
// first loop's, then the second's, and so on.
struct FusedBatch final : LoopStep {
  // Where that axis is the only one, all its sizes have the same greatest common divisor with this.
  static constexpr int64_t kCommonFactor = 8;
  static constexpr int64_t kMostElements = 1 << 28;  // of one loop

  std::string name() const override { return "fused_batch"; }
  Specs infer(const Specs& inputs) const override;

  std::string summary() const override;
  bool runs_in_place(int input, const TensorSpec& input_spec, int output) const override;

  std::vector<Fused> loops;
  int inputs_each = 0;
};

// A kernel that also runs loops without reductions on the elements that it has at hand: one that computes an input of
// its, and others on its outputs, among which may be concats. Only for loops, and primitives that have LoopSockets.
struct WithLoops final : LoopStep {
  struct Part {
    PrimitivePtr primitive;
    Specs inputs, outputs;
    // For each of those, its position among the whole's inputs and outputs, or -1 for what only passes in registers.
    std::vector<int> slots;
    int fed_output = -1;     // of a loop that runs before the kernel, the output that the kernel reads
    int input_at_hand = -1;  // of one that runs after it, an input whose elements the threads go by
  };

  std::string name() const override { return kernel.primitive->name(); }
  Specs infer(const Specs& /*inputs*/) const override { return outputs; }
  int64_t multiply_adds(const Specs& /*inputs*/) const override {
    return kernel.primitive->multiply_adds(kernel.inputs);
  }

  std::string summary() const override;
  bool runs_in_place(int /*input*/, const TensorSpec& /*input_spec*/, int /*output*/) const override { return false; }

  Part kernel;
  std::vector<Part> loops;  // in the order in which they run
  Specs outputs;
  int operand_count = 0;
};

// Has a depthwise convolution's kernel also compute the GELU after it, and one kernel compute all its gradients.
// It also applies `join_mlp`, which makes one step of PVT's MLP if `last` is the end of one.
Graph join_depthwise(const Hardware& hardware, const Graph& graph);
Tensors join_mlp(const Hardware& hardware, const Rewriter& rewriter, const Node& last, const Tensors& inputs);

// Joins small loops that have the same code into FusedBatch steps, and small random draws of one shape into one step.
Graph batch_loops(const Graph& graph);

// Joins small weight gradients of one shape into one step.
Graph batch_weight_grads(const Graph& graph);

// Moves loops into the kernels just before or after them, as WithLoops steps.
Graph attach_loops(const Graph& graph);

}  // namespace fovea::cuda
