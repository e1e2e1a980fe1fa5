// JPEG through libjpeg-turbo. With its default settings it gives the very pixels that Pillow gives.

#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <jpeglib.h>
// After jpeglib.h, whose settings decide which messages there are.
#include <jerror.h>

#include "fovea/data/image/codecs/codecs.h"

namespace fovea {
namespace {

using namespace codecs;
using namespace std::string_view_literals;

// libjpeg requires that its error handler never return, and is left in a state that can be destroyed.
struct ThrowingErrors : jpeg_error_mgr {
  ThrowingErrors() : jpeg_error_mgr{} {
    jpeg_std_error(this);
    error_exit = [](j_common_ptr jpeg) {
      if (jpeg->err->msg_code == JERR_NO_IMAGE || jpeg->err->msg_code == JERR_SOF_NO_SOS) fail_truncated();
      std::array<char, JMSG_LENGTH_MAX> text{};
      jpeg->err->format_message(jpeg, text.data());
      fail("the JPEG is damaged, or of a kind that is not read ({})", text.data());
    };
    // Other warnings are of flaws that viewers overlook too, such as stray bytes between segments.
    emit_message = [](j_common_ptr jpeg, int) {
      if (jpeg->err->msg_code == JWRN_JPEG_EOF || jpeg->err->msg_code == JWRN_HIT_MARKER) fail_truncated();
    };
  }
};

// The first saved segment that starts so, or nothing.
std::string_view segment(const jpeg_decompress_struct& jpeg, std::string_view start) {
  for (const jpeg_marker_struct* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(start)) return data;
  }
  return {};
}

// JPEG files hold 255 minus each ink, as Adobe's programs write them. The rounding is Pillow's.
Image cmyk_to_rgb(const Image& cmyk) {
  Image rgb(cmyk.width, cmyk.height, 3);
  for (size_t i = 0; i < rgb.area(); ++i) {
    const uint8_t* in = &cmyk.pixels[4 * i];
    for (int c = 0; c < 3; ++c) rgb.pixels[3 * i + c] = in[3] - ((255 - in[c]) * in[3] + 127) / 255;
  }
  return rgb;
}

}  // namespace

Decoded codecs::decode_jpeg(std::string_view bytes, Wanted wanted) {
  ThrowingErrors errors;
  jpeg_decompress_struct jpeg{.err = &errors};
  const Owned<jpeg_decompress_struct> cleanup(&jpeg, jpeg_destroy_decompress);
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  for (const int marker : {JPEG_APP0 + 1, JPEG_APP0 + 2}) jpeg_save_markers(&jpeg, marker, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  check_size(jpeg.image_width, jpeg.image_height);

  Decoded decoded{.lossy = true};
  if (jpeg.density_unit != 0) set_resolution(decoded.tags, jpeg.X_density, jpeg.Y_density, jpeg.density_unit == 2);
  read_metadata(decoded, segment(jpeg, "Exif\0\0"sv), segment(jpeg, "http://ns.adobe.com/xap/1.0/"));
  if (wanted == Wanted::kOrientation) return decoded;
  JOCTET* profile = nullptr;
  if (unsigned length = 0; jpeg_read_icc_profile(&jpeg, &profile, &length)) {
    decoded.tags.profile.assign(profile, profile + length);
    std::free(profile);
  }

  jpeg_start_decompress(&jpeg);
  if (jpeg.out_color_space == JCS_UNKNOWN) fail("a JPEG of {} channels is not read", jpeg.output_components);
  decoded.image = Image(jpeg.output_width, jpeg.output_height, jpeg.output_components);
  for (int y = 0; y < decoded.image.height; ++y) {
    uint8_t* row = decoded.image.at(0, y);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_decompress(&jpeg);
  if (decoded.image.channels == 4) decoded.image = cmyk_to_rgb(decoded.image);
  return decoded;
}

std::string encode_jpeg(const Image& image, int quality, const ImageTags& tags) {
  check_encodable(image, "JPEG", JPEG_MAX_DIMENSION);
  if (image.has_alpha()) fail("a JPEG cannot hold transparency: use PNG or WebP, or give a background");
  ThrowingErrors errors;
  jpeg_compress_struct jpeg{.err = &errors};
  const Owned<jpeg_compress_struct> cleanup(&jpeg, jpeg_destroy_compress);
  jpeg_create_compress(&jpeg);
  unsigned char* buffer = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&jpeg, &buffer, &length);
  jpeg.image_width = image.width;
  jpeg.image_height = image.height;
  jpeg.input_components = image.channels;
  jpeg.in_color_space = image.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, quality, TRUE);
  // At high quality, colour keeps the full resolution too, so that a background does not bleed over an edge.
  if (quality > 90) jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;
  if (tags.dpi_x > 0) {
    jpeg.density_unit = 1;
    jpeg.X_density = std::lround(std::clamp(tags.dpi_x, 1.0, 65535.0));
    jpeg.Y_density = std::lround(std::clamp(tags.dpi_y, 1.0, 65535.0));
  }
  jpeg_start_compress(&jpeg, TRUE);
  if (!tags.profile.empty()) {
    jpeg_write_icc_profile(&jpeg, reinterpret_cast<const JOCTET*>(tags.profile.data()), tags.profile.size());
  }
  for (int y = 0; y < image.height; ++y) {
    auto* row = const_cast<uint8_t*>(image.at(0, y));
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  const Owned<unsigned char> owned(buffer, std::free);
  return {reinterpret_cast<const char*>(buffer), length};
}

}  // namespace fovea
