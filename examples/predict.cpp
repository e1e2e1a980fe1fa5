// Predicting from an application: one photo to its saliency map.
#include <fovea/fovea.h>

using namespace fovea;

int main(int argc, char** argv) try {
  if (argc != 4) fail("usage: predict WEIGHTS PHOTO MAP.png");
  // Keep the predictor: loading and compiling happen once, and each later photo costs only the network's run.
  Predictor predictor(argv[1]);
  const Image map = predictor(read_photo(argv[2]).rgb);
  write_png(argv[3], map);
  fmt::print("Wrote a map of {} x {}\n", map.width, map.height);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
