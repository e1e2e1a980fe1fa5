#include "fovea/inference/predictor.h"

#include <future>

#include "fovea/data/augment.h"
#include "fovea/data/image/saliency.h"

namespace fovea {
namespace {

constexpr int kGpuBatch = 32;
// Enough that the threads seldom wait for the slowest photo of a chunk.
constexpr size_t kPhotosPerThread = 8;

// Photos on their way through the network.
struct Chunk {
  struct Size {
    int width = 0;  // 0 for a photo that is skipped
    int height = 0;
  };

  size_t first = 0;
  std::vector<Size> sizes;
  std::vector<uint8_t> pixels;
  std::vector<float> logits;
};

Device device_of(const Network& network) {
  const NamedTensors state = network.state();
  return state.empty() ? default_device() : state[0].tensor.device();
}

}  // namespace

Predictor::Predictor(const std::filesystem::path& weights, const ComputeOptions& compute)
    : Predictor(weights, choose_compute(compute)) {}

Predictor::Predictor(const std::filesystem::path& weights, const Compute& compute)
    : Predictor(load_model(weights, compute.device), compute.dtype) {}

Predictor::Predictor(std::shared_ptr<const Network> network, int size, DType dtype, int batch)
    : network_(std::move(network)),
      size_(size),
      compute_{device_of(*network_), dtype},
      batch_(batch > 0 ? batch : (compute_.device.is_cpu() ? 1 : kGpuBatch)),
      program_([network = network_, compute = compute_](const Tensors& inputs) {
        const DeviceScope on(compute.device);
        const ForwardPass inference;
        return Tensors{(*network)(normalise(inputs[0], compute.dtype))[0]};
      }) {}

Tensor Predictor::input_of(const Image& photo) const {
  return Tensor::from_bytes(to_rgb(resize(photo, size_, size_)).pixels.data(), input_spec(1));
}

Image Predictor::operator()(const Image& photo) {
  if (photo.empty()) fail("cannot predict the map of an empty image");
  return saliency_map(logits_of(photo), size_, photo.width, photo.height);
}

ObjectView Predictor::view_object(const Image& rgb) {
  return fovea::view_object(rgb, size_, [&](const Image& square) { return logits_of(square); });
}

Image Predictor::cut_out(const Photo& photo, const CutOutOptions& options) {
  return fovea::cut_out(photo, view_object(photo.rgb), options);
}

std::string Predictor::cut_out(std::string_view photo, ImageFormat format, const CutOutOptions& options) {
  const Photo decoded = decode_photo(photo);
  return encode_image(cut_out(decoded, options), format, decoded.tags);
}

void Predictor::for_each(size_t count, const Read& read, const Use& use, const std::function<void(size_t)>& progress) {
  if (count == 0) return;
  // A last batch is padded, so that few programs are compiled.
  const size_t batch = std::min<size_t>(batch_, std::bit_ceil(count));
  require_batch_fits(static_cast<int>(batch), [&](int trial) { program_.reserve({input_spec(trial)}); });
  const int threads = thread_count();
  const size_t area = static_cast<size_t>(size_) * size_;
  const auto padded = [&](size_t photos) { return (photos + batch - 1) / batch * batch; };
  const size_t capacity = padded(kPhotosPerThread * threads);

  const auto read_photo = [&](Chunk& chunk, size_t i) {
    const Image photo = read(chunk.first + i);
    if (photo.empty()) return;
    chunk.sizes[i] = {photo.width, photo.height};
    const Image rgb = to_rgb(resize(photo, size_, size_));
    std::copy(rgb.pixels.begin(), rgb.pixels.end(), &chunk.pixels[i * area * 3]);
  };
  const auto use_map = [&](const Chunk& chunk, size_t i) {
    const auto [width, height] = chunk.sizes[i];
    if (width > 0) use(chunk.first + i, saliency_map({&chunk.logits[i * area], area}, size_, width, height));
  };
  const auto run_network = [&](Chunk& chunk) {
    Tensors results;  // All are started before any is awaited.
    for (size_t i = 0; i < chunk.sizes.size(); i += batch) {
      const Tensor rgb = Tensor::from_bytes(&chunk.pixels[i * area * 3], input_spec(static_cast<int>(batch)));
      results.push_back(program_.run({rgb})[0]);
    }
    chunk.logits.resize(results.size() * batch * area);
    for (size_t i = 0; i < results.size(); ++i) results[i].read_bytes(&chunk.logits[i * batch * area]);
  };

  Chunk incoming, running, outgoing;
  for (size_t next = 0; next < count || !running.sizes.empty() || !outgoing.sizes.empty();) {
    incoming.first = next;
    incoming.sizes.assign(std::min(capacity, count - next), {});
    incoming.pixels.resize(padded(incoming.sizes.size()) * area * 3);
    next += incoming.sizes.size();
    // A GPU works beside the threads. On a CPU the two take turns, each with every core.
    auto files = std::async(compute_.device.is_cpu() ? std::launch::deferred : std::launch::async, [&] {
      const size_t maps = outgoing.sizes.size();
      for_each_task(maps + incoming.sizes.size(), threads,
                    [&](size_t i) { i < maps ? use_map(outgoing, i) : read_photo(incoming, i - maps); });
    });
    run_network(running);
    files.get();
    if (progress && !outgoing.sizes.empty()) progress(outgoing.first + outgoing.sizes.size());
    std::swap(outgoing, running);
    std::swap(running, incoming);
  }
}

}  // namespace fovea
