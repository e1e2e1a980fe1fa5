#pragma once

#include <span>

#include "fovea/data/image/image_file.h"

namespace fovea {

// As an input it is standard input, and as an output standard output.
constexpr const char* kStandardStream = "-";

// A line of text in each of fovea-predict's outputs, by which a rerun knows which files it may skip or replace.
struct Stamp {
  bool is_cut_out = false;
  std::string source;  // A checksum of the photo, the model and the flags. A file from write_png has none.

  bool operator==(const Stamp&) const = default;
};

// `file` must be as encode_image gave it.
std::string stamped(std::string file, ImageFormat format, const Stamp& stamp);

// Gives nothing unless Fovea wrote the file, and no other program has saved it since.
std::optional<Stamp> read_stamp(const std::filesystem::path& path);

struct PredictionFile {
  std::string input;
  std::string output;
  std::vector<std::string> features;  // The pictures of a module's mean and of its channels, if they are wanted.
};

struct PredictionFiles {
  std::vector<PredictionFile> files;
  std::vector<std::string> passed_over;  // The folders' files that are hidden, or not named as images.
};

struct Destination {
  std::filesystem::path out;
  std::string extension = ".png";  // Of the files in the folder `out`. If it is empty, `out` is the one output.
  bool cut_outs = false;
  std::string features;              // A module's path, if its features are drawn.
  std::filesystem::path background;  // A picture that is an input too.
};

// Lists the photos that `inputs` name, which are files and folders; subfolders are mirrored in the outputs. It writes
// nothing. It fails if there is no photo, if two would share an output, or if an output would replace an input, a file
// that Fovea did not write, or a cut-out by a map. A file or subfolder that cannot be opened is listed, so that it
// fails when it is read, like any other unreadable photo.
PredictionFiles list_predictions(std::span<const std::filesystem::path> inputs, const Destination& destination);

}  // namespace fovea
