#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"
#include "fovea/base/text.h"
#include "fovea/metrics/report/output_folder.h"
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
    const Plot plot = overlay_losses(runs, distinct_names(runs));
    const OutputFolder folder{out, "Loss curves"};
    folder.prepare({"report.html", "loss.svg"});
    Page page(folder.title);
    page.plots({plot});
    folder.write("loss.svg", to_svg(plot));
    print_result(printable(folder.write("report.html", page.html()).string()) + '\n');
    return 0;
  });
}

}  // namespace fovea
