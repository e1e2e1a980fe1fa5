#include <libexif/exif-data.h>

#include "fovea/data/image/codecs/codecs.h"

namespace fovea::codecs {
namespace {

// 0 if the tag is missing.
double exif_number(ExifData* data, ExifTag tag) {
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], tag);
  if (entry == nullptr || entry->size < exif_format_get_size(entry->format)) return 0;
  const ExifByteOrder order = exif_data_get_byte_order(data);
  if (entry->format == EXIF_FORMAT_SHORT) return exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG) return exif_get_long(entry->data, order);
  if (entry->format != EXIF_FORMAT_RATIONAL) return 0;
  const ExifRational ratio = exif_get_rational(entry->data, order);
  return ratio.denominator == 0 ? 0 : static_cast<double>(ratio.numerator) / ratio.denominator;
}

void read_exif(Decoded& decoded, std::string_view exif) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  const std::string block = std::string(exif.starts_with(kPrefix) ? "" : kPrefix).append(exif);
  const Owned<ExifData> data(exif_data_new(), exif_data_unref);
  // With this option libexif would invent a resolution for a file that has none.
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(block.data()), block.size());
  const auto number = [&](ExifTag tag) { return exif_number(data.get(), tag); };
  if (const double turn = number(EXIF_TAG_ORIENTATION); turn <= 8) decoded.orientation = static_cast<int>(turn);
  constexpr int kNoUnit = 1, kCentimetre = 3;
  if (const double unit = number(EXIF_TAG_RESOLUTION_UNIT); decoded.tags.dpi_x == 0 && unit != kNoUnit) {
    set_resolution(decoded.tags, number(EXIF_TAG_X_RESOLUTION), number(EXIF_TAG_Y_RESOLUTION), unit == kCentimetre);
  }
}

// XMP writes it as an attribute, tiff:Orientation="6", or as an element, <tiff:Orientation>6</tiff:Orientation>.
int xmp_orientation(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  const std::string_view after = slice(slice(xmp, xmp.find(kName)), kName.size());
  const std::string_view value = slice(after, after.find_first_not_of("=\"'> \t\r\n"));
  return value.empty() ? 0 : value[0] - '0';
}

}  // namespace

void read_metadata(Decoded& decoded, std::string_view exif, std::string_view xmp) {
  if (!exif.empty()) read_exif(decoded, exif);
  if (decoded.orientation == 0) decoded.orientation = xmp_orientation(xmp);
}

void set_resolution(ImageTags& tags, double x, double y, bool per_centimetre) {
  if (!(x > 0 && y > 0)) return;
  tags.dpi_x = per_centimetre ? x * kCentimetresPerInch : x;
  tags.dpi_y = per_centimetre ? y * kCentimetresPerInch : y;
}

}  // namespace fovea::codecs
