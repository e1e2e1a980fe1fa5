#include <future>

#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"
#include "fovea/apps/prediction_job.h"
#include "fovea/base/text.h"
#include "fovea/data/augment.h"
#include "fovea/metrics/report/feature_picture.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

using Progress = std::function<void(size_t done)>;

// Gives what one module makes of a photo. It is compiled at once, so that a wrong name fails before any work.
Compiled feature_program(const Predictor& predictor, const std::string& module) {
  Compiled program([&predictor, module](const Tensors& inputs) {
    const DeviceScope on(predictor.compute().device);
    const ForwardPass pass;
    predictor.network()(normalise(inputs[0], predictor.compute().dtype));
    const Tensor features = pass.output_of(module);
    if (features.rank() != 4) fail("{} gives {}, which is no feature map", module, features.shape());
    return Tensors{features};
  });
  program.program({predictor.input_spec(1)});
  return program;
}

void draw_features(const Tensor& features, const PredictionFile& file) {
  const std::vector<float> values = features.to_vector();
  write_png(file.features[0], feature_picture(values, features.size(1), features.size(2), features.size(3)));
  write_png(file.features[1], channel_grid(values, features.size(1), features.size(2), features.size(3)));
}

// A photo for each thread, from `first` on.
std::vector<Photo> read_group(PredictionJob& job, size_t first) {
  std::vector<Photo> photos(std::min<size_t>(thread_count(), job.size() - first));
  for_each_task(photos.size(), 0, [&](size_t i) { photos[i] = job.read(first + i); });
  return photos;
}

// A cut-out needs its photo before, between and after the network's two passes, so photos stay in memory, a group at a
// time. `photos` is the first group.
void write_cut_outs(PredictionJob& job, Predictor& predictor, std::vector<Photo> photos, const Progress& progress) {
  for (size_t first = 0; first < job.size(); progress(first)) {
    if (first > 0) photos = read_group(job, first);
    std::vector<ObjectView> views(photos.size());
    for (size_t i = 0; i < photos.size(); ++i) {
      if (!photos[i].rgb.empty()) views[i] = predictor.view_object(photos[i].rgb);
    }
    const int threads_each = std::max<int>(1, thread_count() / photos.size());
    for_each_task(photos.size(), 0, [&](size_t i) {
      job.attempt(first + i, [&] {
        job.write(first + i, cut_out(photos[i], views[i], job.cut_out_options(), threads_each), photos[i].tags);
      });
    });
    first += photos.size();
    photos.clear();
  }
}

void write_maps(PredictionJob& job, Predictor& predictor, std::vector<Photo> first_group, const Progress& progress) {
  predictor.for_each(
      job.size(), [&](size_t i) { return i < first_group.size() ? std::move(first_group[i].rgb) : job.read(i).rgb; },
      [&](size_t i, const Image& map) { job.attempt(i, [&] { job.write(i, map); }); }, progress);
}

// Writes each output that is missing or out of date. A photo that cannot be read or written does not stop the others.
void predict_files(PredictionJob& job, const PredictOptions& options, const Assignments& model_flags) {
  const Console console = command_console();
  const Compute compute = choose_compute(options.compute);
  if (job.size() == 0) return;
  auto first_group = std::async(std::launch::async, [&] { return read_group(job, 0); });  // While the model loads.
  const Model model = load_model(options.weights, compute.device, model_flags, console);
  Predictor predictor(model.network, model.spec.size, compute.dtype, options.batch);
  console.note("Predicting on " + to_string(compute));

  std::optional<Compiled> features;
  if (!options.features.empty()) features = feature_program(predictor, options.features);
  ProgressBar bar(console, job.size());
  const auto write_all = job.wants_cut_outs() ? write_cut_outs : write_maps;
  write_all(job, predictor, first_group.get(),
            [&](size_t done) { bar.update(done, fmt::format("{}/{}", done, job.size())); });
  for (size_t i = 0; features && i < job.size(); ++i) {
    job.attempt(i, [&] { draw_features(features->run({predictor.input_of(job.read(i).rgb)})[0], job.file(i)); });
  }
}

}  // namespace

int predict_main(int argc, char** argv) {
  PredictOptions options;
  LoadFlags model;
  const Command command{"fovea-predict",
                        "Writes the saliency map, or the cut-out, of each photo.\nThe model flags are needed only for "
                        "weights that were saved from PyTorch.",
                        R"(  fovea-predict cat.heic --cutout --out cat.png
  fovea-predict photos/ --crop --background white --format jpg --out shop
  fovea-predict - --cutout --out - < cat.jpg > cat.png
  fovea-predict --weights runs/pasnet photos/ --out maps
  fovea-predict --weights runs/pasnet cat.jpg --features backbone.stages.1 --out maps)",
                        options.settings() + model.settings(),
                        {"inputs", "out"},
                        "inputs"};
  return run_command(argc, argv, command, [&](Assignments flags) {
    consume_assignments(options.settings(), flags);
    PredictionJob job(options, flags);
    predict_files(job, options, flags);
    if (options.out != kStandardStream) {
      const std::string kept = job.up_to_date() > 0 ? fmt::format(" ({} up to date)", job.up_to_date()) : "";
      print_result(fmt::format("Wrote {} of {} to {}{}\n", job.size() - job.failed(), job.size() + job.up_to_date(),
                               printable(options.out.string()), kept));
    }
    return job.failed() > 0 ? 1 : 0;
  });
}

}  // namespace fovea
