#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fovea {

struct Series {
  std::string name;       // Empty: not in the legend.
  std::vector<double> x;  // Points that are not finite leave a gap.
  std::vector<double> y;
  bool line = true;
  bool markers = false;  // A lone point always gets one.
};

struct Axis {
  std::string label;
  std::optional<double> min;  // Unset: from the data.
  std::optional<double> max;
};

struct Plot {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
};

// A whole SVG file, which can also stand inline in HTML. Long series are thinned to what can be seen, keeping their
// peaks.
std::string to_svg(const Plot& plot);

}  // namespace fovea
