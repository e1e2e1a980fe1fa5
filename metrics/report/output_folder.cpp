#include "fovea/metrics/report/output_folder.h"

#include <algorithm>
#include <map>

#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "fovea/metrics/report/escape.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStampText = "Fovea replaces this file only while it is unchanged:";

// The comment that ends a file with these contents, or nothing in a format that has no comments.
std::string stamp(const std::string& extension, std::string_view contents) {
  if (extension == ".json" || extension == ".csv") return "";
  const std::string text = fmt::format("{} {:08x}", kStampText, checksum(contents));
  return extension == ".tex" ? fmt::format("% {}\n", text) : fmt::format("\n<!-- {} -->\n", text);
}

bool is_own(const fs::path& path, const std::string& extension, const std::string& title) {
  if (!fs::is_regular_file(path)) return false;
  const MappedFile file(path);
  const std::string_view bytes = file.bytes(), head = bytes.substr(0, 1024);
  if (bytes.empty()) return true;
  if (extension == ".html" && head.find("<title>" + escape_xml(title)) == std::string_view::npos) return false;
  if (bytes.find(kStampText) != std::string_view::npos) {
    const std::string_view contents = bytes.substr(0, bytes.size() - stamp(extension, "").size());
    return bytes.substr(contents.size()) == stamp(extension, contents);
  }
  // Formats without comments, and the files of version 0.1, have no checksum.
  static const std::multimap<std::string, std::string_view> kMarks = {
      {".json", "\n      \"max_f_of_means\": "},
      {".csv", "method,dataset,images,mae,sm,max_f,mean_f,adaptive_f,"},
      {".csv", "method,dataset,image,mae,sm,max_f,mean_f,adaptive_f,"},
      {".csv", "method,dataset,threshold,precision,recall,false_positive_rate,"},
      {".csv", "dataset,variant,seeds,"},
      {".md", "| method | dataset | images | mae ↓ | sm ↑ |"},
      {".md", "| dataset | variant | seeds |"},
      {".tex", "% Needs \\usepackage{booktabs}.\n\\begin{tabular}{llr"},
      {".svg", R"(role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#111"><title>)"},
      {".html", "</title>\n<style>\nbody { font: 15px/1.5 system-ui"}};
  const auto [first, end] = kMarks.equal_range(extension);
  return std::any_of(first, end, [&](const auto& mark) { return head.find(mark.second) != std::string_view::npos; });
}

void require_replaceable(const fs::path& path, const std::string& extension, const std::string& title) {
  if (fs::exists(fs::symlink_status(path)) && !is_own(path, extension, title)) {
    fail("{} would be replaced, but is edited, another kind of report or not from Fovea: move it, or write elsewhere",
         path.string());
  }
  if (path.has_parent_path()) fs::create_directories(path.parent_path());
}

}  // namespace

void OutputFolder::prepare(const std::vector<std::string>& names) const {
  for (const std::string& name : names) require_replaceable(path / name, fs::path(name).extension(), title);
}

fs::path OutputFolder::write(const std::string& name, const std::string& contents) const {
  prepare({name});
  write_file(path / name, contents + stamp(fs::path(name).extension(), contents));
  return path / name;
}

void OutputFolder::remove_if_own(const std::string& name) const {
  if (is_own(path / name, fs::path(name).extension(), title)) fs::remove(path / name);
}

void require_replaceable_json(const fs::path& file) { require_replaceable(file, ".json", ""); }

}  // namespace fovea
