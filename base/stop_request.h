#pragma once

#include <csignal>
#include <map>

namespace fovea {

// Gives a program time to save its work. While one lives, SIGINT, SIGTERM and SIGHUP are noted instead of ending the
// process, and SIGPIPE is ignored.
class StopRequest {
 public:
  StopRequest();
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest();

  static bool made();

 private:
  std::map<int, struct sigaction> previous_;  // by signal
};

}  // namespace fovea
