// Runs ONNX node tests on Fovea's ops. onnx_nodes.py writes their folders, and judges what this prints.

#include "fovea/base/file.h"
#include "tests/io/onnx_interpreter.h"

using namespace fovea;

namespace {

template <typename Proto>
Proto read(const std::filesystem::path& path) {
  Proto proto;
  if (!proto.ParseFromString(read_file(path))) fail("{} is not an ONNX file", path.string());
  return proto;
}

// The first output's sizes and values.
std::string run(const std::filesystem::path& folder) {
  const auto model = read<onnx::ModelProto>(folder / "model.onnx");
  Tensors inputs;
  for (int i = 0; i < model.graph().input_size(); ++i) {
    inputs.push_back(testing::from_onnx(read<onnx::TensorProto>(folder / fmt::format("input_{}.pb", i))));
  }
  const Tensor output = testing::run_onnx(model.graph(), inputs).at(0);
  std::string text = to_string(output.shape()) + "\t";
  for (const double value : output.to_vector<double>()) text += fmt::format("{} ", value);
  return text;
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    try {
      fmt::print("ran\t{}\n", run(argv[i]));
    } catch (const testing::NoCounterpart& lack) {
      fmt::print("lacks\t{}\n", lack.what());
    } catch (const std::exception& error) {
      fmt::print("error\t{}\n", error.what());
    }
  }
}
