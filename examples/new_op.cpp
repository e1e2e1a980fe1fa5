// A variant of PAANet's contrast operator, first composed from other ops and then with a gradient of its own.
#include <fovea/fovea.h>

using namespace fovea;

// Each channel's response to its own 3x3 kernel, [C, 3, 3, 1].
Tensor surroundings(const Tensor& x, const Tensor& kernels) {
  return conv2d(x, kernels, {.padding = 1, .groups = static_cast<int>(x.size(3))});
}

// Weighs each pixel by its distance from its surroundings, where PAANet takes their cosine. Composed from ops, it has
// gradients, runs on every device and is fused like any other.
Tensor distance_contrast(const Tensor& x, const Tensor& kernels) {
  const Tensor distance = mean(square(x - surroundings(x, kernels)), {3}, KeepAxes::yes);
  return x * (distance / (1 + distance));
}

// d / (1 + d), whose slope is (1 - the result)^2: cheaper than the quotient rule.
Tensor saturate(const Tensor& d) {
  return with_gradient(d / (1 + d), {d}, [](const Backward& b) { return Tensors{b.grad() * square(1 - b.output())}; });
}

Tensor distance_contrast_with_own_gradient(const Tensor& x, const Tensor& kernels) {
  return x * saturate(mean(square(x - surroundings(x, kernels)), {3}, KeepAxes::yes));
}

int main() {
  Random random(0);
  const Tensors inputs = {random.normal({2, 6, 5, 4}), random.uniform({4, 3, 3, 1}, 0, 0.2)};

  for (const auto op : {distance_contrast, distance_contrast_with_own_gradient}) {
    const GradcheckResult check = gradcheck([&](const Tensors& x) { return op(x[0], x[1]); }, inputs);
    if (!check) {
      fmt::print(stderr, "{}\n", check.failure);
      return 1;
    }
    auto gradients = compile([&](const Tensors& x) { return grad(sum(op(x[0], x[1])), x); });
    fmt::print("The gradients are right, and compile to:\n{}\n", to_string(gradients.program(specs_of(inputs))));
  }
}
