#pragma once

#include "fovea/apps/prediction_files.h"
#include "fovea/inference/predictor.h"

namespace fovea {

struct PredictOptions {
  std::filesystem::path weights = kReadyModel;
  Paths inputs;  // photos, and folders of them
  std::filesystem::path out;
  std::string format;  // empty for PNG, or for the format that `out` names
  bool cutout = false;
  std::string background;  // a colour or a picture's path; it implies `cutout`
  bool crop = false;       // it implies `cutout`
  double margin = CutOutOptions().margin;
  std::string features;  // a module's path
  int batch = 0;
  ComputeOptions compute;

  Settings settings();
};

// The photos of one fovea-predict command: which are still to do, and how each is read and written. Several threads
// may use it at once, each with a photo of its own.
class PredictionJob {
 public:
  // Checks the flags and the files, and writes nothing.
  PredictionJob(const PredictOptions& options, const Assignments& model_flags);

  size_t size() const { return files_.size(); }  // Outputs that are up to date are left out.
  const PredictionFile& file(size_t index) const { return files_[index]; }
  bool wants_cut_outs() const { return destination_.cut_outs; }
  const CutOutOptions& cut_out_options() const { return cut_; }

  // Does `work` unless the photo has failed already. An error is reported, and fails only this photo.
  void attempt(size_t index, const std::function<void()>& work);
  // Gives an empty photo if it fails.
  Photo read(size_t index);
  void write(size_t index, const Image& image, const ImageTags& tags = {}) const;

  size_t up_to_date() const { return up_to_date_; }
  size_t failed() const { return std::ranges::count(failed_, 1); }  // Each was named on standard error.

 private:
  void choose_format(const PredictOptions& options);
  void read_background(const std::string& colour_or_path);
  Stamp stamp_for(const PredictionFile& file) const;
  bool is_up_to_date(const PredictionFile& file, const std::filesystem::path& model) const;

  CutOutOptions cut_;
  Destination destination_;
  ImageFormat format_ = ImageFormat::kPng;
  uint32_t recipe_ = 0;  // A checksum of the model, the background and the flags.
  std::string piped_;    // The photo from standard input.
  std::vector<PredictionFile> files_;
  std::vector<char> failed_;
  size_t up_to_date_ = 0;
};

}  // namespace fovea
