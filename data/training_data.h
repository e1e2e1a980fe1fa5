#pragma once

#include <future>

#include "fovea/base/file.h"
#include "fovea/base/workers.h"
#include "fovea/data/data_set.h"

namespace fovea {

struct TrainingDataOptions {
  int size = 256;
  int64_t cache_bytes = int64_t{4} << 30;  // A set that needs more is streamed from its files.
};

// A data set at the training size. Each pair is [size, size, 4] bytes: red, green, blue and mask. The bytes are the
// same whether they are cached or streamed.
class TrainingData {
 public:
  // Reads the whole set once, and fails as check_data_set does.
  TrainingData(DataSet set, const TrainingDataOptions& options)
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

  TrainingData(TrainingData&&) = delete;

  const DataSet& set() const { return set_; }
  int64_t count() const { return static_cast<int64_t>(set_.pairs.size()); }
  int64_t pair_bytes() const { return int64_t{4} * options_.size * options_.size; }
  bool streamed() const { return !cache_; }

  // As `fingerprint(set())`, from the time when the set was read.
  const std::string& fingerprint() const { return fingerprint_; }
  // Of the decoded pairs. Checkpoints of format version 1 hold this in place of a checksum of the files.
  uint32_t pixel_checksum() const { return checksum(checksums_); }

  // Announces a batch that `read` will be asked for, so that worker threads decode it meanwhile. It does nothing unless
  // the set is streamed.
  void prefetch(std::span<const int64_t> indices) {
    const std::vector<int64_t> kept(indices.begin(), indices.end());
    if (streamed()) prefetched_.emplace(kept, std::async(std::launch::async, [this, kept] { return decode(kept); }));
  }

  // Fills `batch`, [indices.size(), size, size, 4].
  void read(std::span<const int64_t> indices, std::span<uint8_t> batch) {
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

 private:
  int64_t checked(int64_t index) const {
    if (index < 0 || index >= count()) fail("a data set of {} pairs has no pair {}", count(), index);
    return index;
  }

  Image planes_of(const Image& rgb, const Image& mask) const {
    return join_channels(resize(rgb, options_.size, options_.size), resize(mask, options_.size, options_.size));
  }

  std::vector<uint8_t> decode(std::span<const int64_t> indices) const {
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

  DataSet set_;
  TrainingDataOptions options_;
  std::unique_ptr<uint8_t[]> cache_;
  std::vector<uint32_t> checksums_;
  std::string fingerprint_;
  // By the batch's indices. It comes last, so that its threads end before what they read is destroyed.
  std::multimap<std::vector<int64_t>, std::future<std::vector<uint8_t>>> prefetched_;
};

}  // namespace fovea
