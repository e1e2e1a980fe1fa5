#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <random>

#include "fovea/apps/prediction_files.h"
#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "fovea/data/image/image_file.h"
#include "fovea/data/image/saliency.h"
#include "tests/data/encoders.h"
#include "tests/support/scratch_folder.h"

#ifdef FOVEA_WEBP
#include <webp/encode.h>
#endif

namespace fovea::testing {
namespace {

using doctest::Contains;
namespace fs = std::filesystem;

constexpr int kJpegError = 6;

Photo read_bytes(const std::string& bytes, const std::string& name = "photo.jpg") {
  const ScratchFolder folder;
  write_file(folder / name, bytes);
  return read_photo(folder / name);
}

// What a camera stores for an upright picture, by the EXIF standard's table of where row 0 and column 0 lie.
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

TEST_CASE("a photo is read upright in all eight EXIF orientations") {
  const Image upright = gradient(75, 41, 3);
  for (int orientation = 1; orientation <= 8; ++orientation) {
    CAPTURE(orientation);
    const Image stored = as_stored(upright, orientation);
    for (const bool big : {false, true}) {
      CHECK(difference(read_bytes(jpeg_file(stored, {.exif = exif_block(orientation, big)})).rgb, upright) <=
            kJpegError);
    }
    CHECK(read_bytes(png_file(stored, {.exif = exif_block(orientation)})).rgb == upright);
  }
  CHECK(read_bytes(png_file(upright, {.exif = exif_block(9)})).rgb == upright);
  CHECK(read_bytes(png_file(upright, {.exif = "rubbish"})).rgb == upright);
}

TEST_CASE("every kind of PNG, and BMP, gives the same picture") {
  for (const int channels : {1, 2, 3, 4}) {
    const Image image = gradient(21, 13, channels);
    for (const PngOptions& options : {PngOptions{}, PngOptions{.depth = 16}, PngOptions{.interlaced = true}}) {
      const Photo photo = read_bytes(png_file(image, options));
      for (int c = 0; c < 3; ++c) CHECK(channel_of(photo.rgb, c) == channel_of(image, channels < 3 ? 0 : c));
      CHECK(photo.alpha == (channels % 2 == 0 ? channel_of(image, channels - 1) : Image()));
    }
    CHECK(read_bytes(encode_png(image)).rgb == to_rgb(image));
  }
  Image indices(2, 1, 1);
  indices.pixels = {1, 0};
  const Photo palette = read_bytes(png_file(indices, {.depth = 4, .palette = "abcdef", .transparency = "\x05"}));
  CHECK(palette.rgb.pixels == std::vector<uint8_t>{'d', 'e', 'f', 'a', 'b', 'c'});
  CHECK(palette.alpha.pixels == std::vector<uint8_t>{255, 5});
  CHECK(read_bytes(bmp_file(gradient(21, 13, 3))).rgb == gradient(21, 13, 3));
}

TEST_CASE("grey, progressive and CMYK JPEGs give the same picture") {
  const Image rgb = gradient(75, 41, 3), grey = gradient(75, 41, 1);
  const Image inverted_cmyk = join_channels(rgb, Image(75, 41, 1, 255));
  CHECK(difference(read_bytes(jpeg_file(grey)).rgb, to_rgb(grey)) <= kJpegError);
  CHECK(difference(read_bytes(jpeg_file(rgb, {.progressive = true})).rgb, rgb) <= kJpegError);
  CHECK(difference(read_bytes(jpeg_file(inverted_cmyk)).rgb, rgb) <= kJpegError);
  CHECK(difference(read_bytes(jpeg_file(inverted_cmyk, {.ycck = true})).rgb, rgb) <= kJpegError);
  CHECK(read_bytes(jpeg_file(inverted_cmyk)).alpha.empty());
  CHECK(difference(read_bytes(jpeg_file(rgb) + "a motion photo's video").rgb, rgb) <= kJpegError);
  CHECK(difference(read_bytes(encode_jpeg(rgb, 95)).rgb, rgb) <= kJpegError);
}

#ifdef FOVEA_WEBP
std::string webp_file(const Image& image, bool lossless) {
  uint8_t* data = nullptr;
  const uint8_t* pixels = image.pixels.data();
  const int stride = image.width * image.channels;
  const auto exact = image.channels == 4 ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB;
  const size_t size = lossless ? exact(pixels, image.width, image.height, stride, &data)
                               : WebPEncodeRGB(pixels, image.width, image.height, stride, 98, &data);
  std::string bytes(data, data + size);
  WebPFree(data);
  return bytes;
}

TEST_CASE("WebP is read, with its alpha and its orientation") {
  const Image rgb = gradient(75, 41, 3), rgba = gradient(75, 41, 4);
  const std::string lossy = webp_file(rgb, false);
  CHECK(difference(read_bytes(lossy).rgb, rgb) <= kJpegError);
  CHECK_THROWS_WITH(read_bytes(lossy.substr(0, lossy.size() - 9)), Contains("truncated"));
  const Photo photo = read_bytes(webp_file(rgba, true));
  CHECK(join_channels(photo.rgb, photo.alpha) == rgba);

  const std::string exif = exif_block(6);
  const std::string chunks = "WEBPVP8X" + little_endian(10, 4) + little_endian(8, 4) + little_endian(40, 3) +
                             little_endian(74, 3) + webp_file(as_stored(rgb, 6), true).substr(12) + "EXIF" +
                             little_endian(exif.size(), 4) + exif;
  CHECK(read_bytes("RIFF" + little_endian(chunks.size(), 4) + chunks).rgb == rgb);
}
#else
TEST_CASE("a build without WebP says so") {
  const std::string webp = "RIFF" + little_endian(22, 4) + "WEBPVP8X" + little_endian(10, 4) + std::string(10, '\0');
  CHECK_THROWS_WITH(read_bytes(webp), Contains("this build has no WebP"));
}
#endif

TEST_CASE("files are read by content, whatever their names") {
  const ScratchFolder folder;
  const Image image = gradient(9, 7, 3);
  for (const char* name : {"png inside.jpg", "B.JPG", "c.jpeg", "写真 été.v2.Png"})
    write_file(folder / name, png_file(image));
  const std::vector<PredictionFile> files = list_predictions(std::array{folder.path()}, "out");
  REQUIRE(files.size() == 4);
  for (const PredictionFile& file : files) CHECK(read_photo(file.input).rgb == image);
  CHECK(files.back().output == "out/写真 été.v2.png");
}

TEST_CASE("a file cut at any byte is an error that names it") {
  const Image image = gradient(12, 9, 3);
  const std::string with_thumbnail = exif_block(1) + jpeg_file(gradient(1, 1, 1));
  const ScratchFolder folder;
  for (const std::string& whole : {png_file(image), bmp_file(image), jpeg_file(image, {.progressive = true}),
                                   jpeg_file(image, {.exif = with_thumbnail})}) {
    for (size_t length = 0; length < whole.size(); ++length) {
      CAPTURE(length);
      std::ofstream(folder / "cut.jpg") << whole.substr(0, length);
      CHECK_THROWS_WITH(read_photo(folder / "cut.jpg"),
                        Contains(length < 8 ? "cut.jpg" : "cut.jpg: the file is truncated"));
    }
  }
}

TEST_CASE("empty, damaged and missing files are named") {
  CHECK_THROWS_WITH(read_bytes(""), Contains("photo.jpg: the file is empty"));
  CHECK_THROWS_WITH(read_bytes("<html>Not found</html>"), Contains("photo.jpg: not a JPEG"));
  CHECK_THROWS_WITH(read_photo("no/such.jpg"), Contains("no/such.jpg"));
  std::string png = png_file(gradient(12, 9, 3));
  png[60] ^= 1;
  CHECK_THROWS_WITH(read_bytes(png), Contains("checksum"));
  const std::string jpeg = jpeg_file(gradient(12, 9, 3));
  CHECK_THROWS_WITH(read_bytes(jpeg.substr(0, jpeg.find("\xff\xda")) + "\xff\xd9"), Contains("truncated"));
}

TEST_CASE("a file with random damage gives a picture or an error that names it") {
  const Image image = gradient(12, 9, 3);
  const ScratchFolder folder;
  std::mt19937 random(1);
  for (const std::string& whole :
       {png_file(image, {.exif = exif_block(6)}), jpeg_file(image, {.exif = exif_block(6)}), bmp_file(image)}) {
    for (int round = 0; round < 150; ++round) {
      std::string bytes = whole;
      bytes[random() % 72] ^= static_cast<char>(1 << random() % 8);
      std::ofstream(folder / "damaged.jpg") << bytes;
      try {
        const Image read = read_image(folder / "damaged.jpg");
        CHECK((!read.empty() && read.pixels.size() == read.area() * read.channels));
      } catch (const Error& error) {
        CHECK(Contains("damaged.jpg: ").checkWith(error.what()));
      }
    }
  }
}

TEST_CASE("a header over the pixel limit is refused before any decoding") {
  const std::string png =
      "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", big_endian(20000, 4) + big_endian(12501, 4) + "\x08" + big_endian(0, 4));
  CHECK_THROWS_WITH(read_bytes(png), Contains("20000 x 12501 pixels is over the limit of 250 megapixels"));
  std::string jpeg = jpeg_file(gradient(8, 8, 1)), bmp = bmp_file(gradient(8, 8, 3));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, big_endian(0xff00ff00, 4));
  CHECK_THROWS_WITH(read_bytes(jpeg), Contains("65280 x 65280 pixels is over the limit"));
  bmp.replace(18, 8, little_endian(0x7fffffff, 4) + little_endian(0x80000000, 4));
  CHECK_THROWS_WITH(read_bytes(bmp), Contains("over the limit"));
}

TEST_CASE("1 x 1, 3000 x 20 and 48 megapixels go from a file to a map") {
  const std::vector<float> logits(32 * 32, 9);
  for (const auto& [width, height] : {std::pair{1, 1}, {3000, 20}, {20, 3000}, {8000, 6000}}) {
    const Image photo = read_bytes(jpeg_file(Image(width, height, 1, 77))).rgb;
    CHECK(resize(photo, 32, 32) == Image(32, 32, 3, 77));
    CHECK(saliency_map(logits, 32, photo.width, photo.height) == Image(width, height, 1, 255));
  }
}

TEST_CASE("resizing gives Pillow's bytes") {
  // Image.fromarray((np.arange(35) ** 2 * 7 % 256).astype("u1").reshape(5, 7)).resize(size, Image.BILINEAR)
  Image image(7, 5, 1);
  for (int i = 0; i < 35; ++i) image.pixels[i] = i * i * 7 % 256;
  CHECK(resize(image, 3, 2).pixels == std::vector<uint8_t>{68, 120, 191, 99, 123, 163});
  CHECK(resize(image, 2, 7).pixels ==
        std::vector<uint8_t>{27, 147, 84, 154, 114, 175, 84, 212, 85, 156, 114, 125, 152, 115});
  CHECK(resize(image, 11, 1).pixels == std::vector<uint8_t>{63, 82, 101, 77, 101, 162, 121, 123, 185, 203, 211});
  for (const int channels : {2, 3, 4}) {
    const Image many = gradient(37, 23, channels);
    CHECK(channel_of(resize(many, 16, 50), channels - 1) == resize(channel_of(many, channels - 1), 16, 50));
  }
}

TEST_CASE("a map is the sigmoid of the resized logits, never stretched") {
  const auto level = [](double logit) { return static_cast<uint8_t>(std::lround(255 / (1 + std::exp(-logit)))); };
  const std::vector<float> logits = {-4, 4, 0, 8};
  const Image map = saliency_map(logits, 2, 4, 1);
  CHECK(map.pixels == std::vector{level(-2), level(0), level(4), level(6)});
  CHECK(saliency_map(logits, 2, 1, 4).pixels == std::vector{level(0), level(1), level(3), level(4)});
  CHECK(saliency_map(std::vector<float>{-9, -5, -4, -7}, 2, 2, 2).pixels == std::vector<uint8_t>{0, 2, 5, 0});
  for (int i = -700; i <= 700; ++i) CHECK(saliency_map(std::vector{i * 0.01F}, 1, 1, 1).pixels[0] == level(i * 0.01));
  CHECK_THROWS_WITH(saliency_map(std::vector{std::numeric_limits<float>::quiet_NaN()}, 1, 1, 1),
                    Contains("not finite"));
}

TEST_CASE("a cut-out keeps the photo's colours and shows nothing that was transparent") {
  Photo photo{Image(4, 1, 3, 200)};
  Image map(4, 1, 1);
  map.pixels = {255, 255, 51, 0};
  CHECK(cut_out(photo, map) == join_channels(photo.rgb, map));
  photo.alpha = map;
  photo.alpha.pixels = {0, 255, 100, 255};
  CHECK(channel_of(cut_out(photo, map), 3).pixels == std::vector<uint8_t>{0, 255, 20, 0});
  CHECK(cut_out(photo, map, parse_colour("#00ff64")).pixels ==
        std::vector<uint8_t>{0, 255, 100, 200, 200, 200, 16, 251, 108, 0, 255, 100});
}

TEST_CASE("colours are parsed, or refused") {
  CHECK(parse_colour("0A10fF") == Colour{10, 16, 255});
  CHECK(parse_colour("1,2,30") == Colour{1, 2, 30});
  CHECK(parse_colour("white") == Colour{255, 255, 255});
  for (const char* text : {"", "#fff", "1,2", "1,2,256", "1,2,3,4", "purple"}) {
    CHECK_THROWS_WITH(parse_colour(text), Contains("is no colour"));
  }
}

TEST_CASE("an output replaces an earlier one, but never a mask or another picture of the user's") {
  const ScratchFolder folder;
  const std::array photos{folder / "images/a.jpg"};
  write_png(folder / "maps/a.png", gradient(5, 4, 1));
  CHECK(read_file(folder / "maps/a.png").find(png_chunk("tEXt", std::string("Software\0Fovea", 14))) == 33);
  CHECK(list_predictions(photos, folder / "maps").size() == 1);
  write_file(folder / "masks/a.png", png_file(gradient(5, 4, 1)));
  CHECK_THROWS_WITH(list_predictions(photos, folder / "masks"), Contains("no earlier prediction"));
}

TEST_CASE("outputs that collide or replace an input are refused") {
  const ScratchFolder folder;
  const fs::path photos = folder / "photos", out = folder / "out";
  write_file(photos / "a.png", "");
  write_file(photos / "Thumbs.db", "");
  CHECK(list_predictions(std::array{photos, photos / "a.png", photos / "missing.jpg"}, out).size() == 2);
  fs::create_directory_symlink(photos, folder / "link");
  for (const fs::path& same : {photos, folder / "link", photos / "new/.."}) {
    CHECK_THROWS_WITH(list_predictions(std::array{photos}, same), Contains("would replace the input"));
  }
  write_file(folder / "more/a.webp", "");
  CHECK_THROWS_WITH(list_predictions(std::array{photos, folder / "more"}, out), Contains("two files for one stem"));
  write_file(photos / "a.jpg", "");
  CHECK_THROWS_WITH(list_predictions(std::array{photos}, out), Contains("a.jpg and"));
  CHECK_THROWS_WITH(list_predictions(std::array{folder.path()}, out), Contains("holds no JPEG"));
  CHECK(!fs::exists(out));
}

}  // namespace
}  // namespace fovea::testing
