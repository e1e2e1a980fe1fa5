// Times the library as its users call it. library.py runs this, and the same work in PyTorch.

#include <fovea/fovea.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <string_view>

#include "examples/classifier.h"
#include "examples/deformable_conv.h"

using namespace fovea;

namespace {

bool counts_cpu_time = false;

double microseconds_now() {
  if (counts_cpu_time) return 1e6 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Prints the median of nine timings, in microseconds a call.
void time(const std::string& name, int calls, const std::function<void()>& call) {
  std::vector<double> times;
  for (int round = 0; round < 10; ++round) {
    const double start = microseconds_now();
    for (int i = 0; i < calls; ++i) call();
    times.push_back((microseconds_now() - start) / calls);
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

Tensor draw_indices(int64_t count, int64_t end) {
  return cast(Random(1).uniform({count}, 0, end), DType::int32).to(Device::cpu());
}

// Uncompiled, as PyTorch is: the op alone, and then with the gradients of its floating inputs.
void time_op(const std::string& name, int forward_calls, const Tensors& inputs, const std::function<Tensor()>& op) {
  const Tensor incoming = draw(op().shape());
  time(name + ", forward", forward_calls, [&] { evaluate({op()}); });
  time(name + ", forward and backward", 1, [&] {
    const Tensor output = op();
    Tensors results = grad({output}, {incoming}, inputs);
    results.push_back(output);
    evaluate(results);
  });
}

void time_indexing() {
  constexpr int64_t kVocabulary = 50257;
  const Tensor table = draw({kVocabulary, 768}), tokens = draw_indices(1024, kVocabulary);
  time_op("embedding", 100, {table}, [&] { return take(table, tokens, 0); });
  const Tensor image = draw({8, 64, 64, 64}), grid = Random(1).uniform({8, 64, 64, 2}, -1, 1).to(Device::cpu());
  time_op("grid_sample", 10, {image, grid}, [&] { return grid_sample(image, grid); });
  const Tensor logits = draw({1024, kVocabulary});
  time_op("cross_entropy", 1, {logits}, [&] { return cross_entropy(logits, tokens); });
}

void time_examples() {
  const example::Classifier classifier(ModulePath(), 4);
  Optimizer classifier_adam(classifier.named_parameters());
  auto classify = example::compile_training_step(classifier, classifier_adam, 1e-4);
  const Tensor pictures = draw({32, 32, 32, 3}), labels = draw_indices(32, 4);
  uint64_t key = 0;
  time("classifier example step", 10, [&] { classify(pictures, labels, random_keys({++key})).item(); });

  const example::DeformConv2d deformable(ModulePath(), 32, 32);
  Optimizer deformable_adam(deformable.named_parameters());
  auto fit = example::compile_fitting_step(deformable, deformable_adam, 1e-4);
  const Tensor features = draw({8, 32, 32, 32}), wanted = draw({8, 32, 32, 32});
  time("deformable example step", 3, [&] { fit(features, wanted).item(); });
}

}  // namespace

int main(int argc, char** argv) try {
  counts_cpu_time = argc > 1 && std::string_view(argv[1]) == "--cpu-time";
  if (counts_cpu_time) set_thread_count(1);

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

  time_indexing();
  time_examples();
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
