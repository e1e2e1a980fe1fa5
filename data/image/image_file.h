#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "fovea/data/image/image.h"

// Reading and writing pictures; docs/photos.md lists the formats. Every function here may be called from any thread.

namespace fovea {

// A file that claims more is refused from its header.
constexpr int64_t kMaxPixels = 250'000'000;

// What a file says about how to show its pixels. Nothing else of a photo's metadata is kept.
struct ImageTags {
  std::string profile;  // An ICC profile for RGB. Empty means sRGB.
  double dpi_x = 0;     // Pixels to the inch, or 0 if the file does not say.
  double dpi_y = 0;
};

struct Photo {
  Image rgb;
  Image alpha;  // Empty if the file has none.
  ImageTags tags;
};

// The readers tell the format from the content, and turn the picture upright. Their errors name the file and the cause.
Photo read_photo(const std::filesystem::path& path);
// From a file's bytes in memory. Errors call it `name`.
Photo decode_photo(std::string_view bytes, const std::string& name = "the photo");

// With the channels that the file has. A palette is expanded to RGB or RGBA.
Image read_image(const std::filesystem::path& path);

struct Levels {
  Image image;
  bool lossy = false;           // Whether compression may have changed the values.
  std::vector<Colour> palette;  // A PNG's, if it has one. People know their classes by the numbers in it.
};

// As read_image, for masks. A 16-bit file whose values all fit in 8 bits keeps them: they are no very dark greys.
Levels read_levels(const std::filesystem::path& path);

// The turn that makes the file's stored pixels upright, as EXIF numbers it: 1 (none) to 8. No pixels are decoded.
int stored_orientation(const std::filesystem::path& path);
Image turn_upright(Image stored, int orientation);

// Whether the extension, in any letter case, is that of a format that Fovea knows. That includes the formats that this
// build lacks, so that such files are reported and not passed over.
bool has_image_extension(const std::filesystem::path& path);

// The formats that Fovea writes.
enum class ImageFormat { kPng, kWebp, kJpeg };
// The one that the extension stands for, if any.
std::optional<ImageFormat> format_named_by(const std::filesystem::path& path);

std::string encode_png(const Image& image, const ImageTags& tags = {});
// Lossless. The format has no field for the resolution.
std::string encode_webp(const Image& image, const ImageTags& tags = {});
// Fails on an image with alpha.
std::string encode_jpeg(const Image& image, int quality = 85, const ImageTags& tags = {});
std::string encode_image(const Image& image, ImageFormat format, const ImageTags& tags = {});

// Replaces the file in one step, so that no reader sees half of it. The file names Fovea as its software.
void write_png(const std::filesystem::path& path, const Image& image);

}  // namespace fovea
