#pragma once

#include <filesystem>
#include <optional>

#include "fovea/base/file.h"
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

  // Whether a run has saved its weights there. Its checkpoint may have been deleted since.
  static bool holds_run(const std::filesystem::path& path);
  // What such a run has stored about itself, in the form of a checkpoint's metadata. Without a checkpoint this comes
  // from config.toml and model.safetensors, and has the latter's "step".
  static Metadata read_metadata(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

  std::optional<Checkpoint> read_checkpoint() const;
  void write_config(const std::string& toml) const;

  // These two write large files, and may be called from a background thread.
  void write_checkpoint(const Snapshot& snapshot, const Metadata& metadata) const;
  // Copies model.safetensors and best.safetensors out of the checkpoint, unless they are up to date. So they are never
  // ahead of it.
  void publish_models(const Metadata& model_metadata) const;

 private:
  void check_contents(bool resume) const;

  std::filesystem::path path_;
  std::optional<FileLock> lock_;
};

}  // namespace fovea
