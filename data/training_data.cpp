#include "fovea/data/training_data.h"

#include <algorithm>

#include "fovea/base/workers.h"

namespace fovea {

TrainingData::TrainingData(DataSet set, const TrainingDataOptions& options)
    : set_(std::move(set)), options_(options), checksums_(set_.pairs.size()) {
  // Not zeroed: one thread would take about as long over that as sixteen take to decode the set.
  if (count() * pair_bytes() <= options_.cache_bytes) cache_.reset(new uint8_t[count() * pair_bytes()]);
  check_data_set(set_, [&](size_t i, const Image& rgb, const Image& mask) {
    const Image planes = planes_of(rgb, mask);
    checksums_[i] = checksum(planes.pixels);
    if (cache_) std::ranges::copy(planes.pixels, &cache_[i * pair_bytes()]);
  });
  fingerprint_ = fovea::fingerprint(set_);
}

void TrainingData::prefetch(std::span<const int64_t> indices) {
  const std::vector<int64_t> kept(indices.begin(), indices.end());
  if (streamed()) prefetched_.emplace(kept, std::async(std::launch::async, [this, kept] { return decode(kept); }));
}

void TrainingData::read(std::span<const int64_t> indices, std::span<uint8_t> batch) {
  if (batch.size() != indices.size() * pair_bytes()) {
    fail("a batch of {} pairs takes {} bytes, not {}", indices.size(), indices.size() * pair_bytes(), batch.size());
  }
  if (streamed()) {
    const auto announced = prefetched_.extract(std::vector(indices.begin(), indices.end()));
    std::ranges::copy(announced ? announced.mapped().get() : decode(indices), batch.begin());
    return;
  }
  for (size_t i = 0; i < indices.size(); ++i) {
    std::copy_n(&cache_[checked(indices[i]) * pair_bytes()], pair_bytes(), &batch[i * pair_bytes()]);
  }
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
  for_each_task(indices.size(), 0, [&](size_t i) {
    const Pair& pair = set_.pairs[checked(indices[i])];
    const Image planes = planes_of(to_rgb(read_image(pair.image)), read_mask(pair));
    if (checksum(planes.pixels) != checksums_[indices[i]])
      fail("{} or its mask has changed since training began", pair.image);
    std::ranges::copy(planes.pixels, &bytes[i * pair_bytes()]);
  });
  return bytes;
}

}  // namespace fovea
