#include "fovea/base/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "fovea/base/text.h"

namespace fovea {
namespace {

constexpr double kRedrawSeconds = 0.1, kLogLineSeconds = 30;
constexpr int kBarWidth = 16;
constexpr const char* kClearLine = "\r\033[K";

bool on_terminal() { return isatty(STDERR_FILENO) != 0; }

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string duration_text(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

void Console::note(const std::string& line) const {
  if (!quiet) std::fprintf(stderr, "%s%s\n", on_terminal() ? kClearLine : "", printable_lines(line, "\n  ").c_str());
}

void Console::notes(const std::vector<std::string>& lines) const {
  for (const std::string& line : lines) note(line);
}

ProgressBar::~ProgressBar() {
  if (!console_.quiet && on_terminal()) std::fputs(kClearLine, stderr);
}

void ProgressBar::update(int64_t done, const std::string& text) {
  if (first_done_ < 0) {
    first_done_ = done;
    since_first_.restart();
  }
  if (console_.quiet || since_drawn_.seconds() < (on_terminal() ? kRedrawSeconds : kLogLineSeconds)) return;
  since_drawn_.restart();
  std::string line = fmt::format("{:3}% {}", 100 * done / total_, text);
  if (done > first_done_) {
    const double rate = (done - first_done_) / since_first_.seconds();
    line += fmt::format(", {:.1f} images/s, {} left", rate, duration_text((total_ - done) / rate));
  }
  if (!on_terminal()) return console_.note(line);
  const size_t width = terminal_width() - 1;  // A line that wraps cannot be redrawn.
  if (line.size() + kBarWidth + 3 <= width) {
    line = fmt::format("[{:<{}}] {}", std::string(kBarWidth * done / total_, '#'), kBarWidth, line);
  }
  std::fprintf(stderr, "%s%s", kClearLine, printable(line.substr(0, width)).c_str());
}

}  // namespace fovea
