#pragma once

#include <atomic>
#include <csignal>
#include <map>

namespace fovea {

// Gives a program time to save its work. While one lives, SIGINT, SIGTERM and SIGHUP are noted instead of ending the
// process, and SIGPIPE is ignored.
class StopRequest {
 public:
  StopRequest() {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) previous_[signal] = handle(signal, [](int) { made_ = true; });
    // Ctrl-C also ends the `tee` that reads our output, and the next line of progress would then end us.
    previous_[SIGPIPE] = handle(SIGPIPE, SIG_IGN);
    if (previous_[SIGHUP].sa_handler == SIG_IGN) handle(SIGHUP, SIG_IGN);  // as nohup asked
  }
  StopRequest(StopRequest&&) = delete;
  ~StopRequest() {
    for (const auto& [signal, action] : previous_) sigaction(signal, &action, nullptr);
    made_ = false;
  }

  static bool made() { return made_; }

 private:
  using Action = struct sigaction;

  // Returns the action that it replaces.
  static Action handle(int signal, void (*handler)(int)) {
    Action action{.sa_flags = SA_RESTART}, replaced{};
    action.sa_handler = handler;
    sigaction(signal, &action, &replaced);
    return replaced;
  }

  static inline std::atomic<bool> made_ = false;
  std::map<int, Action> previous_;  // by signal
};

}  // namespace fovea
