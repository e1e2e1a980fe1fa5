#pragma once

#include <unistd.h>

#include <cstdio>

#include "fovea/apps/command.h"
#include "fovea/apps/prediction_files.h"
#include "fovea/base/file.h"
#include "fovea/base/text.h"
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
  PredictionJob(const PredictOptions& options, const Assignments& model_flags)
      : cut_(options.cut),
        destination_{options.out, {}, options.cutout || cut_.crop || !options.background.empty(), options.features} {
    choose_format(options);
    if (!options.background.empty()) read_background(options.background);
    PredictionFiles listed = list_predictions(options.inputs, destination_);
    if (!listed.passed_over.empty()) {
      command_console().note("Passed over {} (hidden, or not named as an image), such as {}",
                             counted(listed.passed_over.size(), "file"), listed.passed_over[0]);
    }
    files_ = std::move(listed.files);
    if (std::count(options.inputs.begin(), options.inputs.end(), kStandardStream) > 0) piped_ = read_standard_input();

    const std::filesystem::path model = locate_model(options.weights);
    std::string flags = fmt::format("{} {} {}", cut_.crop, cut_.margin, options.compute.precision);
    for (const auto& [name, values] : model_flags) flags += name + values.at(0);
    recipe_ = checksum(options.weights == kReadyModel ? ready_model_bytes() : MappedFile(model).bytes(), recipe_);
    recipe_ = checksum(flags, recipe_);
    if (options.features.empty() && options.out != kStandardStream) {
      up_to_date_ = std::erase_if(files_, [&](const PredictionFile& file) { return is_up_to_date(file, model); });
    }
    failed_.resize(files_.size());
  }

  size_t size() const { return files_.size(); }  // Outputs that are up to date are left out.
  const PredictionFile& file(size_t index) const { return files_[index]; }
  bool wants_cut_outs() const { return destination_.cut_outs; }
  const CutOutOptions& cut_out_options() const { return cut_; }

  // Does `work` unless the photo has failed already. An error is reported, and fails only this photo.
  void attempt(size_t index, const std::function<void()>& work) try {
    if (failed_[index] == 0) work();
  } catch (const Error& error) {
    failed_[index] = 1;
    Console{}.note(error.what());
  }

  // Gives an empty photo if it fails.
  Photo read(size_t index) {
    const std::string& input = files_[index].input;
    Photo photo;
    attempt(index,
            [&] { photo = input == kStandardStream ? decode_photo(piped_, "standard input") : read_photo(input); });
    return photo;
  }

  void write(size_t index, const Image& image, const ImageTags& tags = {}) const {
    const PredictionFile& file = files_[index];
    std::string bytes;
    try {
      bytes = stamped(encode_image(image, format_, tags), format_, stamp_for(file));
    } catch (const Error& error) {
      fail("{}: {}", file.output, error.what());
    }
    file.output == kStandardStream ? write_standard_output(bytes) : write_file(file.output, bytes, Durable::no);
  }

  size_t up_to_date() const { return up_to_date_; }
  size_t failed() const { return std::ranges::count(failed_, 1); }  // Each was named on standard error.

 private:
  // Stops just past the limit of an image file's size, which the decoder then reports.
  static std::string read_standard_input() {
    std::string bytes;
    for (std::array<char, 1 << 16> block{}; bytes.size() <= INT32_MAX && std::feof(stdin) == 0;) {
      bytes.append(block.data(), std::fread(block.data(), 1, block.size(), stdin));
      if (std::ferror(stdin) != 0) fail("cannot read standard input");
    }
    return bytes;
  }

  void choose_format(const PredictOptions& options) {
    const std::filesystem::path& out = options.out;
    const bool is_named = has_image_extension(out) && !std::filesystem::is_directory(out),
               is_piped = out == kStandardStream;
    const std::string extension = options.format.empty() ? ".png" : '.' + options.format;
    const std::optional<ImageFormat> asked = format_named_by("photo" + extension);
    const std::optional<ImageFormat> format = is_named ? format_named_by(out) : asked;
    if (out.empty()) fail<UsageError>("--out is empty");
    if (!format) fail<UsageError>("outputs are PNG, WebP or JPEG, so --out cannot be {}", out.string());
    if (!options.format.empty() && format != asked) fail<UsageError>("--format contradicts the name {}", out.string());
    if (format == ImageFormat::kJpeg && wants_cut_outs() && options.background.empty()) {
      fail<UsageError>("a JPEG cannot hold transparency: use PNG or WebP, or give --background");
    }
    if (is_piped && isatty(STDOUT_FILENO) != 0) fail<UsageError>("--out - would write a picture to the terminal");
    if ((is_named || is_piped) && !options.features.empty()) fail<UsageError>("--features needs a folder as --out");
    if (!is_named && !is_piped) destination_.extension = extension;
    format_ = *format;
    encode_image(Image(1, 1, 3), format_);  // A build that lacks the format says so once, before any work.
  }

  void read_background(const std::string& colour_or_path) try {
    cut_.background = parse_colour(colour_or_path);
    recipe_ = checksum(colour_or_path);
  } catch (const Error& error) {
    if (!std::filesystem::exists(colour_or_path)) fail<UsageError>("{}, or the path of a picture", error.what());
    destination_.background = colour_or_path;
    cut_.background = read_image(colour_or_path);
    recipe_ = file_checksum(colour_or_path);
  }

  Stamp stamp_for(const PredictionFile& file) const {
    const uint32_t source =
        file.input == kStandardStream ? checksum(piped_, recipe_) : checksum(MappedFile(file.input).bytes(), recipe_);
    return {wants_cut_outs(), fmt::format("{:08x}", source)};
  }

  // The dates alone would miss other flags, and a photo or a model that was replaced by an older file.
  bool is_up_to_date(const PredictionFile& file, const std::filesystem::path& model) const try {
    std::error_code missing;  // A missing file gets the earliest date.
    const auto date = [&](const std::filesystem::path& path) {
      return std::filesystem::last_write_time(path, missing);
    };
    return date(file.output) >= std::max(date(file.input), date(model)) && read_stamp(file.output) == stamp_for(file);
  } catch (const Error&) {
    return false;  // Reading or writing the file will name the cause.
  }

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
