#include "fovea/base/stop_request.h"

#include <atomic>

namespace fovea {
namespace {

std::atomic<bool> requested = false;

}  // namespace

StopRequest::StopRequest() {
  struct sigaction action {};
  action.sa_handler = [](int) { requested = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &previous_interrupt_);
  sigaction(SIGTERM, &action, &previous_termination_);
}

StopRequest::~StopRequest() {
  sigaction(SIGINT, &previous_interrupt_, nullptr);
  sigaction(SIGTERM, &previous_termination_, nullptr);
  requested = false;
}

bool StopRequest::made() { return requested; }

}  // namespace fovea
