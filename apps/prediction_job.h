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
  CutOutOptions cut;       // without the background; its `crop` implies `cutout`
  std::string features;    // a module's path
  int batch = 0;
  ComputeOptions compute;

  Settings settings() {
    const Settings own = {
        {"weights", &weights, "FILE", "A model.safetensors, a run's folder, or the model that comes with Fovea"},
        {"inputs", &inputs, "IMAGE_OR_DIR", "Photos, folders of photos, or - for standard input"},
        {"out", &out, "DIR_OR_FILE", "A folder; or for one photo a .png, .webp or .jpg file, or - for standard output"},
        {"format", &format, "png|webp|jpg|jpeg", "Of the outputs in a folder or on standard output (default png)"},
        {"cutout", &cutout, "", "Write the photo without its background, in place of the map"},
        {"background", &background, "COLOUR_OR_IMAGE",
         "Lay the cut-out over a picture, or a colour: white, #rrggbb, r,g,b"},
        {"crop", &cut.crop, "", "Crop the cut-out to its object"},
        {"margin", &cut.margin, "SHARE", "What --crop leaves on each side, as a share of the object's longer side"},
        {"features", &features, "MODULE", "Also draw this module's feature maps, in DIR/MODULE/{mean,channels}/"},
        {"batch", &batch, "N", "Maps in one run of the network; 0 for what suits the device", 0, 1 << 12},
    };
    return own + compute.settings();
  }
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
