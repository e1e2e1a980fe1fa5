#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace fovea {

// As an input it is standard input, and as an output standard output.
constexpr const char* kStandardStream = "-";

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
