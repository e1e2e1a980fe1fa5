#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fovea/compiler/program.h"

namespace fovea::cuda {

// The memory that a step touches.
struct Footprint {
  using Range = std::span<const char>;

  // `buffers` are the addresses that a run binds.
  static Footprint of(const Step& step, std::span<void* const> buffers);

  void read(const void* address, size_t bytes) { reads.emplace_back(static_cast<const char*>(address), bytes); }
  void write(const void* address, size_t bytes) { writes.emplace_back(static_cast<const char*>(address), bytes); }
  // Whether it matters which of the two runs first.
  bool conflicts_with(const Footprint& other) const;

  std::vector<Range> reads, writes;
  bool collective = false;  // every rank must run these in the same order
};

// For each step, the earlier ones that must finish before it starts, less those that the others imply.
// Any order that keeps to these gives the result of the program's own.
std::vector<std::vector<int>> dependencies(std::span<const Footprint> steps);

}  // namespace fovea::cuda
