#include "tests/data/encoders.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include <jpeglib.h>
#include <libdeflate.h>

namespace fovea::testing {
namespace {

std::string png_row(const Image& image, const PngOptions& options, int y, int left, int step) {
  std::string row(1, '\0');
  int bits = 0;
  for (int x = left; x < image.width; x += step) {
    for (int c = 0; c < image.channels; ++c, bits += options.depth) {
      const int value = image.at(x, y)[c];
      if (options.depth == 16) {
        row += big_endian(value * options.scale, 2);
        continue;
      }
      if (bits % 8 == 0) row += '\0';
      row.back() = static_cast<char>(row.back() | value << (8 - options.depth - bits % 8));
    }
  }
  return row;
}

}  // namespace

Image gradient(int width, int height, int channels) {
  Image image(width, height, channels);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (int c = 0; c < channels; ++c)
        *(image.at(x, y) + c) = 10 + (140 - 40 * c) * x / width + (60 + 50 * c) * y / height;
    }
  }
  return image;
}

int difference(const Image& a, const Image& b) {
  if (!a.same_size(b) || a.channels != b.channels) return 256;
  int largest = 0;
  for (size_t i = 0; i < a.pixels.size(); ++i) largest = std::max(largest, std::abs(a.pixels[i] - b.pixels[i]));
  return largest;
}

std::string little_endian(uint32_t value, int length) {
  std::string bytes;
  for (int i = 0; i < length; ++i) bytes += static_cast<char>(value >> 8 * i);
  return bytes;
}

std::string big_endian(uint32_t value, int length) {
  const std::string bytes = little_endian(value, length);
  return {bytes.rbegin(), bytes.rend()};
}

std::string exif_block(int orientation, bool big) {
  const auto number = big ? big_endian : little_endian;
  return (big ? "MM" : "II") + number(42, 2) + number(8, 4) + number(1, 2) + number(0x112, 2) + number(3, 2) +
         number(1, 4) + number(orientation, 2) + number(0, 2) + number(0, 4);
}

Image as_stored(const Image& upright, int orientation) {
  const bool sideways = orientation >= 5;
  Image stored(sideways ? upright.height : upright.width, sideways ? upright.width : upright.height, 3);
  const int right = upright.width - 1, bottom = upright.height - 1;
  for (int r = 0; r < stored.height; ++r) {
    for (int c = 0; c < stored.width; ++c) {
      const std::array x = {c, right - c, right - c, c, r, right - r, right - r, r};
      const std::array y = {r, r, bottom - r, bottom - r, c, c, bottom - c, bottom - c};
      std::copy_n(upright.at(x[orientation - 1], y[orientation - 1]), 3, stored.at(c, r));
    }
  }
  return stored;
}

std::string icc_profile(const std::string& space) {
  return big_endian(133, 4) + "none" + big_endian(0x02100000, 4) + "mntr" + space + std::string(113, 'p');
}

std::string zlib_stream(const std::string& data) {
  libdeflate_compressor* compressor = libdeflate_alloc_compressor(6);
  std::string packed(libdeflate_zlib_compress_bound(compressor, data.size()), '\0');
  packed.resize(libdeflate_zlib_compress(compressor, data.data(), data.size(), packed.data(), packed.size()));
  libdeflate_free_compressor(compressor);
  return packed;
}

std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size(), 4) + body + big_endian(libdeflate_crc32(0, body.data(), body.size()), 4);
}

std::string png_file(const Image& image, const PngOptions& options) {
  struct Pass {
    int left, top, across, down;
  };
  const std::vector<Pass> adam7 = {{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4},
                                   {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}};
  std::string rows;
  for (const Pass& pass : options.interlaced ? adam7 : std::vector<Pass>{{0, 0, 1, 1}}) {
    for (int y = pass.top; y < image.height && pass.left < image.width; y += pass.down) {
      rows += png_row(image, options, y, pass.left, pass.across);
    }
  }

  const int colour_type = options.palette.empty() ? std::array{0, 4, 2, 6}[image.channels - 1] : 3;
  std::string png = "\x89PNG\r\n\x1a\n";
  png += png_chunk("IHDR", big_endian(image.width, 4) + big_endian(image.height, 4) + big_endian(options.depth, 1) +
                               big_endian(colour_type, 1) + big_endian(options.interlaced ? 1 : 0, 3));
  if (!options.palette.empty()) png += png_chunk("PLTE", options.palette);
  if (!options.transparency.empty()) png += png_chunk("tRNS", options.transparency);
  if (!options.exif.empty()) png += png_chunk("eXIf", options.exif);
  return png + png_chunk("IDAT", zlib_stream(rows)) + png_chunk("IEND", "");
}

std::string with_segment(std::string jpeg, int marker, const std::string& data) {
  return jpeg.insert(2, big_endian(0xff00 + marker, 2) + big_endian(data.size() + 2, 2) + data);
}

std::string jpeg_file(const Image& image, const JpegOptions& options) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &buffer, &size);
  jpeg.image_width = image.width;
  jpeg.image_height = image.height;
  jpeg.input_components = image.channels;
  jpeg.in_color_space = image.channels == 1 ? JCS_GRAYSCALE : image.channels == 3 ? JCS_RGB : JCS_CMYK;
  jpeg_set_defaults(&jpeg);
  if (options.ycck) jpeg_set_colorspace(&jpeg, JCS_YCCK);
  jpeg_set_quality(&jpeg, 95, TRUE);
  if (options.progressive) jpeg_simple_progression(&jpeg);
  jpeg.arith_code = options.arithmetic ? TRUE : FALSE;
  jpeg_start_compress(&jpeg, TRUE);
  if (!options.exif.empty()) {
    const std::string segment = "Exif" + big_endian(0, 2) + options.exif;
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(segment.data()), segment.size());
  }
  for (int y = 0; y < image.height; ++y) {
    auto* row = const_cast<uint8_t*>(image.at(0, y));
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  std::string bytes(buffer, buffer + size);
  jpeg_destroy_compress(&jpeg);
  std::free(buffer);
  return bytes;
}

std::string bmp_file(const Image& rgb) {
  std::string rows;
  for (int y = rgb.height - 1; y >= 0; --y) {
    for (int i = 0; i < rgb.width * 3; ++i) rows += static_cast<char>(rgb.at(i / 3, y)[2 - i % 3]);
    rows.resize((rows.size() + 3) / 4 * 4);
  }
  return "BM" + little_endian(54 + rows.size(), 4) + little_endian(0, 4) + little_endian(54, 4) + little_endian(40, 4) +
         little_endian(rgb.width, 4) + little_endian(rgb.height, 4) + little_endian(1, 2) + little_endian(24, 2) +
         std::string(24, '\0') + rows;
}

}  // namespace fovea::testing
