#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <random>

#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "fovea/data/image/image_file.h"
#include "fovea/data/image/saliency.h"
#include "tests/data/encoders.h"
#include "tests/support/scratch_folder.h"

#ifdef FOVEA_WEBP
#include <webp/encode.h>
#include <webp/mux.h>
#endif

namespace fovea::testing {
namespace {

using doctest::Contains;

constexpr int kJpegError = 6;

Photo read_bytes(const std::string& bytes, const std::string& name = "photo.jpg") {
  const ScratchFolder folder;
  write_file(folder / name, bytes);
  return read_photo(folder / name);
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

TEST_CASE("an orientation is found in XMP and in a PNG's text, and EXIF's comes first") {
  using namespace std::string_literals;
  const Image upright = gradient(75, 41, 3), stored = as_stored(upright, 6);
  const auto png_with = [&](const char* type, const std::string& data) {
    return read_bytes(png_file(stored).insert(33, png_chunk(type, data))).rgb;
  };
  for (const char* xmp : {"<r tiff:Orientation=\"6\"/>", "<r tiff:Orientation='6'/>", "<tiff:Orientation>6</x>"}) {
    const std::string segment = "http://ns.adobe.com/xap/1.0/\0"s + xmp;
    CHECK(difference(read_bytes(with_segment(jpeg_file(stored), 0xe1, segment)).rgb, upright) <= kJpegError);
    const std::string both = with_segment(jpeg_file(upright, {.exif = exif_block(1)}), 0xe1, segment);
    CHECK(difference(read_bytes(both).rgb, upright) <= kJpegError);
    CHECK(png_with("iTXt", "XML:com.adobe.xmp\0\0\0\0\0"s + xmp) == upright);
    CHECK(png_with("iTXt", "XML:com.adobe.xmp\0\1\0en\0\0"s + zlib_stream(xmp)) == upright);
  }
  std::string text = "\nexif\n      32\n457869660000\n";
  for (const char byte : exif_block(6)) text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  CHECK(png_with("tEXt", "Raw profile type exif\0"s + text) == upright);
  CHECK(png_with("zTXt", "Raw profile type exif\0\0"s + zlib_stream(text)) == upright);

  const ScratchFolder folder;
  write_file(folder / "turned.jpg", jpeg_file(stored, {.exif = exif_block(6)}));
  CHECK(stored_orientation(folder / "turned.jpg") == 6);
}

TEST_CASE("an RGB profile and a resolution are read and written, and other profiles are dropped") {
  using namespace std::string_literals;
  const Image image = gradient(12, 9, 3);
  const auto jpeg_with = [&](const char* space, int orientation) {
    std::string jpeg = jpeg_file(image, {.exif = exif_block(orientation)});
    jpeg.replace(13, 5, '\1' + big_endian(300, 2) + big_endian(150, 2));
    return decode_photo(with_segment(jpeg, 0xe2, "ICC_PROFILE\0\1\1"s + icc_profile(space))).tags;
  };
  const ImageTags tags = jpeg_with("RGB ", 1);
  const std::string png = encode_png(image, tags);
  CHECK(png.find(png_chunk("pHYs", big_endian(11811, 4) + big_endian(5906, 4) + '\1')) != std::string::npos);
  for (const ImageTags& read : {tags, decode_photo(png).tags, decode_photo(encode_jpeg(image, 90, tags)).tags}) {
    CHECK(read.profile == icc_profile("RGB "));
    CHECK(std::lround(read.dpi_x) == 300);
    CHECK(std::lround(read.dpi_y) == 150);
  }
  CHECK(jpeg_with("RGB ", 6).dpi_x == 150);
  for (const char* space : {"GRAY", "CMYK"}) CHECK(jpeg_with(space, 1).profile.empty());

  CHECK(decode_photo(jpeg_file(image, {.exif = exif_block(1)})).tags.dpi_x == 0);
  const auto ratio_at = [](int tag) {
    return big_endian(tag, 2) + big_endian(5, 2) + big_endian(1, 4) + big_endian(38, 4);
  };
  const std::string exif = exif_block(1).substr(0, 8) + big_endian(2, 2) + ratio_at(0x11a) + ratio_at(0x11b) +
                           big_endian(0, 4) + big_endian(480, 4) + big_endian(2, 4);
  CHECK(decode_photo(jpeg_file(image, {.exif = exif})).tags.dpi_y == 240);
}

TEST_CASE("unusual JPEGs give the plain file's pixels") {
  const auto without = [](std::string jpeg, const char* marker) {
    for (size_t at = 0; (at = jpeg.find(marker)) != std::string::npos;) {
      jpeg.erase(at, 2 + static_cast<uint8_t>(jpeg[at + 2]) * 256 + static_cast<uint8_t>(jpeg[at + 3]));
    }
    return jpeg;
  };
  const Image image = gradient(75, 41, 3);
  const std::string plain = jpeg_file(image), cmyk = jpeg_file(gradient(75, 41, 4));
  const Image expected = read_bytes(plain).rgb;
  CHECK(read_bytes(jpeg_file(image, {.arithmetic = true})).rgb == expected);
  CHECK(read_bytes(without(plain, "\xff\xc4")).rgb == expected);  // A webcam's frame has no Huffman tables.
  CHECK(read_bytes(std::string(plain).insert(plain.find("\xff\xda"), "stray")).rgb == expected);
  CHECK(read_bytes(plain + jpeg_file(Image(8, 8, 3)), "photo.mpo").rgb == expected);
  CHECK(read_bytes(without(cmyk, "\xff\xee")).rgb == read_bytes(cmyk).rgb);
  Image inks(1, 1, 4);
  inks.pixels = {255, 128, 0, 200};
  CHECK(read_bytes(jpeg_file(inks)).rgb.pixels == std::vector<uint8_t>{200, 100, 0});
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

TEST_CASE("an animated WebP gives its first frame, in its place on the canvas") {
  WebPMux* mux = WebPMuxNew();
  for (const Image& image : {gradient(6, 5, 3), Image(10, 9, 3, 200)}) {
    const std::string bytes = webp_file(image, true);
    WebPMuxFrameInfo frame{{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}};
    frame.x_offset = frame.y_offset = 10 - image.width;
    frame.id = WEBP_CHUNK_ANMF;
    REQUIRE(WebPMuxPushFrame(mux, &frame, 1) == WEBP_MUX_OK);
  }
  const WebPMuxAnimParams animation{};
  WebPMuxSetAnimationParams(mux, &animation);
  WebPData file{};
  REQUIRE(WebPMuxAssemble(mux, &file) == WEBP_MUX_OK);
  const Photo photo = read_bytes({file.bytes, file.bytes + file.size});
  WebPDataClear(&file);
  WebPMuxDelete(mux);
  CHECK(crop(photo.rgb, {4, 4, 6, 5}) == gradient(6, 5, 3));
  CHECK(crop(photo.alpha, {3, 4, 2, 1}).pixels == std::vector<uint8_t>{0, 255});
}

TEST_CASE("WebP is written without loss, with its profile") {
  for (const int channels : {1, 2, 3, 4}) {
    const Image image = gradient(21, 13, channels);
    const Photo photo = read_bytes(encode_webp(image, {icc_profile("RGB ")}));
    CHECK(photo.rgb == to_rgb(image));
    CHECK(photo.alpha == (image.has_alpha() ? channel_of(image, channels - 1) : Image()));
    CHECK(photo.tags.profile == icc_profile("RGB "));
  }
  CHECK_THROWS_WITH(encode_webp(Image(16384, 1, 3)), Contains("at most 16383"));
}
#else
TEST_CASE("a build without WebP says so") {
  const std::string webp = "RIFF" + little_endian(22, 4) + "WEBPVP8X" + little_endian(10, 4) + std::string(10, '\0');
  CHECK_THROWS_WITH(read_bytes(webp), Contains("this build has no WebP"));
}
#endif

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
  const std::string large = jpeg_file(gradient(200, 200, 3));
  CHECK_THROWS_WITH(read_bytes(large.substr(0, large.size() * 3 / 4) + "\xff\xd9"), Contains("truncated"));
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

TEST_CASE("colours are parsed, or refused") {
  CHECK(parse_colour("0A10fF") == Colour{10, 16, 255});
  CHECK(parse_colour("1,2,30") == Colour{1, 2, 30});
  CHECK(parse_colour("RebeccaPurple") == Colour{0x66, 0x33, 0x99});
  CHECK(parse_colour("blue") == Colour{0, 0, 255});
  CHECK(parse_colour("white") == Colour{255, 255, 255});
  for (const char* text : {"", "#fff", "1,2", "1,2,256", "1,2,3,4", "purplish", "ed"}) {
    CHECK_THROWS_WITH(parse_colour(text), Contains("is no colour"));
  }
}

}  // namespace
}  // namespace fovea::testing
