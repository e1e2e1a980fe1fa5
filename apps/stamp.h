#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "fovea/data/image/image_file.h"

namespace fovea {

// A line of text in each of fovea-predict's outputs, by which a rerun knows which files it may skip or replace.
struct Stamp {
  bool is_cut_out = false;
  std::string source;  // A checksum of the photo, the model and the flags. A file from write_png has none.

  bool operator==(const Stamp&) const = default;
};

// `file` must be as encode_image gave it.
std::string stamped(std::string file, ImageFormat format, const Stamp& stamp);

// Gives nothing unless Fovea wrote the file, and no other program has saved it since.
std::optional<Stamp> read_stamp(const std::filesystem::path& path);

}  // namespace fovea
