#include "fovea/data/image/codecs/codecs.h"

#ifdef FOVEA_WEBP
#include <webp/decode.h>
#include <webp/encode.h>
#include <webp/mux.h>
#endif

namespace fovea {

using namespace codecs;

#ifdef FOVEA_WEBP
namespace {

WebPData data_of(std::string_view bytes) { return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}; }

std::string_view chunk(const WebPMux* file, const char* name) {
  WebPData data{};
  WebPMuxGetChunk(file, name, &data);
  return {reinterpret_cast<const char*>(data.bytes), data.size};
}

}  // namespace

Decoded codecs::decode_webp(std::string_view bytes, Wanted wanted) {
  const WebPData data = data_of(bytes);
  WebPBitstreamFeatures canvas{}, picture{};
  if (WebPGetFeatures(data.bytes, data.size, &canvas) == VP8_STATUS_OK) check_size(canvas.width, canvas.height);
  const size_t length = size_t{8} + little_endian(bytes, 4, 4);
  if (length > bytes.size()) fail_truncated();
  const WebPData whole = data_of(bytes.substr(0, length));
  const Owned<WebPMux> file(WebPMuxCreate(&whole, 0), WebPMuxDelete);
  WebPMuxFrameInfo frame{};
  const Owned<WebPData> cleanup(&frame.bitstream, WebPDataClear);
  if (WebPMuxGetFrame(file.get(), 1, &frame) != WEBP_MUX_OK ||
      WebPGetFeatures(frame.bitstream.bytes, frame.bitstream.size, &picture) != VP8_STATUS_OK ||
      frame.x_offset + picture.width > canvas.width || frame.y_offset + picture.height > canvas.height) {
    fail("the WebP file is damaged");
  }
  constexpr int kLossyFormat = 1;
  Decoded decoded{.lossy = picture.format == kLossyFormat, .tags = {std::string(chunk(file.get(), "ICCP"))}};
  read_metadata(decoded, chunk(file.get(), "EXIF"), chunk(file.get(), "XMP "));
  if (wanted == Wanted::kOrientation) return decoded;

  // An animation's first frame may cover only part of the canvas, and leave the rest transparent.
  const bool has_alpha = picture.has_alpha != 0 || picture.width < canvas.width || picture.height < canvas.height;
  Image& image = decoded.image = Image(canvas.width, canvas.height, has_alpha ? 4 : 3);
  uint8_t* corner = image.at(frame.x_offset, frame.y_offset);
  const auto decode = has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode(frame.bitstream.bytes, frame.bitstream.size, corner, image.at(0, image.height) - corner,
             image.width * image.channels) == nullptr) {
    fail("the WebP image cannot be decoded");
  }
  return decoded;
}

std::string encode_webp(const Image& image, const ImageTags& tags) {
  check_encodable(image, "WebP", WEBP_MAX_DIMENSION);
  if (image.channels == 1) return encode_webp(to_rgb(image), tags);
  if (image.channels == 2) return encode_webp(join_channels(to_rgb(image), channel_of(image, 1)), tags);
  WebPConfig config;
  WebPPicture picture{};
  WebPMemoryWriter writer{};
  const Owned<WebPPicture> free_picture(&picture, WebPPictureFree);
  const Owned<WebPMemoryWriter> free_writer(&writer, WebPMemoryWriterClear);
  constexpr int kFastest = 0;
  bool done = WebPConfigInit(&config) && WebPConfigLosslessPreset(&config, kFastest) && WebPPictureInit(&picture);
  config.exact = 1;  // Or the encoder would choose the colours of transparent pixels.
  picture.use_argb = 1;
  picture.width = image.width;
  picture.height = image.height;
  picture.writer = WebPMemoryWrite;
  picture.custom_ptr = &writer;
  const auto import = image.has_alpha() ? WebPPictureImportRGBA : WebPPictureImportRGB;
  done = done && import(&picture, image.pixels.data(), image.width * image.channels) && WebPEncode(&config, &picture);
  if (!done) fail("out of memory while encoding a WebP of {} x {}", image.width, image.height);

  // The extended layout, which lets a file hold a profile and a stamp. The encoder's own output is the simple one.
  const auto chunk_of = [](const std::string& name, const std::string& data) {
    return name + little_endian_bytes(data.size()) + data + std::string(data.size() % 2, '\0');
  };
  const uint32_t flags = (tags.profile.empty() ? 0 : ICCP_FLAG) | (image.has_alpha() ? ALPHA_FLAG : 0);
  const auto side = [](int length) { return little_endian_bytes(length - 1).substr(0, 3); };
  std::string file = "WEBP" + chunk_of("VP8X", little_endian_bytes(flags) + side(image.width) + side(image.height));
  if (!tags.profile.empty()) file += chunk_of("ICCP", tags.profile);
  constexpr size_t kRiffHeaderBytes = 12;
  return chunk_of("RIFF", file.append(writer.mem + kRiffHeaderBytes, writer.mem + writer.size));
}
#else
Decoded codecs::decode_webp(std::string_view, Wanted) { fail_without_library("WebP", "libwebp-dev", "FOVEA_WEBP"); }
std::string encode_webp(const Image&, const ImageTags&) { fail_without_library("WebP", "libwebp-dev", "FOVEA_WEBP"); }
#endif

}  // namespace fovea
