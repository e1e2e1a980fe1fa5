#include "fovea/data/image/image_file.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>

#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "fovea/data/image/image_header.h"

#ifdef FOVEA_WEBP
#include <webp/decode.h>
#endif

// Static, so that a program with its own copy of stb_image still links.
#ifndef __clang_analyzer__
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#endif
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
// Zeroed, because stb hands back whatever a damaged JPEG left unwritten, which would be old contents of the heap.
#define STBI_MALLOC(size) std::calloc(size, 1)
#define STBI_REALLOC std::realloc
#define STBI_FREE std::free
#include <stb_image.h>

namespace fovea {
namespace {

// Enough to hold the sizes of any usual file, so that a huge one is refused before it is read.
constexpr size_t kHeadBytes = 1 << 20;

enum class Depth16 { kScale, kKeepSmall };

template <typename Sample>
using StbPixels = std::unique_ptr<Sample, void (*)(void*)>;

void check_size(const ImageHeader& header) {
  if (static_cast<double>(header.width) * static_cast<double>(header.height) > kMaxPixels) {
    fail("{} x {} pixels is over the limit of {} megapixels", header.width, header.height, kMaxPixels / 1'000'000);
  }
}

Image decode_with_stb(std::string_view bytes, Depth16 depth) {
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const int length = static_cast<int>(bytes.size());
  Image image;
  const auto load = [&](auto loader) {
    auto* samples = loader(data, length, &image.width, &image.height, &image.channels, 0);
    if (samples == nullptr) fail("the image cannot be decoded ({})", stbi_failure_reason());
    return StbPixels<std::remove_pointer_t<decltype(samples)>>(samples, stbi_image_free);
  };
  if (stbi_is_16_bit_from_memory(data, length) == 0) {
    const auto samples = load(stbi_load_from_memory);
    image.pixels.assign(samples.get(), samples.get() + image.area() * image.channels);
    return image;
  }
  const auto samples = load(stbi_load_16_from_memory);
  image.pixels.resize(image.area() * image.channels);
  const uint16_t *begin = samples.get(), *end = begin + image.pixels.size();
  const int shift = depth == Depth16::kKeepSmall && *std::max_element(begin, end) <= 255 ? 0 : 8;
  std::transform(begin, end, image.pixels.begin(), [&](uint16_t sample) { return sample >> shift; });
  return image;
}

Image decode_webp([[maybe_unused]] std::string_view bytes) {
#ifdef FOVEA_WEBP
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data, bytes.size(), &features) != VP8_STATUS_OK) fail("the WebP header is damaged");
  if (features.has_animation != 0) fail("an animated WebP is not read: save one frame as PNG");
  Image image(features.width, features.height, features.has_alpha != 0 ? 4 : 3);
  const auto decode = image.channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode(data, bytes.size(), image.pixels.data(), image.pixels.size(), image.width * image.channels) == nullptr) {
    fail("the WebP image cannot be decoded");
  }
  return image;
#else
  fail("this build reads no WebP: convert the file with `dwebp FILE -o photo.png`, or build with -DFOVEA_WEBP=ON");
#endif
}

Image turn_upright(Image stored, int orientation) {
  if (orientation == 1) return stored;
  const bool transposed = orientation >= 5;
  const bool right_to_left = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool bottom_up = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const ptrdiff_t channels = stored.channels, across = right_to_left ? -channels : channels;
  const ptrdiff_t down = (bottom_up ? -channels : channels) * stored.width;
  const ptrdiff_t x_step = transposed ? down : across, y_step = transposed ? across : down;
  const uint8_t* origin = stored.at(right_to_left ? stored.width - 1 : 0, bottom_up ? stored.height - 1 : 0);

  Image upright(transposed ? stored.height : stored.width, transposed ? stored.width : stored.height, stored.channels);
  constexpr int kStrip = 64;  // Keeps a transposed read in the cache.
  for (int left = 0; left < upright.width; left += kStrip) {
    const int right = std::min(left + kStrip, upright.width);
    for (int y = 0; y < upright.height; ++y) {
      uint8_t* out = upright.at(left, y);
      for (int x = left; x < right; ++x) {
        const uint8_t* in = origin + y * y_step + x * x_step;
        for (int c = 0; c < channels; ++c) *out++ = in[c];
      }
    }
  }
  return upright;
}

Levels read(const std::filesystem::path& path, Depth16 depth) {
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  try {
    if (bytes.size() > kHeadBytes) check_size(inspect_image(bytes.substr(0, kHeadBytes)));
    if (bytes.size() > INT_MAX) fail("the file is over the limit of 2 GiB");
    const ImageHeader header = inspect_image(bytes);
    check_size(header);
    if (!header.complete) fail("the file is truncated");
    if (header.width == 0 || header.height == 0) fail("the file holds no pixels");
    Image image = header.format == ImageFormat::kWebp ? decode_webp(bytes) : decode_with_stb(bytes, depth);
    return {turn_upright(std::move(image), header.orientation), header.format == ImageFormat::kJpeg};
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace

Image read_image(const std::filesystem::path& path) { return read(path, Depth16::kScale).image; }

Levels read_levels(const std::filesystem::path& path) { return read(path, Depth16::kKeepSmall); }

Photo read_photo(const std::filesystem::path& path) {
  Image image = read_image(path);
  Image alpha = image.has_alpha() ? channel_of(image, image.channels - 1) : Image();
  return {to_rgb(std::move(image)), std::move(alpha)};
}

}  // namespace fovea
