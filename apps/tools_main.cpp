#include "fovea/apps/mains.h"
#include "fovea/base/console.h"
#include "fovea/base/registry.h"

namespace fovea {

int tools_main(int argc, char** argv) {
  struct Tool {
    std::string name;
    int (*main)(int, char**);
  };
  const Registry<Tool> tools("tool", {{"train", train_main},
                                      {"eval", eval_main},
                                      {"predict", predict_main},
                                      {"export", export_main},
                                      {"experiment", experiment_main},
                                      {"report", report_main},
                                      {"bench", bench_main}});
  const std::string first = argc > 1 ? argv[1] : "";
  if (tools.contains(first)) return tools.at(first).main(argc - 1, argv + 1);
  Console{}.note("Usage: {} {} [--help] FLAGS", argv[0], tools.names("|"));
  return first == "--help" ? 0 : 2;
}

}  // namespace fovea
