#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fovea/base/file.h"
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
  TrainingData(DataSet set, const TrainingDataOptions& options);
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
  void prefetch(std::span<const int64_t> indices);

  // Fills `batch`, [indices.size(), size, size, 4].
  void read(std::span<const int64_t> indices, std::span<uint8_t> batch);

 private:
  int64_t checked(int64_t index) const;
  Image planes_of(const Image& rgb, const Image& mask) const;
  std::vector<uint8_t> decode(std::span<const int64_t> indices) const;

  DataSet set_;
  TrainingDataOptions options_;
  std::unique_ptr<uint8_t[]> cache_;
  std::vector<uint32_t> checksums_;
  std::string fingerprint_;
  // By the batch's indices. It comes last, so that its threads end before what they read is destroyed.
  std::multimap<std::vector<int64_t>, std::future<std::vector<uint8_t>>> prefetched_;
};

}  // namespace fovea
