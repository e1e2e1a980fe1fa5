#pragma once

#include "fovea/compiler/compile.h"
#include "fovea/data/image/cutout.h"
#include "fovea/inference/model_file.h"
#include "fovea/runtime/compute.h"

namespace fovea {

// Gives the saliency maps and the cut-outs of photos. It follows the network's weights as they change. One thread may
// use it at a time.
class Predictor {
 public:
  // From the model that comes with Fovea, a model.safetensors or a run's folder.
  explicit Predictor(const std::filesystem::path& weights = kReadyModel, const ComputeOptions& compute = {});
  // `batch` 0 takes what suits the network's device.
  Predictor(std::shared_ptr<const Network> network, int size, DType dtype = DType::float32, int batch = 0);

  // An 8-bit grey map of the photo's size.
  Image operator()(const Image& photo);

  // The photo's object, as RGBA or over the options' background as RGB.
  Image cut_out(const Photo& photo, const CutOutOptions& options = {});
  // The same from a file's bytes to a file's bytes. The result keeps the photo's colour profile and resolution.
  std::string cut_out(std::string_view photo, ImageFormat format = ImageFormat::kPng,
                      const CutOutOptions& options = {});
  // The network's share of a cut-out. The free function `cut_out` does the rest, on any thread.
  ObjectView view_object(const Image& rgb);

  // Calls `read` and then `use` for each index below `count`, from several threads, beside or between the network's
  // runs. If `read` gives an empty image, that index is skipped. Memory does not grow with `count`.
  using Read = std::function<Image(size_t index)>;
  using Use = std::function<void(size_t index, const Image& map)>;
  void for_each(size_t count, const Read& read, const Use& use, const std::function<void(size_t done)>& progress = {});

  // From uint8 [N, size, size, 3] to the final logits, float32 [N, size, size, 1].
  Compiled& program() { return program_; }
  TensorSpec input_spec(int batch) const { return {{batch, size_, size_, 3}, DType::uint8, compute_.device}; }
  // A photo as a batch of one for that program, and the logits that it gives.
  Tensor input_of(const Image& photo) const;
  std::vector<float> logits_of(const Image& photo) { return program_.run({input_of(photo)})[0].to_vector(); }

  const Network& network() const { return *network_; }
  const Compute& compute() const { return compute_; }
  int size() const { return size_; }
  int batch() const { return batch_; }

 private:
  Predictor(const std::filesystem::path& weights, const Compute& compute);
  Predictor(const Model& model, DType dtype) : Predictor(model.network, model.spec.size, dtype) {}

  std::shared_ptr<const Network> network_;
  int size_;
  Compute compute_;
  int batch_;
  Compiled program_;
};

}  // namespace fovea
