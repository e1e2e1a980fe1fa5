#pragma once

#include "fovea/metrics/report/page.h"
#include "fovea/training/history.h"

namespace fovea {

// All that a run's report shows. It owns its contents, so another thread can write it.
struct RunReport {
  std::string status;
  bool running = false;  // a browser then reloads the page
  std::string config;
  History history;
  int64_t steps_per_epoch = 1;
  std::string sample_source;
  std::vector<PictureRow> samples;  // photo, mask and map

  // report.html, loss.svg and, if there are any scores, scores.csv.
  void write(const std::filesystem::path& folder) const;
};

// The runs' loss curves in one plot, from their log.csv.
Plot overlay_losses(const Paths& runs, const std::vector<std::string>& names);

}  // namespace fovea
