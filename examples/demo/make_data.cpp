#include <exception>
#include <string_view>

#include "examples/demo/synthetic.h"
#include "fovea/base/error.h"

int main(int argc, char** argv) try {
  const std::string_view argument = argc == 2 ? argv[1] : "";
  if (argument == "--version") {
    fmt::print("fovea-demo-data {}\n", FOVEA_VERSION);
    return 0;
  }
  if (argument.empty() || argument.starts_with('-')) {
    const bool asked = argument == "--help" || argument == "-h";
    fmt::print(asked ? stdout : stderr,
               "Writes pictures of shapes, with their masks, to FOLDER/train and FOLDER/test.\n"
               "Usage: fovea-demo-data FOLDER\n\n"
               "Example:\n  fovea-demo-data shapes\n");
    return asked ? 0 : 2;
  }
  const std::filesystem::path folder = argument;
  fovea::write_synthetic_set(folder / "train", {.count = 512, .seed = 1});
  fovea::write_synthetic_set(folder / "test", {.count = 64, .seed = 2});
  fmt::print("{}\n{}\n", (folder / "train").string(), (folder / "test").string());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fovea-demo-data: %s\n", error.what());
  return 1;
}
