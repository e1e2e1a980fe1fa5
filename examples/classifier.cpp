// Trains the network in classifier.h to tell four shapes apart, on pictures that it draws itself.
#include "classifier.h"

using namespace fovea;

constexpr int kSide = 32, kClasses = 4;

// Noisy pictures of a disc, a ring, a square or a cross, each in some colour, size and place.
Tensor draw_shapes(const Tensor& labels, Random& random) {
  const int64_t count = labels.size(0);
  const auto for_each_picture = [&](double low, double high) { return random.uniform({count, 1, 1, 1}, low, high); };
  const Tensor size = for_each_picture(6, 10);
  const Tensor x = abs(reshape(arange(kSide), {kSide, 1}) - for_each_picture(10, 22)) / size;
  const Tensor y = abs(reshape(arange(kSide), {kSide, 1, 1}) - for_each_picture(10, 22)) / size;
  const Tensor disc = x * x + y * y < 1, square = maximum(x, y) < 1;
  const Tensor shapes = concat({disc, disc * (x * x + y * y > 0.4), square, square * (minimum(x, y) < 0.3)}, 3);
  const Tensor chosen = gather(shapes, reshape(labels, {count, 1, 1, 1}), 3);
  return chosen * random.uniform({count, 1, 1, 3}, 0.5, 1) + random.normal({count, kSide, kSide, 3}, 0, 0.1);
}

int main() try {
  const example::Classifier network(ModulePath(/*seed=*/1), kClasses);
  Optimizer adam(network.named_parameters());
  auto step = example::compile_training_step(network, adam, 3e-3);

  Random random(0);
  const auto draw_labels = [&](int count) { return cast(random.uniform({count}, 0, kClasses), DType::int32); };
  for (uint64_t i = 1; i <= 150; ++i) {
    const Tensor labels = draw_labels(32);
    const Tensor loss = step(draw_shapes(labels, random), labels, random_keys({i}));
    if (i % 30 == 0) fmt::print("step {:3}: loss {:.3f}\n", i, loss.item());
  }

  // With no training pass alive, batch norm uses its running statistics and dropout drops nothing.
  const Tensor labels = draw_labels(256);
  const double accuracy = mean(equal(argmax(network(draw_shapes(labels, random)), -1), labels)).item();
  fmt::print("{:.1f}% of new pictures are classified right\n", 100 * accuracy);
  return accuracy > 0.9 ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
