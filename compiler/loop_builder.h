#pragma once

#include <functional>

#include "fovea/compiler/fused.h"
#include "fovea/compiler/graph.h"

namespace fovea {

// The shape that a fusible node's loop runs over.
const Shape& loop_space(const Node& node);

// A primitive with the values that it is to be applied to.
struct Application {
  PrimitivePtr primitive;
  std::vector<Value> inputs;
};

// One loop whose outputs are the `stored` nodes, all of one space. It loads the other nodes that `in_memory` accepts,
// and computes the rest.
Application build_loop(const std::vector<Node*>& stored, DType compute_type,
                       const std::function<bool(const Node&)>& in_memory);

}  // namespace fovea
