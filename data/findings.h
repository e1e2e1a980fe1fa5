#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "fovea/data/image/image.h"

namespace fovea {

// Lines that threads report about a set's pairs, kept in the order of the pairs.
class Findings {
 public:
  void add(size_t pair, std::string line);

  // What `read` returns; if it fails, an empty image, and its message is added.
  Image attempt(size_t pair, const std::function<Image()>& read);

  void append_to(std::vector<std::string>& lines) const;

 private:
  std::mutex mutex_;
  std::multimap<size_t, std::string> lines_;
};

}  // namespace fovea
