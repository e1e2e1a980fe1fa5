#include "fovea/apps/benchmark.h"
#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"

namespace fovea {

int bench_main(int argc, char** argv) {
  BenchOptions options;
  const Command command{
      "fovea-bench",
      "Times the program that fovea-train or fovea-predict runs, on random weights and data. The last "
      "line is JSON.",
      R"(  fovea-bench --model pasnet --job train --batch 6
  fovea-bench --model paanet --job infer --profile --counts --depth 2
  fovea-bench --model pasnet --job infer --dump graphviz > pasnet.dot)",
      options.settings()};
  return run_command(argc, argv, command, [&](const Assignments& flags) {
    apply_assignments(options.settings(), flags);
    print_result(benchmark(options));
    return 0;
  });
}

}  // namespace fovea
