#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace fovea {

// A folder for one kind of report, with its tables and plots. In it, Fovea replaces and removes only what it wrote
// itself. It knows its files by how they begin, and it ends those that people edit (LaTeX, Markdown, SVG and HTML)
// with a checksum, so that an edited one is kept too.
struct OutputFolder {
  std::filesystem::path path;
  std::string title;  // How the title of its report.html begins.

  // Makes the folder, and fails if writing any of these files would lose something. Call it before long work.
  void prepare(const std::vector<std::string>& names) const;
  // Fails in the same way. Returns the file's path.
  std::filesystem::path write(const std::string& name, const std::string& contents) const;
  void remove_if_own(const std::string& name) const;
};

// The same check for scores in JSON, whatever the file is called.
void require_replaceable_json(const std::filesystem::path& file);

}  // namespace fovea
