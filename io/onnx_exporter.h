#pragma once

// What onnx.cpp, which walks the graph, shares with onnx_rules.cpp, which says what each primitive becomes.
// A value of rank 4 is kept channels-first, as ONNX's image ops want it. Its "plain" form has Fovea's order of axes.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "fovea/io/onnx_graph.h"
#include "fovea/tensor/node.h"

namespace fovea {

class OnnxExporter {
 public:
  using Names = std::vector<std::string>;

  // The batch size of the trace: a large prime, so that the sizes that grow with the batch are known as its multiples.
  static constexpr int64_t kBatch = 1'000'003;
  static bool grows(int64_t size) { return size != 0 && size % kBatch == 0; }
  static bool grows(const Shape& shape) {
    return std::ranges::any_of(shape, [](int64_t size) { return grows(size); });
  }
  static int64_t onnx_axis(int64_t axis, int rank) { return rank == 4 ? Axes{0, 2, 3, 1}[axis] : axis; }
  [[noreturn]] static void refuse(const Node& node, const char* reason);

  void add_input(const std::string& name, const Tensor& input);
  void add_output(const std::string& name, const Tensor& output);

  // The name of a tensor's value. It adds the nodes that vary with the inputs; all others become constants.
  std::string convert(const Tensor& x);
  Names convert_all(const Tensors& tensors);
  // As `convert`, but ready to broadcast against a value of `rank`.
  std::string aligned(const Tensor& x, int rank);
  std::string plain(const Tensor& x);
  std::string from_plain(const std::string& name, int rank);
  // Whether `plain` would need no Transpose.
  bool has_plain(const Tensor& x) { return plain_forms_.contains(convert(x)); }
  // A list of int64, computed from the batch size where it depends on it.
  std::string sizes(const Shape& shape);

  OnnxGraph graph;

 private:
  bool varies(const Node& node) const;
  Names convert_node(const Node& node);

  std::string batch_size_;
  std::unordered_set<std::shared_ptr<Node>> seen_;
  std::unordered_map<Value, std::string> varying_, constants_;
  std::unordered_map<std::string, std::string> plain_forms_;
};

// The name of the node's output, or nothing if ONNX has no counterpart of its primitive.
std::string apply_onnx_rule(OnnxExporter& exporter, const Node& node);

}  // namespace fovea
