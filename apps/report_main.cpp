#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"
#include "fovea/training/run_report.h"

namespace fovea {

int report_main(int argc, char** argv) {
  Paths runs;
  std::filesystem::path out;
  const Command command{
      "fovea-report",
      "Overlays the loss curves of several runs, finished or not.",
      "  fovea-report runs/pasnet runs/paanet --out runs/both",
      {{"runs", &runs, "RUN", "Folders that fovea-train wrote"}, {"out", &out, "DIR", "Gets report.html and loss.svg"}},
      {"runs", "out"},
      "runs"};
  return run_command(argc, argv, command, [&](const Assignments& flags) {
    apply_assignments(command.settings, flags);
    print_result(write_overlay(runs, out).string() + '\n');
    return 0;
  });
}

}  // namespace fovea
