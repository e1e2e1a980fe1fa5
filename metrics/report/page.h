#pragma once

#include "fovea/data/image/image.h"
#include "fovea/metrics/report/plot.h"
#include "fovea/metrics/report/table.h"

namespace fovea {

// A page keeps pictures at this size or below.
constexpr int kPictureSide = 256;

struct PictureRow {
  std::string label;
  std::vector<Image> pictures;        // Of any size: they are shrunk. An empty one leaves its cell blank.
  std::vector<std::string> captions;  // One under each picture, or none.
};

// Builds an HTML page that needs no other file and runs no script. All strings are text, never markup.
class Page {
 public:
  // With `refresh_seconds`, a browser reloads the page that often.
  explicit Page(std::string_view title, int refresh_seconds = 0);

  void heading(std::string_view text);
  void paragraph(std::string_view text);
  void preformatted(std::string_view text);
  void table(const Table& table);
  void plots(const std::vector<Plot>& plots);  // Side by side, as far as they fit.
  void pictures(const std::vector<std::string>& column_titles, const std::vector<PictureRow>& rows);

  std::string html() const;

 private:
  std::string html_;
};

}  // namespace fovea
