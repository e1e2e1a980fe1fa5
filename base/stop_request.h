#pragma once

#include <csignal>

namespace fovea {

// While one lives, SIGINT and SIGTERM are noted instead of ending the process.
class StopRequest {
 public:
  StopRequest();
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest();

  static bool made();

 private:
  struct sigaction previous_interrupt_ {};
  struct sigaction previous_termination_ {};
};

}  // namespace fovea
