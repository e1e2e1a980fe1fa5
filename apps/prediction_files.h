#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace fovea {

struct PredictionFile {
  std::string input;
  std::string output;  // out/<stem>.png
};

// Lists the photos named by `inputs`, which are files and folders. It writes nothing, and fails if two photos would
// share an output, if an output would replace an input or any picture but an earlier output, or if there is no photo
// at all. A file that does not exist is listed, so that it fails when read, like any other unreadable photo.
std::vector<PredictionFile> list_predictions(std::span<const std::filesystem::path> inputs,
                                             const std::filesystem::path& out);

}  // namespace fovea
