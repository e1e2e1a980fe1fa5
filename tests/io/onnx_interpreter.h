#pragma once

#include <onnx/onnx_pb.h>

#include <functional>

#include "fovea/tensor/tensor.h"

// Runs an ONNX graph on Fovea's own ops, so that tests can check an export's values with no runtime installed.
// bench/onnx_nodes.py holds this reading of ONNX, and with it those ops, against ONNX's own node tests.

namespace fovea::testing {

// For an operator, or a form of one, that Fovea has no counterpart of.
struct NoCounterpart : Error {
  using Error::Error;
};

// int64 and bool become int32.
Tensor from_onnx(const onnx::TensorProto& proto);

// Inputs and outputs have their axes in ONNX's order. `observe` sees each node's result.
Tensors run_onnx(const onnx::GraphProto& graph, const Tensors& inputs,
                 const std::function<void(const Tensor&)>& observe = nullptr);

}  // namespace fovea::testing
