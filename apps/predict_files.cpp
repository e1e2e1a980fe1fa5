#include "fovea/apps/predict_files.h"

#include "fovea/apps/prediction_files.h"
#include "fovea/base/console.h"
#include "fovea/data/augment.h"
#include "fovea/data/image/saliency.h"
#include "fovea/metrics/report/feature_picture.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

std::optional<Colour> background_of(const PredictOptions& options) try {
  return options.background.empty() ? std::nullopt : std::optional(parse_colour(options.background));
} catch (const Error& error) {
  throw UsageError(error.what());
}

// Draws what one module gives for a photo.
class FeatureWriter {
 public:
  FeatureWriter(const Predictor& predictor, const std::string& module)
      : predictor_(predictor), program_([&predictor, module](const Tensors& inputs) {
          const DeviceScope on(predictor.compute().device);
          const ForwardPass pass;
          predictor.network()(normalise(inputs[0], predictor.compute().dtype));
          const Tensor features = pass.output_of(module);
          if (features.rank() != 4) fail("{} gives {}, which is no feature map", module, features.shape());
          return Tensors{features};
        }) {
    program_.program({predictor.input_spec(1)});
  }

  void write(const Image& rgb, const fs::path& mean_picture, const fs::path& channels_picture) {
    const Image resized = resize(rgb, predictor_.size(), predictor_.size());
    const Tensor features = program_.run({Tensor::from_bytes(resized.pixels.data(), predictor_.input_spec(1))})[0];
    const std::vector<float> values = features.to_vector();
    write_png(mean_picture, feature_picture(values, features.size(1), features.size(2), features.size(3)));
    write_png(channels_picture, channel_grid(values, features.size(1), features.size(2), features.size(3)));
  }

 private:
  const Predictor& predictor_;
  Compiled program_;
};

}  // namespace

Settings PredictOptions::settings() {
  const Settings own = {
      {"weights", &weights, "FILE", "A model.safetensors, or a run's folder"},
      {"inputs", &inputs, "IMAGE_OR_DIR", "Photos, and folders of photos"},
      {"out", &out, "DIR", "Gets <stem>.png for each photo"},
      {"cutout", &cutout, "", "Write the photo with its map as alpha, in place of the map"},
      {"background", &background, "COLOUR", "Lay the cut-out over white, black, #rrggbb or r,g,b"},
      {"features", &features, "MODULE", "Also draw this module's feature maps, in DIR/MODULE/{mean,channels}/"},
      {"batch", &batch, "N", "Photos in one run of the network; 0 for what suits the device", 0, 1 << 12},
      {"quiet", &quiet, "", "Print no progress and no notes"},
  };
  return own + compute.settings();
}

PredictResult predict_files(const PredictOptions& options, const Assignments& model_flags) {
  const Console console{options.quiet};
  const std::optional<Colour> background = background_of(options);
  const std::vector<PredictionFile> files = list_predictions(options.inputs, options.out);
  const Compute compute = choose_compute(options.compute);
  const Model model = load_model(options.weights, compute.device, model_flags);
  Predictor predictor(model.network, model.spec.size, compute.dtype, options.batch);
  console.note("Predicting on " + to_string(compute));

  std::optional<FeatureWriter> features;
  std::vector<PredictionFile> means, channels;
  if (!options.features.empty()) {
    features.emplace(predictor, options.features);
    means = list_predictions(options.inputs, options.out / options.features / "mean");
    channels = list_predictions(options.inputs, options.out / options.features / "channels");
    for (const char* kind : {"mean", "channels"}) fs::create_directories(options.out / options.features / kind);
  }
  fs::create_directories(options.out);

  std::vector<char> failed(files.size());
  const auto attempt = [&](size_t i, const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      failed[i] = 1;
      Console{}.note(error.what());
    }
  };
  ProgressBar bar(console, files.size());
  predictor.for_each(
      files.size(),
      [&](size_t i) {
        Image rgb;
        attempt(i, [&] { rgb = read_photo(files[i].input).rgb; });
        return rgb;
      },
      [&](size_t i, const Image& map) {
        // Decoding again costs far less than encoding the cut-out, and no large photo waits in memory.
        const bool cut = options.cutout || background;
        attempt(i, [&] {
          cut ? write_png(files[i].output, cut_out(read_photo(files[i].input), map, background))
              : write_png(files[i].output, map);
        });
      },
      [&](size_t done) { bar.update(done, fmt::format("{}/{}", done, files.size())); });

  PredictResult result;
  for (size_t i = 0; i < files.size(); ++i) {
    if (features && !failed[i]) {
      attempt(i, [&] { features->write(read_photo(files[i].input).rgb, means[i].output, channels[i].output); });
    }
    ++(failed[i] ? result.failed : result.written);
  }
  return result;
}

}  // namespace fovea
