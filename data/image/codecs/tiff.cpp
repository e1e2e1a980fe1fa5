#include <bit>
#include <cmath>
#include <cstdio>

#include "fovea/base/lists.h"
#include "fovea/data/image/codecs/codecs.h"

#ifdef FOVEA_TIFF
#include <tiffio.h>
#endif

namespace fovea::codecs {

#ifdef FOVEA_TIFF
namespace {

// A TIFF file in memory, open at its first picture.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes) {
    const Owned<TIFFOpenOptions> options(TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_message, this);
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t self) -> toff_t { return static_cast<TiffFile*>(self)->bytes_.size(); };
    tiff_ = {TIFFClientOpenExt("", "r", this, read, read, seek, close, size, nullptr, nullptr, options.get()),
             TIFFClose};
    check(tiff_ != nullptr);
  }

  TIFF* get() const { return tiff_.get(); }

  void check(bool succeeded) const {
    if (ran_out_) fail_truncated();
    if (!succeeded) fail("the TIFF image cannot be decoded ({})", message_.data());
  }

  // A tag's value, or its default, or else 0. `Value` must be the type that libtiff has for the tag.
  template <typename Value = uint16_t>
  Value field(uint32_t tag) const {
    Value value{};
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  std::string_view block(uint32_t tag) const {
    uint32_t length = 0;
    const char* data = nullptr;
    TIFFGetField(get(), tag, &length, &data);
    return {data, length};
  }

 private:
  static int keep_message(TIFF*, void* self, const char*, const char* format, va_list values) {
    auto& message = static_cast<TiffFile*>(self)->message_;
    std::vsnprintf(message.data(), message.size(), format, values);
    return 1;
  }

  static tmsize_t read(thandle_t self, void* out, tmsize_t length) {
    TiffFile& file = *static_cast<TiffFile*>(self);
    const auto copied = static_cast<tmsize_t>(slice(file.bytes_, file.at_).copy(static_cast<char*>(out), length));
    file.at_ += copied;
    file.ran_out_ |= copied < length;
    return copied;
  }

  static toff_t seek(thandle_t self, toff_t offset, int from) {
    TiffFile& file = *static_cast<TiffFile*>(self);
    return file.at_ = offset + (from == SEEK_SET ? 0 : from == SEEK_CUR ? file.at_ : file.bytes_.size());
  }

  std::string_view bytes_;
  size_t at_ = 0;
  bool ran_out_ = false;
  std::array<char, 1024> message_{};
  Owned<TIFF> tiff_;
};

// Grey or RGB samples as the file has them, gathered from its strips or tiles. Channels past `channels` are left out.
template <typename Sample>
std::vector<Sample> read_samples(const TiffFile& file, size_t width, size_t height, size_t channels) {
  TIFF* tiff = file.get();
  const bool tiled = TIFFIsTiled(tiff) != 0, planar = file.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const size_t block_width = tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH) : width;
  const size_t block_height = tiled ? file.field<uint32_t>(TIFFTAG_TILELENGTH)
                                    : std::min<size_t>(height, file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP));
  check_size(block_width, block_height);
  const size_t step = planar ? 1 : file.field(TIFFTAG_SAMPLESPERPIXEL), taken = planar ? 1 : channels;
  std::vector<Sample> samples(width * height * channels), block(block_width * block_height * step);
  for (size_t plane = 0; plane < channels; plane += taken) {
    for (size_t top = 0; top < height; top += block_height) {
      for (size_t left = 0; left < width; left += block_width) {
        const uint32_t index = tiled ? TIFFComputeTile(tiff, left, top, 0, plane) : TIFFComputeStrip(tiff, top, plane);
        const auto read = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
        file.check(read(tiff, index, block.data(), block.size() * sizeof(Sample)) >= 0);
        for (size_t y = 0; y < std::min(block_height, height - top); ++y) {
          for (size_t x = 0; x < std::min(block_width, width - left); ++x) {
            std::copy_n(&block[(y * block_width + x) * step], taken,
                        &samples[((top + y) * width + left + x) * channels + plane]);
          }
        }
      }
    }
  }
  return samples;
}

// TIFF gives 32-bit samples no range, so they get the smallest usual one that holds them all: to 1, 255 or 65535.
template <typename Sample>
std::vector<uint16_t> fit_16_bits(const std::vector<Sample>& samples) {
  const double largest = *std::max_element(samples.begin(), samples.end());
  const double scale = std::is_floating_point_v<Sample> && largest < 2 ? 65535 : largest < 256 ? 257 : 1;
  return mapped(samples, [&](Sample x) -> uint16_t { return x > 0 ? std::lround(std::min(x * scale, 65535.0)) : 0; });
}

// Every other kind: palettes, fewer than 8 bits, CMYK, YCbCr and Lab. libtiff converts them to 8-bit RGBA.
Image read_converted(const TiffFile& file, int width, int height) {
  static_assert(std::endian::native == std::endian::little, "libtiff packs a pixel into a number, red lowest");
  Image rgba(width, height, 4);
  // Asking for the file's own orientation leaves the pixels as they are stored.
  file.check(TIFFReadRGBAImageOriented(file.get(), width, height, reinterpret_cast<uint32_t*>(rgba.pixels.data()),
                                       file.field(TIFFTAG_ORIENTATION), 1) != 0);
  return rgba;
}

Image read_pixels(const TiffFile& file, int width, int height, Wanted wanted) {
  const int model = file.field(TIFFTAG_PHOTOMETRIC), bits = file.field(TIFFTAG_BITSPERSAMPLE);
  const int colours = model == PHOTOMETRIC_RGB ? 3 : 1, stored = file.field(TIFFTAG_SAMPLESPERPIXEL);
  uint16_t extras = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
  const bool has_alpha = extras > 0 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
  const int channels = colours + (has_alpha ? 1 : 0);
  const bool is_plain = (model == PHOTOMETRIC_RGB || model == PHOTOMETRIC_MINISBLACK) && stored >= channels;
  if (!is_plain || (bits != 8 && bits != 16 && bits != 32)) return to_rgb(read_converted(file, width, height));

  if (const int kind = file.field(TIFFTAG_SAMPLEFORMAT);
      bits < 32 && (kind == SAMPLEFORMAT_INT || kind == SAMPLEFORMAT_IEEEFP)) {
    fail("a TIFF's {}-bit samples must be unsigned whole numbers: save it so, or with 32 bits", bits);
  }
  Image image;
  if (bits == 8) {
    image = Image(width, height, channels);
    image.pixels = read_samples<uint8_t>(file, width, height, channels);
  } else if (bits == 16) {
    image = from_16_bits(read_samples<uint16_t>(file, width, height, channels), width, channels, wanted);
  } else if (file.field(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_IEEEFP) {
    image = from_16_bits(fit_16_bits(read_samples<float>(file, width, height, channels)), width, channels, wanted);
  } else {
    image = from_16_bits(fit_16_bits(read_samples<int32_t>(file, width, height, channels)), width, channels, wanted);
  }
  if (has_alpha && kinds[0] == EXTRASAMPLE_ASSOCALPHA) divide_by_alpha(image);
  return image;
}

}  // namespace

Decoded decode_tiff(std::string_view bytes, Wanted wanted) {
  const TiffFile file(bytes);
  const auto width = file.field<uint32_t>(TIFFTAG_IMAGEWIDTH), height = file.field<uint32_t>(TIFFTAG_IMAGELENGTH);
  check_size(width, height);
  uint16_t orientation = 0;
  TIFFGetField(file.get(), TIFFTAG_ORIENTATION, &orientation);
  Decoded decoded{.orientation = orientation, .lossy = file.field(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG};
  read_metadata(decoded, {}, file.block(TIFFTAG_XMLPACKET));
  decoded.tags.profile = file.block(TIFFTAG_ICCPROFILE);
  if (const int unit = file.field(TIFFTAG_RESOLUTIONUNIT); unit != RESUNIT_NONE) {
    set_resolution(decoded.tags, file.field<float>(TIFFTAG_XRESOLUTION), file.field<float>(TIFFTAG_YRESOLUTION),
                   unit == RESUNIT_CENTIMETER);
  }
  if (wanted != Wanted::kOrientation) decoded.image = read_pixels(file, width, height, wanted);
  return decoded;
}
#else
Decoded decode_tiff(std::string_view, Wanted) { fail_without_library("TIFF", "libtiff-dev", "FOVEA_TIFF"); }
#endif

}  // namespace fovea::codecs
