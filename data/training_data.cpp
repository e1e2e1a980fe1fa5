#include "fovea/data/training_data.h"

#include <libdeflate.h>

#include <algorithm>

#include "fovea/base/error.h"
#include "fovea/base/workers.h"
#include "fovea/data/fingerprint.h"
#include "fovea/data/image/image_file.h"

namespace fovea {
namespace {

uint32_t checksum(const Image& planes) { return libdeflate_crc32(0, planes.pixels.data(), planes.pixels.size()); }

}  // namespace

TrainingData::TrainingData(DataSet set, const TrainingDataOptions& options)
    : set_(std::move(set)), options_(options), checksums_(set_.pairs.size()) {
  // Not zeroed: one thread would take about as long over that as sixteen take to decode the set.
  if (count() * pair_bytes() <= options_.cache_bytes) cache_.reset(new uint8_t[count() * pair_bytes()]);
  check_data_set(set_, options_.threads, [&](size_t i, const Image& rgb, const Image& mask) {
    const Image planes = planes_of(rgb, mask);
    checksums_[i] = checksum(planes);
    if (cache_) std::copy(planes.pixels.begin(), planes.pixels.end(), &cache_[i * pair_bytes()]);
  });
  fingerprint_ = fovea::fingerprint(set_);
}

uint32_t TrainingData::pixel_checksum() const {
  return libdeflate_crc32(0, checksums_.data(), checksums_.size() * sizeof(uint32_t));
}

void TrainingData::prefetch(std::span<const int64_t> indices) {
  if (cache_) return;
  std::vector<int64_t> kept(indices.begin(), indices.end());
  prefetched_.push_back({kept, std::async(std::launch::async, [this, kept] { return decode(kept); })});
}

void TrainingData::read(std::span<const int64_t> indices, std::span<uint8_t> batch) {
  if (batch.size() != indices.size() * pair_bytes()) {
    fail("a batch of {} pairs takes {} bytes, not {}", indices.size(), indices.size() * pair_bytes(), batch.size());
  }
  if (cache_) {
    for (size_t i = 0; i < indices.size(); ++i) {
      std::copy_n(&cache_[checked(indices[i]) * pair_bytes()], pair_bytes(), &batch[i * pair_bytes()]);
    }
    return;
  }
  const auto announced = std::find_if(prefetched_.begin(), prefetched_.end(), [&](const Prefetched& waiting) {
    return std::equal(indices.begin(), indices.end(), waiting.indices.begin(), waiting.indices.end());
  });
  std::future<std::vector<uint8_t>> decoded;
  if (announced != prefetched_.end()) {
    decoded = std::move(announced->bytes);
    prefetched_.erase(prefetched_.begin(), announced + 1);  // Those announced earlier were skipped.
  }
  const std::vector<uint8_t> bytes = decoded.valid() ? decoded.get() : decode(indices);
  std::copy(bytes.begin(), bytes.end(), batch.begin());
}

int64_t TrainingData::checked(int64_t index) const {
  if (index < 0 || index >= count()) fail("a data set of {} pairs has no pair {}", count(), index);
  return index;
}

Image TrainingData::planes_of(const Image& rgb, const Image& mask) const {
  return join_channels(resize(rgb, options_.size, options_.size), resize(mask, options_.size, options_.size));
}

std::vector<uint8_t> TrainingData::decode(std::span<const int64_t> indices) const {
  std::vector<uint8_t> bytes(indices.size() * pair_bytes());
  for_each_task(indices.size(), options_.threads, [&](size_t i) {
    const Pair& pair = set_.pairs[checked(indices[i])];
    const Image planes = planes_of(to_rgb(read_image(pair.image)), read_mask(pair));
    if (checksum(planes) != checksums_[indices[i]]) fail("{} or its mask has changed since training began", pair.image);
    std::copy(planes.pixels.begin(), planes.pixels.end(), &bytes[i * pair_bytes()]);
  });
  return bytes;
}

}  // namespace fovea
