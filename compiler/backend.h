#pragma once

#include <memory>
#include <span>

#include "fovea/compiler/graph.h"
#include "fovea/compiler/program.h"

namespace fovea {

// A program made ready for one device.
class Executable {
 public:
  virtual ~Executable() = default;

  // `buffers` holds the address of each of the program's buffers. A compiled function passes the same ones every
  // time; plain evaluation passes new ones. The work may still be under way when this returns.
  virtual void run(std::span<void* const> buffers) = 0;
  // Runs the steps one at a time, and gives the seconds that each took.
  virtual std::vector<double> time_steps(std::span<void* const> buffers) = 0;
  // Memory held besides the buffers.
  virtual size_t workspace_bytes() const = 0;
};

// A socket is an operand of a kernel at which the kernel can run a fused loop on each element as it loads or stores it,
// so that the loop needs no step of its own.
struct LoopSockets {
  int input = -1;   // the input that a loop may compute, if any
  int outputs = 0;  // how many outputs, counted from the first, a loop may read
};

// A primitive that a backend makes while lowering, on operands in the form that its kernel wants. It has no gradient
// and no definition. Each backend derives from it to add the kernel.
struct LoweredPrimitive : NamedPrimitive {
  LoweredPrimitive(std::string op, std::optional<std::string> details, Specs results, int64_t products = 0)
      : NamedPrimitive(std::move(op), std::move(details)), outputs(std::move(results)), cost(products) {}
  Specs infer(const Specs& /*inputs*/) const final { return outputs; }
  int64_t multiply_adds(const Specs& /*inputs*/) const final { return cost; }

  Specs outputs;
  int64_t cost;
};

// What the compiler needs of a device.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::shared_ptr<Buffer> allocate(size_t bytes) = 0;

  // Lets the backend replace a node with ops that it prefers, such as its own primitives on packed weights. An empty
  // result keeps the node. The new ops are offered here in turn, and are then optimised like any others.
  virtual Tensors lower(const Primitive& primitive, const Tensors& inputs) const = 0;
  // Offers the lowered graph, so that one kernel can take on several nodes. The result must need no more lowering.
  virtual Graph join_kernels(const Graph& graph) const { return graph; }
  // Offers the fused graph, so that its loops can share steps with one another or with kernels.
  virtual Graph join_loops(const Graph& graph) const { return graph; }
  // Tells fusion which loops `join_loops` could attach to a kernel.
  virtual LoopSockets loop_sockets(const Primitive& /*primitive*/) const { return {}; }
  // Whether there is a kernel for a node that `lower` left; if not, its definition takes its place. Not asked about
  // reshapes, or about what becomes Fused. Every backend runs Fused and Copy.
  virtual bool has_kernel(const Primitive& primitive, const Specs& inputs) const = 0;

  virtual std::unique_ptr<Executable> load(const Program& program) = 0;
  virtual void synchronize() = 0;

  virtual std::string description() const = 0;  // the hardware, for people
  virtual bool has_fast_bfloat16() const = 0;
  // For a backend that runs independent steps side by side, which it cannot do with two that use the same memory. Freed
  // memory is reused only after later steps have read and written this many bytes.
  virtual size_t reuse_delay_bytes() const { return 0; }
  // Loads all that programs may need, and fails, saying why, if they could not run.
  virtual void check_usable() {}

  // Which kernels were picked by timing them, as text. A run that is to go on with the same bits saves it, and restores
  // it before it compiles anything. Choices made for other hardware or libraries are ignored.
  virtual std::string kernel_choices() const { return {}; }
  virtual void restore_kernel_choices(const std::string& /*choices*/) {}
};

// Defined in runtime/. Fails, saying why, if the device is not there.
Backend& backend_for(Device device);

// An allocation that failed.
class OutOfMemory : public Error {
 public:
  OutOfMemory(Device device, size_t needed, size_t available);

  size_t needed_bytes, available_bytes;
};

}  // namespace fovea
