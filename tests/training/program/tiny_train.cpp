// fovea-train with a network that takes microseconds a step, for the tests that need whole processes.

#include "fovea/apps/command.h"
#include "fovea/training/train.h"
#include "tests/training/tiny_network.h"

int main(int argc, char** argv) {
  using namespace fovea;
  TrainOptions defaults;
  return run_command(argc, argv, {.name = "tiny-train", .settings = defaults.settings()}, [](const Assignments& flags) {
    return train<testing::TinyNetwork>(TrainOptions::from(flags)).interrupted ? 1 : 0;
  });
}
