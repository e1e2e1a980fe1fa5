// HEIC and AVIF through libheif. It turns the picture upright itself, and the formats say that EXIF's turn is ignored.

#include "fovea/data/image/codecs/codecs.h"

#ifdef FOVEA_HEIF
#include <libheif/heif.h>
#endif

namespace fovea::codecs {

#ifdef FOVEA_HEIF
namespace {

void check(const heif_error& error) {
  if (error.subcode == heif_suberror_End_of_data) fail_truncated();
  if (error.code != heif_error_Ok) fail("the HEIC or AVIF image cannot be decoded ({})", error.message);
}

ImageTags tags_of(const heif_image_handle* handle) {
  Decoded metadata;
  if (heif_item_id id = 0; heif_image_handle_get_list_of_metadata_block_IDs(handle, "Exif", &id, 1) > 0) {
    std::string block(heif_image_handle_get_metadata_size(handle, id), '\0');
    check(heif_image_handle_get_metadata(handle, id, block.data()));
    read_metadata(metadata, slice(block, size_t{4} + big_endian(block, 0, 4)), {});  // It starts with an offset.
  }
  std::string& profile = metadata.tags.profile;
  profile.resize(heif_image_handle_get_raw_color_profile_size(handle));
  if (!profile.empty()) check(heif_image_handle_get_raw_color_profile(handle, profile.data()));
  return metadata.tags;
}

}  // namespace

Decoded decode_heif(std::string_view bytes, Wanted wanted) {
  [[maybe_unused]] static const heif_error plugins_loaded = heif_init(nullptr);
  const Owned<heif_context> file(heif_context_alloc(), heif_context_free);
  check(heif_context_read_from_memory_without_copy(file.get(), bytes.data(), bytes.size(), nullptr));
  heif_image_handle* handle = nullptr;
  check(heif_context_get_primary_image_handle(file.get(), &handle));
  const Owned<heif_image_handle> release_handle(handle, heif_image_handle_release);
  check_size(heif_image_handle_get_width(handle), heif_image_handle_get_height(handle));
  if (wanted == Wanted::kOrientation) return {};

  const bool has_alpha = heif_image_handle_has_alpha_channel(handle) != 0;
  const heif_chroma layout = has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
  const Owned<heif_decoding_options> options(heif_decoding_options_alloc(), heif_decoding_options_free);
  options->convert_hdr_to_8bit = 1;
  heif_image* picture = nullptr;
  check(heif_decode_image(handle, &picture, heif_colorspace_RGB, layout, options.get()));
  const Owned<heif_image> release_picture(picture, heif_image_release);
  constexpr heif_channel kPlane = heif_channel_interleaved;
  Image image(heif_image_get_width(picture, kPlane), heif_image_get_height(picture, kPlane), has_alpha ? 4 : 3);
  int stride = 0;
  const uint8_t* row = heif_image_get_plane_readonly(picture, kPlane, &stride);
  for (int y = 0; y < image.height; ++y, row += stride) std::copy_n(row, image.width * image.channels, image.at(0, y));
  if (has_alpha && heif_image_handle_is_premultiplied_alpha(handle) != 0) divide_by_alpha(image);
  return {.image = std::move(image), .lossy = true, .tags = tags_of(handle)};
}
#else
Decoded decode_heif(std::string_view, Wanted) { fail_without_library("HEIC or AVIF", "libheif-dev", "FOVEA_HEIF"); }
#endif

}  // namespace fovea::codecs
