#pragma once

#include <doctest/doctest.h>
#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "fovea/base/file.h"
#include "fovea/training/run_folder.h"
#include "fovea/training/train.h"
#include "tests/support/scratch_folder.h"
#include "tests/training/tiny_network.h"

#define CHECK_HOLDS(text, part) ::fovea::testing::check_holds(text, part, __FILE__, __LINE__)

namespace fovea::testing {

namespace fs = std::filesystem;

void check_holds(const std::string& text, const std::string& part, const char* file, int line);

// What `action` throws, or "no error".
std::string error_from(const std::function<void()>& action);

// Bright boxes on dark noise, as PNGs from integer arithmetic alone, so that they are the same everywhere.
fs::path write_boxes(const fs::path& folder, int count, uint64_t seed = 0);

// A folder with a training set of 12 pairs and a test set of 4, and options for three epochs of three steps.
struct TinyRun {
  TinyRun();

  TrainResult train(const std::string& out);
  // The same options as a command line of the tiny_train program.
  std::vector<std::string> command(const std::string& out);
  Checkpoint checkpoint(const std::string& out) const;
  // Of the files that must not depend on how often the run was stopped.
  void check_same_files(const std::string& out, const std::string& other) const;

  ScratchFolder folder;
  TrainOptions options;
};

// The greatest difference between two files' float32 tensors.
double largest_difference(const fs::path& a, const fs::path& b);

// A child process, which is killed if it outlives this.
class Process {
 public:
  explicit Process(const std::vector<std::string>& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  void send(int signal) const;
  // Fails if the process ends first.
  void wait_for(const fs::path& file) const;
  // The exit status, or minus the signal that ended it.
  int wait();
  std::string output() const { return read_file(folder_ / "output"); }
  std::string errors() const { return read_file(folder_ / "errors"); }

 private:
  ScratchFolder folder_;
  pid_t id_ = 0;
};

std::vector<std::string> operator+(std::vector<std::string> command, const std::vector<std::string>& more);

}  // namespace fovea::testing
