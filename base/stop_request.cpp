#include "fovea/base/stop_request.h"

#include <atomic>

namespace fovea {
namespace {

std::atomic<bool> requested = false;

}  // namespace

StopRequest::StopRequest() {
  struct sigaction note {};
  note.sa_handler = [](int) { requested = true; };
  note.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaction(signal, &note, &previous_[signal]);

  struct sigaction ignore {};
  ignore.sa_handler = SIG_IGN;
  // Ctrl-C also ends the `tee` that reads our output, and the next line of progress would then end us.
  sigaction(SIGPIPE, &ignore, &previous_[SIGPIPE]);
  if (previous_[SIGHUP].sa_handler == SIG_IGN) sigaction(SIGHUP, &ignore, nullptr);  // as nohup asked
}

StopRequest::~StopRequest() {
  for (const auto& [signal, action] : previous_) sigaction(signal, &action, nullptr);
  requested = false;
}

bool StopRequest::made() { return requested; }

}  // namespace fovea
