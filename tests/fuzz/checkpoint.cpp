// Any resume file is either refused with an Error, or gives a history whose scores belong to its steps.

#include <cstdlib>

#include "fovea/training/run_folder.h"

using namespace fovea;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) try {
  const History history = Checkpoint::from(parse_safetensors({data, size}, "input")).history;
  const int64_t best = history.best_step().value_or(0);
  if (best < 0 || best > history.steps() || history.skipped_streak() > history.steps()) std::abort();
  log_text(history, 3);
  return 0;
} catch (const Error&) {
  return 0;
}
