// Times the library as its users call it. library.py runs this, and the same work in PyTorch.

#include <fovea/fovea.h>

#include <algorithm>
#include <chrono>

using namespace fovea;

namespace {

// Prints the median of nine timings, in microseconds a call.
void time(const char* name, int calls, const std::function<void()>& call) {
  std::vector<double> times;
  for (int round = 0; round < 10; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call();
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
                    calls);
  }
  std::nth_element(times.begin() + 1, times.begin() + 5, times.end());
  fmt::print("{}\t{:.2f}\n", name, times[5]);
}

Tensor draw(const Shape& shape, double deviation = 1) {
  static Random random(0);
  return random.normal(shape, 0, deviation).to(Device::cpu());
}

// Forward, squared error, gradients and Adam.
void time_training(const char* name, const Tensor& input, const Tensors& weights,
                   const std::function<Tensor(Tensor)>& network) {
  NamedTensors named;
  for (const Tensor& weight : weights) named.push_back({std::to_string(named.size()), weight});
  Optimizer adam(named);
  auto step = compile([&](const Tensor& x, const Tensor& wanted) {
    Tensor loss = mean(square(network(x) - wanted));
    adam.update(grad(loss, weights), 1e-4);
    return loss;
  });
  const Tensor target = draw(network(input).shape());
  time(name, 30, [&] { step(input, target).item(); });
}

}  // namespace

int main() try {
  const Tensor a = draw({32, 32}), b = draw({32, 32});
  time("a + b", 5000, [&] { evaluate({a + b}); });
  time("sum(a)", 5000, [&] { sum(a).item(); });
  time("matmul(a, b)", 5000, [&] { evaluate({matmul(a, b)}); });
  time("mean(sigmoid(a * b + a))", 5000, [&] { mean(sigmoid(a * b + a)).item(); });

  const Tensors m{draw({256, 784}, 0.03), draw({256}), draw({256, 256}, 0.06), draw({256}),
                  draw({10, 256}, 0.06),  draw({10})};
  time_training("MLP step", draw({64, 784}), m, [&](const Tensor& x) {
    return linear(relu(linear(relu(linear(x, m[0], m[1])), m[2], m[3])), m[4], m[5]);
  });

  const Tensors c{draw({32, 3, 3, 3}, 0.2), draw({32}), draw({64, 3, 3, 32}, 0.06), draw({64}),
                  draw({10, 64}, 0.1),      draw({10})};
  time_training("CNN step", draw({32, 32, 32, 3}), c, [&](Tensor x) {
    x = max_pool2d(relu(conv2d(x, c[0], c[1], {.padding = 1})));
    return linear(mean(relu(conv2d(x, c[2], c[3], {.padding = 1})), {1, 2}), c[4], c[5]);
  });
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
