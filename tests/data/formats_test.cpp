// The formats other than JPEG, PNG and WebP, which photo_test.cpp has.

#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "fovea/base/file.h"
#include "fovea/data/image/image_file.h"
#include "tests/data/encoders.h"
#include "tests/support/scratch_folder.h"

#ifdef FOVEA_HEIF
#include <libheif/heif.h>
#endif
#ifdef FOVEA_TIFF
#include <tiffio.h>
#endif

namespace fovea::testing {
namespace {

using doctest::Contains;
using namespace std::string_literals;
using Bytes = std::vector<uint8_t>;

Bytes reds_of(const std::string& file) { return channel_of(decode_photo(file).rgb, 0).pixels; }

void check_truncation(const std::string& file, size_t from, size_t to) {
  for (size_t length = from; length < to; ++length) {
    CAPTURE(length);
    CHECK_THROWS_WITH(decode_photo(file.substr(0, length)), Contains("truncated"));
  }
}

TEST_CASE("PNM is read as text and as bytes, on the scale of its largest value") {
  const Image rgb = gradient(7, 5, 3);
  const std::string ppm = "P6\n# a comment\n7 5\n255\n" + std::string(rgb.pixels.begin(), rgb.pixels.end());
  CHECK(decode_photo(ppm).rgb == rgb);
  check_truncation(ppm, 2, ppm.size());
  CHECK(decode_photo("P3 1 1 255 1 20 255\n").rgb.pixels == Bytes{1, 20, 255});
  CHECK(reds_of("P2 3 1 15\n0 5\n15\n") == Bytes{0, 85, 255});
  CHECK(reds_of("P5 2 1 65535\n\x12\xfe\xff\x01") == Bytes{0x12, 0xff});
  CHECK(reds_of("P5 2 1 1\n\0\1"s) == Bytes{0, 255});
  CHECK(reds_of("P1 3 1\n101\n") == Bytes{0, 255, 0});
  CHECK(reds_of("P4 2 2\n\x80\x40") == Bytes{0, 255, 255, 0});
  CHECK_THROWS_WITH(decode_photo("P5 20000 20000 255\n"), Contains("over the limit"));
}

TEST_CASE("a BMP is read with a gap before its pixels, and with run lengths") {
  std::string gapped = bmp_file(gradient(21, 13, 3));
  gapped.insert(54, 1024, 'x').replace(10, 4, little_endian(54 + 1024, 4));
  CHECK(decode_photo(gapped).rgb == gradient(21, 13, 3));

  // 5 x 2 with three greys. The bottom row comes first.
  const auto run_lengths = [](int depth, const std::string& runs) {
    std::string header = bmp_file(Image(5, 2, 3)).substr(0, 54);
    header.replace(10, 4, little_endian(66, 4))
        .replace(28, 6, little_endian(depth, 2) + little_endian(depth == 8 ? 1 : 2, 4));
    return header + "\0\0\0\0\7\7\7\0\11\11\11\0"s + runs;
  };
  const std::string eight = run_lengths(8, "\0\3\1\2\1\0\2\2\0\0\0\2\3\0\2\1\0\1"s);
  CHECK(reds_of(eight) == Bytes{0, 0, 0, 7, 7, 7, 9, 7, 9, 9});
  check_truncation(eight, 8, eight.size());
  CHECK(reds_of(run_lengths(4, "\5\x12\0\0\0\3\x21\x20\0\1"s)) == Bytes{9, 7, 9, 0, 0, 7, 9, 7, 9, 7});
}

TEST_CASE("a GIF gives its first picture, with its transparency") {
  // With 7-bit indices every code is one byte: 0x80 clears the table, and 0x81 ends the picture.
  const auto picture = [](const std::string& indices) { return ",\0\0\0\0\3\0\1\0\0\7\5\x80"s + indices + "\x81\0"s; };
  const std::string first = "GIF89a\3\0\1\0\x81\0\0"s + "abcdefghijkl" + "!\xf9\4\1\0\0\2\0"s + picture("\3\1\2");
  const Photo photo = decode_photo(first + picture("\1\1\1") + ";");
  CHECK(crop(photo.rgb, {0, 0, 2, 1}).pixels == Bytes{'j', 'k', 'l', 'd', 'e', 'f'});
  CHECK(photo.alpha.pixels == Bytes{255, 255, 0});
  check_truncation(first, 4, first.size());
}

#ifdef FOVEA_TIFF
// Writes `samples` as one strip, or as whatever `write` chooses.
template <typename Sample>
std::string tiff_file(const std::vector<Sample>& samples, int width, int channels,
                      const std::function<void(TIFF*)>& set = {}, const std::function<void(TIFF*)>& write = {}) {
  const ScratchFolder folder;
  TIFF* tiff = TIFFOpen((folder / "a.tif").c_str(), "w");
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, width);
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, static_cast<int>(samples.size() / width / channels));
  TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, channels);
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, static_cast<int>(8 * sizeof(Sample)));
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, channels < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
  TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_LZW);
  if (set) set(tiff);
  std::vector<Sample> copy = samples;
  write ? write(tiff) : void(TIFFWriteEncodedStrip(tiff, 0, copy.data(), copy.size() * sizeof(Sample)));
  TIFFClose(tiff);
  return read_file(folder / "a.tif");
}

TEST_CASE("a TIFF is read upright, from strips, tiles and planes, with its tags") {
  const Image rgb = gradient(37, 21, 3);
  const std::string profile = icc_profile("RGB ");
  for (int orientation = 1; orientation <= 8; ++orientation) {
    CAPTURE(orientation);
    const Image stored = as_stored(rgb, orientation);
    const Photo photo = decode_photo(tiff_file(stored.pixels, stored.width, 3, [&](TIFF* tiff) {
      TIFFSetField(tiff, TIFFTAG_ORIENTATION, orientation);
      TIFFSetField(tiff, TIFFTAG_ICCPROFILE, static_cast<uint32_t>(profile.size()), profile.data());
      for (const int tag : {TIFFTAG_XRESOLUTION, TIFFTAG_YRESOLUTION}) TIFFSetField(tiff, tag, 300.0);
    }));
    CHECK(photo.rgb == rgb);
    CHECK(photo.tags.profile == profile);
    CHECK(photo.tags.dpi_y == 300);
    // libtiff converts this kind itself, and must not turn it too.
    Bytes inks = channel_of(stored, 0).pixels;
    for (uint8_t& ink : inks) ink = 255 - ink;
    CHECK(reds_of(tiff_file(inks, stored.width, 1, [&](TIFF* tiff) {
            TIFFSetField(tiff, TIFFTAG_ORIENTATION, orientation);
            TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISWHITE);
          })) == channel_of(rgb, 0).pixels);
  }
  const auto set_tiles = [](TIFF* tiff) {
    for (const int tag : {TIFFTAG_TILEWIDTH, TIFFTAG_TILELENGTH}) TIFFSetField(tiff, tag, 16);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_SEPARATE);
  };
  const Image padded = gradient(48, 32, 3);
  const auto write_tiles = [&](TIFF* tiff) {
    for (int i = 0; i < 18; ++i) {
      Image tile = crop(channel_of(padded, i / 6), {i % 3 * 16, i / 3 % 2 * 16, 16, 16});
      TIFFWriteEncodedTile(tiff, i, tile.pixels.data(), 256);
    }
  };
  CHECK(decode_photo(tiff_file(rgb.pixels, 37, 3, set_tiles, write_tiles)).rgb == crop(padded, {0, 0, 37, 21}));
  const std::string file = tiff_file(Bytes{1, 2, 3}, 3, 1);
  check_truncation(file, 4, file.size());
}

TEST_CASE("a TIFF's alpha and its deep samples keep their meaning") {
  for (const uint16_t kind : {EXTRASAMPLE_UNASSALPHA, EXTRASAMPLE_ASSOCALPHA}) {
    const Photo photo = decode_photo(tiff_file(
        Bytes{10, 21, 30, 51}, 1, 4, [&](TIFF* tiff) { TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &kind); }));
    CHECK(photo.rgb.pixels == (kind == EXTRASAMPLE_UNASSALPHA ? Bytes{10, 21, 30} : Bytes{50, 105, 150}));
    CHECK(photo.alpha.pixels == Bytes{51});
  }
  CHECK(reds_of(tiff_file(std::vector<uint16_t>{0x1234, 0xffff}, 2, 1)) == Bytes{0x12, 255});
  CHECK(reds_of(tiff_file(std::vector<float>{-1, 0.2F, 1}, 3, 1, [](TIFF* tiff) {
          TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_IEEEFP);
        })) == Bytes{0, 51, 255});
  for (const int kind : {SAMPLEFORMAT_INT, SAMPLEFORMAT_IEEEFP}) {
    const auto set_kind = [&](TIFF* tiff) { TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, kind); };
    CHECK_THROWS_WITH(reds_of(tiff_file(std::vector<uint16_t>{0x3c00}, 1, 1, set_kind)), Contains("must be unsigned"));
  }
  const ScratchFolder folder;
  for (const std::string& labels :
       {tiff_file(std::vector<uint16_t>{0, 1, 2}, 3, 1), tiff_file(std::vector<int32_t>{0, 1, 2}, 3, 1)}) {
    write_file(folder / "labels.tif", labels);
    CHECK(read_levels(folder / "labels.tif").image.pixels == Bytes{0, 1, 2});
  }
}
#else
TEST_CASE("a build without TIFF names the package") {
  CHECK_THROWS_WITH(decode_photo(exif_block(1)), Contains("no TIFF: use PNG or JPEG, or install libtiff-dev"));
}
#endif

#ifdef FOVEA_HEIF
// Gives nothing if this libheif has no encoder for the format.
std::string heif_file(const Image& image, heif_compression_format format, int orientation) {
  heif_init(nullptr);
  if (heif_have_encoder_for_format(format) == 0) return {};
  heif_context* context = heif_context_alloc();
  heif_encoder* encoder = nullptr;
  heif_context_get_encoder_for_format(context, format, &encoder);
  heif_encoder_set_lossy_quality(encoder, 95);
  heif_image* picture = nullptr;
  const heif_chroma layout = image.has_alpha() ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
  heif_image_create(image.width, image.height, heif_colorspace_RGB, layout, &picture);
  heif_image_add_plane(picture, heif_channel_interleaved, image.width, image.height, 8);
  int stride = 0;
  uint8_t* rows = heif_image_get_plane(picture, heif_channel_interleaved, &stride);
  for (int y = 0; y < image.height; ++y) std::memcpy(rows + y * stride, image.at(0, y), image.width * image.channels);
  const std::string profile = icc_profile("RGB "), exif = exif_block(orientation);
  heif_image_set_raw_color_profile(picture, "prof", profile.data(), profile.size());
  // Like a phone, this gives the turn both to the container and in EXIF.
  heif_encoding_options* options = heif_encoding_options_alloc();
  options->image_orientation = static_cast<heif_orientation>(orientation);
  heif_image_handle* handle = nullptr;
  CHECK(heif_context_encode_image(context, picture, encoder, options, &handle).code == heif_error_Ok);
  heif_context_add_exif_metadata(context, handle, exif.data(), static_cast<int>(exif.size()));
  const ScratchFolder folder;
  heif_context_write_to_file(context, (folder / "a.heic").c_str());
  heif_image_handle_release(handle);
  heif_encoding_options_free(options);
  heif_image_release(picture);
  heif_encoder_release(encoder);
  heif_context_free(context);
  return read_file(folder / "a.heic");
}

TEST_CASE("HEIC and AVIF are read, turned once, with their alpha and their profile") {
  constexpr int kLoss = 8;
  const Image rgb = gradient(96, 64, 3), rgba = gradient(96, 64, 4);
  for (const heif_compression_format format : {heif_compression_HEVC, heif_compression_AV1}) {
    CAPTURE(format);
    const std::string file = heif_file(as_stored(rgb, 6), format, 6);
    WARN_MESSAGE(!file.empty(), "libheif has no encoder with which to make the file");
    if (file.empty()) continue;
    CHECK(difference(decode_photo(file).rgb, rgb) <= kLoss);
    CHECK(decode_photo(file).tags.profile == icc_profile("RGB "));
    check_truncation(file, file.size() - 3, file.size());
    CHECK(difference(decode_photo(heif_file(rgba, format, 1)).alpha, channel_of(rgba, 3)) <= kLoss);
  }
  CHECK_THROWS_WITH(decode_photo(big_endian(16, 4) + "ftypheic0000"), Contains("HEIC or AVIF image cannot be decoded"));
}
#else
TEST_CASE("a build without HEIC and AVIF names the package") {
  CHECK_THROWS_WITH(decode_photo(big_endian(16, 4) + "ftypheic0000"),
                    Contains("no HEIC or AVIF: use PNG or JPEG, or install libheif-dev"));
}
#endif

}  // namespace
}  // namespace fovea::testing
