#include "fovea/data/findings.h"

#include "fovea/base/error.h"

namespace fovea {

void Findings::add(size_t pair, std::string line) {
  const std::scoped_lock lock(mutex_);
  lines_.emplace(pair, std::move(line));
}

Image Findings::attempt(size_t pair, const std::function<Image()>& read) {
  try {
    return read();
  } catch (const Error& error) {
    add(pair, error.what());
    return {};
  }
}

void Findings::append_to(std::vector<std::string>& lines) const {
  for (const auto& [pair, line] : lines_) lines.push_back(line);
}

}  // namespace fovea
