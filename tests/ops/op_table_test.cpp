#include "tests/support/op_table.h"

#include <doctest/doctest.h>

#include <chrono>
#include <set>
#include <sstream>
#include <typeinfo>

#include "fovea/autograd/gradcheck.h"
#include "fovea/base/file.h"
#include "fovea/ops/ops.h"
#include "fovea/runtime/runtime.h"
#include "fovea/tensor/node.h"
#include "tests/support/noise.h"

namespace fovea::testing {
namespace {

constexpr CompileOptions kPlain = {.optimize = false, .tuned_kernels = false};

void for_each_case(const std::function<void(const OpCase&)>& check) {
  for (const OpCase& test : op_table()) {
    const std::string name = test.name();
    CAPTURE(name);
    CHECK_NOTHROW(check(test));
  }
}

// Result 0 is the output, and the rest are gradients.
void check_close(const Tensors& got, const Tensors& expected, DType dtype) {
  for (size_t result = 0; result < expected.size(); ++result) {
    CAPTURE(result);
    CHECK(relative_error(got.at(result), expected[result], 0.1) <= tolerance(dtype));
  }
}

TEST_CASE("values and gradients equal PyTorch's") {
  for_each_case([](const OpCase& test) {
    const Tensors results = test.with_gradients(test.make_inputs(DType::float64));
    for (size_t result = 0; result < results.size(); ++result) {
      CAPTURE(result);
      CHECK(error_against_pytorch(results[result], fmt::format("{}/{}", test.name(), result)) <= 1e-10);
    }
  });
}

TEST_CASE("gradients equal finite differences") {
  for_each_case([](const OpCase& test) {
    const Tensors all = test.make_inputs(DType::float64);
    const Tensors varied(all.begin(), all.begin() + std::min(test.differentiable, all.size()));
    const auto function = [&](Tensors x) {
      x.insert(x.end(), all.begin() + x.size(), all.end());
      return test.function(x, test.settings);
    };
    if (!varied.empty())
      CHECK(gradcheck(function, varied, {.absolute_tolerance = 1e-6, .max_elements = 6}).failure == "");
  });
}

TEST_CASE("tuned kernels and definitions, in each type, equal float64 definitions") {
  for (const DType dtype : {DType::float64, DType::float32, DType::bfloat16}) {
    const std::string type = to_string(dtype);
    CAPTURE(type);
    for_each_case([&](const OpCase& test) {
      const Tensors expected = test.run(test.make_inputs(DType::float64, Device::cpu(), dtype), kPlain);
      const Tensors inputs = test.make_inputs(dtype);
      for (const bool tuned : {true, false}) {
        CAPTURE(tuned);
        check_close(test.run(inputs, {.tuned_kernels = tuned}), expected, dtype);
      }
    });
  }
}

TEST_CASE("a gradient has its input's shape and type") {
  for_each_case([](const OpCase& test) {
    const Tensors inputs = test.make_inputs(DType::bfloat16), results = test.with_gradients(inputs);
    for (size_t i = 1; i < results.size(); ++i) CHECK(to_string(results[i].spec()) == to_string(inputs[i - 1].spec()));
  });
}

TEST_CASE("every primitive and every scalar function has a case") {
  std::string classes;
  std::set<std::string> functions;
  for (const OpCase& test : op_table()) {
    const Tensors results = test.with_gradients(test.make_inputs(DType::float32));
    for (const Node* node : ancestors(results)) {
      const Primitive* primitive = node->primitive.get();
      if (primitive != nullptr) classes += typeid(*primitive).name();
      if (node->as<Pointwise>() != nullptr) functions.insert(primitive->name());
    }
  }
  for (const ScalarFunction& function : scalar_functions())
    CHECK_MESSAGE(functions.contains(function.name), std::string(function.name));

  int declared = 0;
  for (const auto& entry : std::filesystem::directory_iterator(FOVEA_TESTS_DIR "/../ops")) {
    if (entry.path().extension() != ".h") continue;
    std::istringstream words(read_file(entry.path()));
    for (std::string name, word; words >> word; name = word) {
      if (word != "final" || name == "const") continue;  // As in "struct Reshape final : Primitive".
      ++declared;
      CHECK_MESSAGE(classes.find(fmt::format("fovea{}{}E", name.size(), name)) != std::string::npos, name);
    }
  }
  CHECK(declared >= 20);
}

// The next two run only when asked for: test_ops --no-skip --test-case=timing

TEST_CASE("timing" * doctest::skip()) {
  constexpr int kRepeats = 50;
  const Device device = choose_device("auto");
  fmt::print("Microseconds for a compiled forward pass on {}\n{:>9} {:>9}\n", device, "float32", "bfloat16");
  for (const OpCase& test : op_table()) {
    if (test.cpu_only && !device.is_cpu()) continue;
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      const Tensors inputs = test.make_inputs(dtype, device);
      auto function = compile([&](const Tensors& x) { return test.function(x, test.settings); });
      function(inputs);
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < kRepeats; ++i) function(inputs);
      synchronize(device);
      const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
      fmt::print("{:9.1f} ", time.count() / kRepeats);
    }
    fmt::print(" {}\n", test.name());
  }
}

// For tests/pytorch/make_values.py.
TEST_CASE("listing" * doctest::skip()) {
  for (const OpCase& test : op_table()) {
    std::string inputs;
    for (const OpInput& input : test.inputs)
      inputs += fmt::format("({}, {}, {}), ", input.shape, input.low, input.high);
    fmt::print("case ('{}', '{}', [{}], {}, {})\n", test.name(), test.op, inputs,
               Shape(test.settings.begin(), test.settings.end()), test.differentiable);
  }
}

}  // namespace
}  // namespace fovea::testing
