#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>

#include "fovea/data/image/image_file.h"
#include "fovea/inference/scoring.h"
#include "fovea/training/sampler.h"
#include "fovea/training/training_step.h"
#include "tests/training/fixtures.h"

namespace fovea::testing {
namespace {

// With an empty mask, the loss is finite and its gradient is not; with a full one, the other way round.
class BrittleNetwork final : public TinyNetwork {
 public:
  using TinyNetwork::TinyNetwork;

  Tensor loss(const Tensors& logits, const Tensor& mask) const override {
    return TinyNetwork::loss(logits, mask) + sqrt(mean(mask * square(logits[0]))) + 1e-3 / (mean(mask) < 0.99);
  }
};

// From the eighth step, the output overflows in inference alone.
struct OverflowingNetwork final : ScriptedNetwork {
  using ScriptedNetwork::ScriptedNetwork;
  Tensor logits(const Tensor& brightness, const Tensor& steps) const override {
    return training() ? brightness : brightness * exp(steps * 12);
  }
};

Samples samples_with_mask(uint8_t level) {
  std::vector<uint8_t> planes(size_t{2} * 8 * 8 * 4);
  for (size_t i = 0; i < planes.size(); ++i) planes[i] = i % 4 == 3 ? level : i * 37 % 251;
  return {Tensor::from(planes, {2, 8, 8, 4}), random_keys({1, 2})};
}

std::vector<std::vector<float>> values_of(const NamedTensors& state) {
  std::vector<std::vector<float>> values;
  for (const NamedTensor& named : state) values.push_back(named.tensor.to_vector());
  return values;
}

// Zero under a sanitizer, which has a leak check of its own.
int64_t heap_bytes() { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); }

std::vector<int64_t> heap_at_step;

// Copies a number, and notes the heap's size each time that it runs.
struct HeapProbe final : Primitive {
  std::string name() const override { return "heap_probe"; }
  Specs infer(const Specs& inputs) const override { return inputs; }
  CpuKernel cpu_kernel(const Specs& /*inputs*/) const override {
    return [](const KernelArgs& args) {
      *args.out<float>() = *args.in<float>(0);
      heap_at_step.push_back(heap_bytes());
    };
  }
};

class WatchedNetwork final : public TinyNetwork {
 public:
  using TinyNetwork::TinyNetwork;

  Tensor loss(const Tensors& logits, const Tensor& mask) const override {
    return TinyNetwork::loss(logits, mask) + apply<HeapProbe>({mean(mask)});
  }
};

TEST_CASE("an epoch draws each pair at most once, in an order of its own, and never one that is held out") {
  Sampler sampler(23, {.batch = 3, .validation = 0.13, .accumulate = 2});
  REQUIRE(sampler.held_out().size() == 3);
  REQUIRE(sampler.steps_per_epoch() == 3);
  std::set<int64_t> seen(sampler.held_out().begin(), sampler.held_out().end());
  for (int step = 0; step < 3; ++step) {
    for (int part = 0; part < 2; ++part) {
      for (const int64_t pair : sampler.pairs_of(step, part)) CHECK(seen.insert(pair).second);
    }
  }
  CHECK(seen.size() == 21);
  CHECK(sampler.pairs_of(0, 0) != sampler.pairs_of(3, 0));
  Sampler other_seed(23, {.batch = 3, .seed = 1, .validation = 0.13});
  CHECK(other_seed.held_out() == sampler.held_out());
  CHECK(other_seed.pairs_of(0, 0) != sampler.pairs_of(0, 0));
}

TEST_CASE("a custom network learns, and its run has every file") {
  TinyRun run;
  run.options.epochs = 20;
  run.options.recipe.lr_step = 15;
  const TrainResult result = run.train("a <b>");
  CHECK(result.steps == 60);
  REQUIRE(result.scores.size() == 1);
  CHECK(result.scores[0].scores.sm > 0.85);
  Predictor predictor(result.network, 16);
  CHECK(score(predictor, "", scan_data_set(run.folder / "test")).scores.sm == result.scores[0].scores.sm);

  const History log = read_log(run.folder / "a <b>/log.csv");
  CHECK(log.losses == run.checkpoint("a <b>").history.losses);
  CHECK(log.rates[44] == 0.02F);
  CHECK(log.rates[45] == 0.002F);
  CHECK(run.checkpoint("a <b>").history.scores["test"].size() == 20);
  const std::string report = read_file(run.folder / "a <b>/report.html");
  for (const char* part :
       {"Run a &lt;b&gt;", "Finished after 60 steps", "Learning rate", "Scores by epoch", "data:image/", "lr = 0.02"}) {
    CHECK_HOLDS(report, part);
  }
}

TEST_CASE("a batch of one, and a set smaller than a batch, train") {
  TinyRun run;
  run.options.recipe.batch = 1;
  CHECK(run.train("one").steps == 36);
  run.options.recipe.batch = 100;
  run.options.recipe.accumulate = 2;
  CHECK(run.train("all").steps == 3);
}

TEST_CASE("a streamed set gives the bits of a cached one, and another seed does not") {
  TinyRun run;
  run.train("cached");
  run.options.cache_gib = 0;
  run.train("streamed");
  run.check_same_files("cached", "streamed");
  run.options.recipe.seed = 1;
  run.train("seeded");
  CHECK(largest_difference(run.folder / "cached/model.safetensors", run.folder / "seeded/model.safetensors") > 0.01);
}

TEST_CASE("the faults of every set are reported together, before any step") {
  TinyRun run;
  write_file(run.folder / "train/images/03.png", "");
  fs::remove(run.folder / "train/masks/05.png");
  write_file(run.folder / "test/masks/01.png", "no picture");
  const std::string error = error_from([&] { run.train("run"); });
  for (const char* part : {"images/03.png", "05", "test/masks/01.png"}) CHECK_HOLDS(error, part);
  CHECK_FALSE(fs::exists(run.folder / "run/log.csv"));
}

TEST_CASE("folders named for the training set are never scored as a test set") {
  TinyRun run;
  const double mae = run.train("plain").scores[0].scores.mae;
  run.options.layout = {run.folder / "train/images", run.folder / "train/masks"};
  run.options.data.clear();
  CHECK(run.train("named").scores[0].scores.mae == mae);
}

TEST_CASE("warm-up and cosine set the rates") {
  TinyRun run;
  run.options.recipe.warmup = 2;
  run.options.recipe.cosine = true;
  run.options.epochs = 2;
  run.train("run");
  const std::vector<float> rates = run.checkpoint("run").history.rates;
  CHECK(rates[0] == 0.01F);
  CHECK(rates[2] == 0.02F);
  CHECK(rates[4] == doctest::Approx(0.01));
}

TEST_CASE("the held-out share picks best.safetensors, which is the moving average of that epoch") {
  TinyRun run;
  run.options.recipe = {.batch = 3, .lr = 1, .validation = 0.25, .ema = 0.5};  // too fast to improve steadily
  run.options.epochs = 12;
  run.options.test_every = 0;
  const TrainResult result = run.train("long");
  History history = run.checkpoint("long").history;
  const int64_t best = *history.best_step();
  REQUIRE(best < history.steps());
  for (const auto& row : history.scores[kHeldOut]) CHECK(row.second.sm <= result.scores[0].scores.sm);

  run.options.steps = best;
  CHECK(run.train("short").scores[1].scores.mae == result.scores[1].scores.mae);
  CHECK(largest_difference(run.folder / "long/best.safetensors", run.folder / "short/model.safetensors") == 0);
  CHECK(read_weights(run.folder / "long").metadata.at("step") == std::to_string(best));
  const StoredTensors saved = run.checkpoint("short").file.tensors;
  const Safetensors model = read_safetensors(run.folder / "short/model.safetensors");
  CHECK(model.tensors.at("head.weight").bytes == saved.at("average.head.weight").bytes);
  CHECK(model.tensors.at("head.weight").bytes != saved.at("network.head.weight").bytes);
}

TEST_CASE("accumulation averages the batches' gradients, and clipping bounds them") {
  const auto change_after = [](const Recipe& recipe, const std::vector<Samples>& batches) {
    const TinyNetwork network{ModulePath()};
    const Tensor bias = network.named_parameters().back().tensor;
    const double before = bias.item();
    TrainingStep(network, recipe, {})(batches, 1);
    return bias.item() - before;
  };
  Recipe recipe{.optimizer = "sgd", .weight_decay = 0, .momentum = 0};
  const double dark = change_after(recipe, {samples_with_mask(10)}),
               light = change_after(recipe, {samples_with_mask(90)});
  recipe.accumulate = 2;
  CHECK(change_after(recipe, {samples_with_mask(10), samples_with_mask(90)}) == doctest::Approx((dark + light) / 2));
  recipe.clip = 0.01;
  REQUIRE(std::abs(dark) > 0.1);
  CHECK(std::abs(change_after(recipe, {samples_with_mask(10), samples_with_mask(10)})) <= 0.01);
}

TEST_CASE("a step whose loss or gradients are not finite changes nothing") {
  for (const int accumulate : {1, 2}) {
    const BrittleNetwork network{ModulePath()};
    TrainingStep step(network, {.augment = false, .accumulate = accumulate, .ema = 0.9}, {});
    const auto run = [&](uint8_t level) {
      return step(std::vector(accumulate, samples_with_mask(level)), 0.01).item();
    };
    CHECK(std::isfinite(run(100)));
    const auto before = values_of(step.state());
    CHECK(std::isnan(run(0)));
    CHECK(std::isnan(run(255)));
    CHECK(values_of(step.state()) == before);
    CHECK(std::isfinite(run(100)));
    CHECK(values_of(step.state()) != before);
  }
}

TEST_CASE("a run outlives a bad batch in each epoch") {
  TinyRun run;
  write_png(run.folder / "train/masks/03.png", Image(16, 16, 1));
  run.options.recipe.batch = 1;
  run.options.out = run.folder / "run";
  CHECK(train<BrittleNetwork>(run.options).steps == 36);
  const std::vector<float> losses = read_log(run.folder / "run/log.csv").losses;
  CHECK(std::count_if(losses.begin(), losses.end(), [](float loss) { return std::isnan(loss); }) == 3);
}

TEST_CASE("a run that diverges stops, says why and keeps a checkpoint that works") {
  TinyRun run;
  run.options.recipe = {.batch = 12, .optimizer = "sgd", .lr = 1e4, .lr_step = 0};
  run.options.epochs = 200;
  const std::string error = error_from([&] { run.train("run"); });
  CHECK_HOLDS(error, "have not been finite since step");
  CHECK_HOLDS(error, fmt::format("The checkpoint of step {} is kept", run.checkpoint("run").history.steps()));
  const auto kept = std::make_shared<TinyNetwork>(ModulePath());
  kept->load(read_weights(run.folder / "run"));
  CHECK_NOTHROW(Predictor(kept, 16)(read_image(run.folder / "test/images/00.png")));
}

TEST_CASE("a model that cannot predict never replaces a checkpoint, though its loss is finite") {
  for (const double ema : {0.0, 0.999}) {
    TinyRun run;
    run.options.out = run.folder / "run";
    run.options.recipe = {.batch = 4, .optimizer = "sgd", .lr = 1, .weight_decay = 0, .momentum = 0, .ema = ema};
    run.options.test.clear();
    run.options.resume = true;
    run.options.epochs = 2;
    train<OverflowingNetwork>(run.options);
    run.options.epochs = 5;
    const std::string error = error_from([&] { train<OverflowingNetwork>(run.options); });
    CHECK_HOLDS(error, "output is not finite after step 15. The checkpoint of step 6 is kept");
    CHECK(read_weights(run.folder / "run").metadata.at("step") == "6");
    for (const float loss : read_log(run.folder / "run/log.csv").losses) CHECK(std::isfinite(loss));
  }
}

TEST_CASE("a run that diverges on its last step is not saved as finished") {
  TinyRun run;
  run.options.recipe.lr = 1e30;
  run.options.steps = 2;
  CHECK_HOLDS(error_from([&] { run.train("run"); }), "output is not finite after step 2. Nothing was saved");
  CHECK_FALSE(fs::exists(run.folder / "run/model.safetensors"));

  run.options.steps = 1;
  run.options.test.clear();
  CHECK_HOLDS(error_from([&] { run.train("adam"); }), "not finite after step 1. Nothing was saved");
  run.options.recipe.optimizer = "sgd";
  run.options.recipe.momentum = 0;
  CHECK(run.train("huge").steps == 1);  // One plain step of a huge rate is how gradients are read from outside.
  run.options.recipe.lr = 1e39;
  CHECK_HOLDS(error_from([&] { run.train("once"); }), "not finite after step 1. Nothing was saved");
  CHECK_FALSE(fs::exists(run.folder / "once/model.safetensors"));
}

TEST_CASE("several training sets train as one, and a folder may be the validation set") {
  TinyRun run;
  run.options.recipe.validation = write_boxes(run.folder / "held", 4, 1);  // the test set's pairs
  const TrainResult whole = run.train("whole");
  REQUIRE(whole.scores.size() == 2);
  CHECK(whole.steps == 9);
  CHECK(whole.scores[0].dataset == kHeldOut);
  CHECK(whole.scores[0].scores.sm == whole.scores[1].scores.sm);

  for (const char* kind : {"images", "masks"}) {
    fs::create_directories(run.folder / "rest" / kind);
    for (const char* name : {"10.png", "11.png"})
      fs::rename(run.folder / "train" / kind / name, run.folder / "rest" / kind / name);
  }
  run.options.data = {run.folder / "train", run.folder / "rest"};
  run.train("parts");
  run.check_same_files("whole", "parts");

  run.options.resume = true;
  fs::rename(run.folder / "held", run.folder / "moved");
  run.options.recipe.validation = run.folder / "moved";
  CHECK(run.train("parts").steps == 9);
  fs::remove(run.folder / "parts/resume.safetensors");
  CHECK(run.train("parts").scores[0].scores.sm == whole.scores[0].scores.sm);
  run.options.recipe.validation = write_boxes(run.folder / "other", 4, 2);
  CHECK_HOLDS(error_from([&] { run.train("whole"); }), "held out: 4 pairs");
  run.options.recipe.validation = run.folder / "rest/";
  CHECK_HOLDS(error_from([&] { run.train("leak"); }), "--validation names a training set");
  run.options.data.push_back(run.folder / "train/.");
  CHECK_HOLDS(error_from([&] { run.train("twice"); }), "twice");
}

TEST_CASE("memory is flat over 5,000 steps") {
  TinyRun run;
  run.options.recipe.batch = 1;
  run.options.model.size = 8;
  run.options.epochs = 0;
  run.options.steps = 5000;
  run.options.test_every = 0;
  run.options.out = run.folder / "run";
  heap_at_step.clear();
  heap_at_step.reserve(5000);
  train<WatchedNetwork>(run.options);
  REQUIRE(heap_at_step.size() == 5000);
  // The least over a stretch leaves out checkpoints that are being written. The history takes 8 bytes a step.
  const auto least_from = [&](int step) { return *std::min_element(&heap_at_step[step], &heap_at_step[step + 499]); };
  CHECK(least_from(4500) - least_from(500) < 4000 * 32);
}

TEST_CASE("memory is flat over 5,000 predictions of mixed sizes") {
  Predictor predictor(std::make_shared<TinyNetwork>(ModulePath()), 16);
  const auto photo = [](size_t i) { return Image(1 + i * 7 % 61, 1 + i * 13 % 47, 3, i % 256); };
  int64_t early = 0, late = 0;
  std::atomic<int> right = 0;
  predictor.for_each(
      5000, photo, [&](size_t i, const Image& map) { right += map.same_size(photo(i)); },
      [&](size_t done) { (done < 500 ? early : late) = heap_bytes(); });
  CHECK(right == 5000);
  CHECK(late - early < 32'000);
}

TEST_CASE("a photo's map is the same alone, in a batch and beside skipped photos") {
  const ScratchFolder folder;
  const DataSet set = scan_data_set(write_boxes(folder.path(), 37));
  const auto network = std::make_shared<TinyNetwork>(ModulePath());
  Predictor alone(network, 16), batched(network, 16, DType::float32, 5);
  std::vector<Image> maps(set.pairs.size());
  const auto photo = [&](size_t i) { return i % 7 == 3 ? Image() : read_image(set.pairs[i].image); };
  batched.for_each(maps.size(), photo, [&](size_t i, const Image& map) { maps[i] = map; });
  for (size_t i = 0; i < maps.size(); ++i) CHECK(maps[i] == (i % 7 == 3 ? Image() : alone(photo(i))));
  CHECK(maps[0] != maps[1]);
}

}  // namespace
}  // namespace fovea::testing
