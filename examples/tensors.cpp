// Tensors, gradients and a compiled step: fits a line to noisy points.
#include <fovea/fovea.h>

#include <iostream>

using namespace fovea;

int main() try {
  // An op checks shapes and adds a node to a graph; reading a value evaluates it.
  const Tensor a = Tensor::from({1.F, 2.F, 3.F, 4.F}, {2, 2});
  std::cout << matmul(a, a) + 1 << "\n";
  std::cout << grad(sum(a * a), {a})[0] << "\n";

  Random random(0);
  const Tensor x = random.normal({256, 1});
  const Tensor y = 3 * x - 1 + random.normal({256, 1}, 0, 0.1);
  const Linear line(ModulePath(), 1, 1);
  Optimizer sgd(line.named_parameters(), {.kind = OptimizerKind::sgd});

  // Traced and optimised at the first call, and replayed by the others.
  auto step = compile([&](const Tensor& input, const Tensor& target) {
    Tensor loss = mean(square(line(input) - target));
    sgd.update(grad(loss, line.parameters()), 0.05);
    return loss;
  });
  for (int i = 0; i < 200; ++i) step(x, y);

  fmt::print("y = {:.1f} x {:+.1f}\n", line.weight.item(), line.bias.item());
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
