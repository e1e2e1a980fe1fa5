#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// A primitive that a backend makes while lowering, on operands in the form that its kernel wants. It has no gradient
// and no definition. Each backend derives from it to add the kernel.
struct LoweredPrimitive : NamedPrimitive {
  LoweredPrimitive() : NamedPrimitive("", std::nullopt) {}
  Specs infer(const Specs& /*inputs*/) const final { return outputs; }
  int64_t multiply_adds(const Specs& /*inputs*/) const final { return cost; }

  // Takes the name, attributes and cost of `original` on `inputs`.
  void stand_for(const Primitive& original, const Specs& inputs) {
    label = original.name();
    settings = original.attributes();
    cost = original.multiply_adds(inputs);
  }

  Specs outputs;
  int64_t cost = 0;
};

}  // namespace fovea
