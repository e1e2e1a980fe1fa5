#pragma once

#include <filesystem>
#include <string>

#include "fovea/data/image/image.h"

namespace fovea {

// A file that claims more is refused from its header.
constexpr int64_t kMaxPixels = 250'000'000;

// Reads JPEG, PNG, WebP or BMP, told apart by content, and turns it upright. The image has the channels that the file
// has. Any error names the file and the cause. Every function here may be called from any thread.
Image read_image(const std::filesystem::path& path);

struct Levels {
  Image image;
  bool lossy = false;
};

// As read_image, for masks. A 16-bit file whose values all fit in 8 bits keeps them: they are no very dark greys.
Levels read_levels(const std::filesystem::path& path);

struct Photo {
  Image rgb;
  Image alpha;  // Empty if the file has none.
};

Photo read_photo(const std::filesystem::path& path);

std::string encode_png(const Image& image);
std::string encode_jpeg(const Image& image, int quality = 85);

// Replaces the file in one step, so that no reader sees half of it. The file names Fovea as its software.
void write_png(const std::filesystem::path& path, const Image& image);
bool is_from_write_png(const std::filesystem::path& path);

}  // namespace fovea
