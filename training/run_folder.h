#pragma once

#include "fovea/base/config_file.h"
#include "fovea/base/file.h"
#include "fovea/training/history.h"

namespace fovea {

// What resume.safetensors holds. docs/formats.md lists its names.
struct Checkpoint {
  Safetensors file;  // without the history's tensors
  History history;

  // Checks the version and the history; `load_state` checks the rest.
  static Checkpoint from(Safetensors file) {
    check_format_version(file);
    History history = History::take_from(file);
    return {std::move(file), std::move(history)};
  }
};

// A run's folder, locked against other processes for as long as this lives. Each file is replaced atomically.
class RunFolder {
 public:
  // Creates it if need be. Fails, changing nothing, if it is in use, if it holds a run and `resume` is off, or if it
  // holds files that a run would replace and cannot bring back.
  RunFolder(std::filesystem::path path, bool resume) : path_(std::move(path)) {
    std::error_code error;
    std::filesystem::create_directories(path_, error);
    if (error) fail("cannot create the folder {}: {}", path_.string(), error.message());
    if (lock_.emplace(path_ / ".lock").state() == LockState::held_elsewhere) {
      fail("another process is training in {}", path_.string());
    }
    check_contents(resume);
  }

  // Whether a run has saved its weights there. Its checkpoint may have been deleted since.
  static bool holds_run(const std::filesystem::path& path) {
    return std::filesystem::exists(path / kCheckpointName) ||
           (std::filesystem::exists(path / kModelName) && has_own_config(path));
  }

  // What such a run has stored about itself, in the form of a checkpoint's metadata. Without a checkpoint this comes
  // from config.toml and model.safetensors, and has the latter's "step".
  static Metadata read_metadata(const std::filesystem::path& path) {
    const bool has_checkpoint = std::filesystem::exists(path / kCheckpointName);
    Safetensors file = read_safetensors(path / (has_checkpoint ? kCheckpointName : kModelName));
    check_format_version(file);
    if (has_checkpoint) return file.metadata;
    for (const auto& [name, values] : read_config_table(path / "config.toml").values) {
      if (values.size() == 1) file.metadata.emplace(name, values[0]);
    }
    file.metadata["data"] = file.metadata["trained_on"];
    return file.metadata;
  }

  const std::filesystem::path& path() const { return path_; }

  std::optional<Checkpoint> read_checkpoint() const {
    if (!std::filesystem::exists(path_ / kCheckpointName)) return {};
    return Checkpoint::from(read_safetensors(path_ / kCheckpointName));
  }

  void write_config(const std::string& toml) const {
    const bool custom = toml.find(fmt::format("\nmodel = \"{}\"", kCustomModel)) != std::string::npos;
    const char* how = custom ? "give these settings to the program that defines its network"
                             : "fovea-train --config THIS_FILE --out NEW_FOLDER";
    write_file(path_ / "config.toml", fmt::format("{}: {}\n{}", kConfigMark, how, toml));
  }

  // This and `publish_models` write large files, and may be called from a background thread.
  void write_checkpoint(const Snapshot& snapshot, const Metadata& metadata) const {
    snapshot.save(path_ / kCheckpointName, metadata);
  }

  // Copies model.safetensors and best.safetensors out of the checkpoint, unless they are up to date. So they are never
  // ahead of it.
  void publish_models(const Metadata& model_metadata) const {
    const Checkpoint checkpoint = Checkpoint::from(read_safetensors(path_ / kCheckpointName));
    const StoredTensors& all = checkpoint.file.tensors;
    const auto publish = [&](const char* file_name, const std::string& prefix, int64_t step) {
      Metadata metadata = model_metadata;
      metadata["step"] = std::to_string(step);
      if (checkpoint.file.metadata.contains("data")) metadata["trained_on"] = checkpoint.file.metadata.at("data");
      if (is_from_step(path_ / file_name, metadata["step"])) return;
      constexpr std::string_view kNetwork = "network.";
      StoredTensors tensors;
      for (const auto& [name, tensor] : all) {
        if (!name.starts_with(kNetwork)) continue;
        tensors[name.substr(kNetwork.size())] = all.at(prefix + name.substr(kNetwork.size()));
      }
      write_safetensors(path_ / file_name, tensors, metadata);
    };
    const History& history = checkpoint.history;
    const char* last = all.contains("average.updates") ? "average." : "network.";
    publish(kModelName, last, history.steps());
    if (const auto best = history.best_step()) {
      publish(kBestName, *best == history.best_epoch_step ? "best." : last, *best);
    } else if (history.scores.contains(kHeldOut)) {
      std::filesystem::remove(path_ /
                              kBestName);  // It is from a stop within the first epoch, which the run has since passed.
    }
  }

 private:
  static constexpr const char* kCheckpointName = "resume.safetensors";
  static constexpr const char* kModelName = "model.safetensors";
  static constexpr const char* kBestName = "best.safetensors";
  static constexpr std::string_view kConfigMark = "# To repeat this run";

  static bool has_own_config(const std::filesystem::path& folder) {
    return std::filesystem::exists(folder / "config.toml") &&
           read_file(folder / "config.toml").find(kConfigMark) != std::string::npos;
  }

  static bool is_from_step(const std::filesystem::path& model, const std::string& step) try {
    return read_safetensors(model).metadata["step"] == step;
  } catch (const Error&) {
    return false;
  }

  void check_contents(bool resume) const {
    if (holds_run(path_)) {
      if (!resume) fail("{} already holds a run: add --resume to continue it, or give another --out", path_.string());
      return;
    }
    for (const char* name : {kModelName, kBestName}) {
      if (!std::filesystem::exists(path_ / name)) continue;
      fail(
          "{} already holds {}, and no {} to continue from: give another --out, with --init to start from those "
          "weights",
          path_.string(), name, kCheckpointName);
    }
    // A run that ended before its first checkpoint leaves nothing worth keeping.
    if (has_own_config(path_)) return;
    for (const char* name : {"config.toml", "log.csv", "scores.csv", "loss.svg", "report.html"}) {
      if (!std::filesystem::exists(path_ / name)) continue;
      fail("{} already holds a {}, which the run would replace: give another --out", path_.string(), name);
    }
  }

  std::filesystem::path path_;
  std::optional<FileLock> lock_;
};

}  // namespace fovea
