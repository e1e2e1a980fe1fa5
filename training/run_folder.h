#pragma once

#include <filesystem>
#include <optional>

#include "fovea/training/history.h"

namespace fovea {

// What resume.safetensors holds. docs/formats.md lists its names.
struct Checkpoint {
  Safetensors file;  // without the history's tensors
  History history;

  // Checks the version and the history; `load_state` checks the rest.
  static Checkpoint from(Safetensors file);
};

// A run's folder, locked against other processes for as long as this lives. Each file is replaced atomically.
class RunFolder {
 public:
  // Creates it if need be. Fails, changing nothing, if it is in use, if it holds a run and `resume` is off, or if it
  // holds files that a run would replace and cannot bring back.
  RunFolder(std::filesystem::path path, bool resume);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  static bool holds_run(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

  std::optional<Checkpoint> read_checkpoint() const;
  void write_config(const std::string& toml) const;

  // The slow two, for any thread. Model files are copied out of the checkpoint, so they are never ahead of it.
  void write_checkpoint(const Snapshot& snapshot, const Metadata& metadata) const;
  // Writes model.safetensors and best.safetensors, where they are behind.
  void publish_models(const Metadata& model_metadata) const;

 private:
  void check_contents(bool resume) const;

  std::filesystem::path path_;
  int lock_ = -1;
};

}  // namespace fovea
