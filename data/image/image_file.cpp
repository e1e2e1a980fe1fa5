#include "fovea/data/image/image_file.h"

#include <climits>
#include <utility>

#include "fovea/base/text.h"
#include "fovea/data/image/codecs/codecs.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;
using namespace codecs;
using namespace std::string_view_literals;

Decoder* decoder_for(std::string_view bytes) {
  if (bytes.empty()) fail("the file is empty");
  if (bytes.size() > INT_MAX) fail("the file is over the limit of 2 GiB");
  const std::string_view first = bytes.substr(0, 4);
  if (first.starts_with("\xff\xd8")) return decode_jpeg;
  if (bytes.starts_with(kPngSignature)) return decode_png;
  if (first == "RIFF" && slice(bytes, 8, 4) == "WEBP") return decode_webp;
  if (slice(bytes, 4, 4) == "ftyp") return decode_heif;
  if (first == "II*\0"sv || first == "MM\0*"sv || first == "II+\0"sv || first == "MM\0+"sv) return decode_tiff;
  if (first == "GIF8") return decode_gif;
  if (first.starts_with("BM") && little_endian(bytes, 14, 4) < 256) return decode_bmp;
  if (first >= "P1" && first < "P7") return decode_pnm;
  if (bytes.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer: fetch the image with `git lfs pull`");
  }
  fail("not a JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF, BMP or PNM image");
}

Decoded decode(std::string_view bytes, const std::string& name, Wanted wanted) try {
  Decoded decoded = decoder_for(bytes)(bytes, wanted);
  if (decoded.orientation < 1 || decoded.orientation > 8) decoded.orientation = 1;
  if (wanted != Wanted::kOrientation) decoded.image = turn_upright(std::move(decoded.image), decoded.orientation);
  if (decoded.orientation >= 5) std::swap(decoded.tags.dpi_x, decoded.tags.dpi_y);
  // A grey or CMYK profile does not describe the RGB that Fovea gives.
  if (slice(decoded.tags.profile, 16, 4) != "RGB ") decoded.tags.profile.clear();
  return decoded;
} catch (const Error& error) {
  fail("{}: {}", name, error.what());
}

Decoded read(const fs::path& path, Wanted wanted) { return decode(MappedFile(path).bytes(), path, wanted); }

}  // namespace

Photo read_photo(const fs::path& path) { return decode_photo(MappedFile(path).bytes(), path); }

Photo decode_photo(std::string_view bytes, const std::string& name) {
  Decoded decoded = decode(bytes, name, Wanted::kPicture);
  Image alpha = decoded.image.has_alpha() ? channel_of(decoded.image, decoded.image.channels - 1) : Image();
  return {to_rgb(std::move(decoded.image)), std::move(alpha), std::move(decoded.tags)};
}

Image read_image(const fs::path& path) { return read(path, Wanted::kPicture).image; }

Levels read_levels(const fs::path& path) {
  Decoded decoded = read(path, Wanted::kLevels);
  return {std::move(decoded.image), decoded.lossy, std::move(decoded.palette)};
}

int stored_orientation(const fs::path& path) { return read(path, Wanted::kOrientation).orientation; }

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

bool has_image_extension(const fs::path& path) {
  constexpr std::array kOnlyRead = {".mpo", ".heic", ".heif", ".hif", ".avif", ".tif", ".tiff",
                                    ".gif", ".bmp",  ".pnm",  ".ppm", ".pgm",  ".pbm"};
  return format_named_by(path) || std::count(kOnlyRead.begin(), kOnlyRead.end(), lower_case(path.extension())) > 0;
}

std::optional<ImageFormat> format_named_by(const fs::path& path) {
  const std::string ending = lower_case(path.extension());
  if (ending == ".png") return ImageFormat::kPng;
  if (ending == ".webp") return ImageFormat::kWebp;
  if (ending == ".jpg" || ending == ".jpeg" || ending == ".jpe" || ending == ".jfif") return ImageFormat::kJpeg;
  return {};
}

std::string encode_image(const Image& image, ImageFormat format, const ImageTags& tags) {
  constexpr int kPhotoQuality = 95;
  if (format == ImageFormat::kJpeg) return encode_jpeg(image, kPhotoQuality, tags);
  return format == ImageFormat::kWebp ? encode_webp(image, tags) : encode_png(image, tags);
}

}  // namespace fovea
