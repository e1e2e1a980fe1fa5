#include "fovea/apps/prediction_files.h"
#include "fovea/data/image/codecs/codecs.h"

namespace fovea {
namespace {

using namespace codecs;
using namespace std::string_literals;

constexpr std::string_view kOpening = "Made by Fovea: ";
constexpr size_t kSourceDigits = 8, kTextBytes = 48;

// Editors copy a file's comments into what they save, so the text holds the file's length, which any edit changes.
std::string text_of(const Stamp& stamp, size_t file_bytes) {
  return fmt::format("{}{} {:<13} {:010}", kOpening, stamp.source, stamp.is_cut_out ? "cut-out" : "saliency map",
                     file_bytes);
}

std::string wrapped(ImageFormat format, const std::string& text) {
  if (format == ImageFormat::kJpeg) return "\xff\xfe" + big_endian_bytes(text.size() + 2).substr(2) + text;
  if (format == ImageFormat::kWebp) return "FOVE" + little_endian_bytes(text.size()) + text;
  return std::string(kPngSoftwareChunk) + png_chunk("tEXt", "Comment\0"s + text);
}

}  // namespace

std::string stamped(std::string file, ImageFormat format, const Stamp& stamp) {
  constexpr size_t kJpegHeaderBytes = 20;  // The start marker and the JFIF segment.
  const size_t length = file.size() + wrapped(format, text_of(stamp, 0)).size();
  const std::string piece = wrapped(format, text_of(stamp, length));
  if (format == ImageFormat::kWebp) {
    file.append(piece).replace(4, 4, little_endian_bytes(length - 8));
  } else {
    file.insert(format == ImageFormat::kPng ? kPngHeaderBytes : kJpegHeaderBytes, piece);
  }
  return file;
}

std::optional<Stamp> read_stamp(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  const std::string_view part =
      bytes.starts_with("RIFF") ? slice(bytes, bytes.size() - kTextBytes) : slice(bytes, 0, 256);
  if (const std::string_view text = slice(part, part.find(kOpening), kTextBytes); !text.empty()) {
    const Stamp stamp{text.find("cut-out") != std::string_view::npos,
                      std::string(slice(text, kOpening.size(), kSourceDigits))};
    return text == text_of(stamp, bytes.size()) ? std::optional(stamp) : std::nullopt;
  }
  if (!slice(bytes, kPngHeaderBytes).starts_with(kPngSoftwareChunk)) return {};
  return Stamp{bytes[kPngColourTypeAt] != 0};  // Only maps are grey.
}

}  // namespace fovea
