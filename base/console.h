#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace fovea {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  void restart() { start_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// "42 s", "3 min 05 s", "2 h 07 min".
std::string duration_text(double seconds);

// Where notes and progress go: standard error, or nowhere.
struct Console {
  bool quiet = false;

  // Each note ends a line, and any further lines of it must be indented by two spaces. Other line breaks and control
  // characters, such as a file's name may hold, are replaced, so that they can neither steer the terminal nor pass for
  // a note of their own. These may be called from any thread.
  void note(const std::string& line) const;
  template <typename First, typename... Rest>
  void note(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) const {
    note(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
  }
  void notes(const std::vector<std::string>& lines) const;
};

// On a terminal, a bar that is redrawn in place. In a log file, a plain line now and then.
class ProgressBar {
 public:
  ProgressBar(Console console, int64_t total) : console_(console), total_(total) {}
  ProgressBar(ProgressBar&&) = delete;
  ~ProgressBar();

  // Of `total` images. The speed is measured from the first call, which leaves start-up out.
  void update(int64_t done, const std::string& text);

 private:
  Console console_;
  int64_t total_;
  int64_t first_done_ = -1;
  Stopwatch since_first_, since_drawn_;
};

}  // namespace fovea
