#include "fovea/training/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "fovea/base/file.h"
#include "fovea/inference/model_file.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCheckpointName = "resume.safetensors";
constexpr std::string_view kConfigHeader = "# To repeat this run: fovea-train --config THIS_FILE --out NEW_FOLDER\n";

bool is_from_step(const fs::path& model, const std::string& step) try {
  return read_safetensors(model).metadata["step"] == step;
} catch (const Error&) {
  return false;
}

}  // namespace

Checkpoint Checkpoint::from(Safetensors file) {
  check_format_version(file);
  History history = History::take_from(file);
  return {std::move(file), std::move(history)};
}

RunFolder::RunFolder(fs::path path, bool resume) : path_(std::move(path)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) fail("cannot create the folder {}: {}", path_.string(), error.message());
  lock_ = open((path_ / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock_ < 0) fail("cannot write in {}: {}", path_.string(), std::strerror(errno));
  try {
    // The system drops this lock when the process ends, however it ends.
    if (flock(lock_, LOCK_EX | LOCK_NB) != 0) {
      if (errno == EWOULDBLOCK) fail("another process is training in {}", path_.string());
      fail("cannot lock {}: {}", path_.string(), std::strerror(errno));
    }
    check_contents(resume);
  } catch (...) {
    close(lock_);
    throw;
  }
}

RunFolder::~RunFolder() { close(lock_); }

bool RunFolder::holds_run(const fs::path& path) { return fs::exists(path / kCheckpointName); }

void RunFolder::check_contents(bool resume) const {
  if (holds_run(path_)) {
    if (!resume) fail("{} already holds a run: add --resume to continue it, or give another --out", path_.string());
    return;
  }
  for (const char* name : {"model.safetensors", "best.safetensors"}) {
    if (!fs::exists(path_ / name)) continue;
    fail("{} already holds {}, and no {} to continue from: give another --out, with --init to start from those weights",
         path_.string(), name, kCheckpointName);
  }
  // A run that ended before its first checkpoint leaves nothing worth keeping.
  if (fs::exists(path_ / "config.toml") && read_file(path_ / "config.toml").starts_with(kConfigHeader)) return;
  for (const char* name : {"config.toml", "log.csv", "scores.csv", "loss.svg", "report.html"}) {
    if (!fs::exists(path_ / name)) continue;
    fail("{} already holds a {}, which the run would replace: give another --out", path_.string(), name);
  }
}

std::optional<Checkpoint> RunFolder::read_checkpoint() const {
  if (!holds_run(path_)) return {};
  return Checkpoint::from(read_safetensors(path_ / kCheckpointName));
}

void RunFolder::write_config(const std::string& toml) const {
  write_file(path_ / "config.toml", std::string(kConfigHeader) + toml);
}

void RunFolder::write_checkpoint(const Snapshot& snapshot, const Metadata& metadata) const {
  snapshot.save(path_ / kCheckpointName, metadata);
}

void RunFolder::publish_models(const Metadata& model_metadata) const {
  const Checkpoint checkpoint = Checkpoint::from(read_safetensors(path_ / kCheckpointName));
  const StoredTensors& all = checkpoint.file.tensors;
  const auto publish = [&](const char* file_name, const std::string& prefix, int64_t step) {
    Metadata metadata = model_metadata;
    metadata["step"] = std::to_string(step);
    if (is_from_step(path_ / file_name, metadata["step"])) return;
    constexpr std::string_view kNetwork = "network.";
    StoredTensors tensors;
    for (const auto& [name, tensor] : all) {
      if (name.starts_with(kNetwork))
        tensors[name.substr(kNetwork.size())] = all.at(prefix + name.substr(kNetwork.size()));
    }
    write_safetensors(path_ / file_name, tensors, metadata);
  };
  publish("model.safetensors", all.contains("average.updates") ? "average." : "network.", checkpoint.history.steps());
  if (const auto best = checkpoint.history.best_step()) publish("best.safetensors", "best.", *best);
}

}  // namespace fovea
