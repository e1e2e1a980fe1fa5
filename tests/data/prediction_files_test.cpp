#include "fovea/apps/prediction_files.h"

#include <doctest/doctest.h>

#include <array>

#include "fovea/base/file.h"
#include "fovea/base/settings.h"
#include "tests/data/encoders.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

using doctest::Contains;
namespace fs = std::filesystem;

TEST_CASE("files are read by content, whatever their names") {
  const ScratchFolder folder;
  const Image image = gradient(9, 7, 3);
  for (const char* name : {"png inside.jpg", "B.JPG", "c.jpeg", "写真 été.v2.Png"})
    write_file(folder / name, png_file(image));
  const std::vector<PredictionFile> files = list_predictions(std::array{folder.path()}, {"out"}).files;
  REQUIRE(files.size() == 4);
  for (const PredictionFile& file : files) CHECK(read_photo(file.input).rgb == image);
  CHECK(files.back().output == "out/写真 été.v2.png");
}

TEST_CASE("an output replaces an earlier one, but never a mask or another picture of the user's") {
  const ScratchFolder folder;
  const std::array photos{folder / "images/a.jpg"};
  write_png(folder / "maps/a.png", gradient(5, 4, 1));
  CHECK(read_file(folder / "maps/a.png").find(png_chunk("tEXt", std::string("Software\0Fovea", 14))) == 33);
  CHECK(list_predictions(photos, {folder / "maps"}).files.size() == 1);
  write_file(folder / "masks/a.png", png_file(gradient(5, 4, 1)));
  CHECK_THROWS_WITH(list_predictions(photos, {folder / "masks"}), Contains("no earlier prediction"));
}

TEST_CASE("outputs that collide or replace an input are refused") {
  const ScratchFolder folder;
  const fs::path photos = folder / "photos", out = folder / "out";
  write_file(photos / "a.png", "");
  write_file(photos / "Thumbs.db", "");
  CHECK(list_predictions(std::array{photos, photos / "a.png", photos / "missing.jpg"}, {out}).files.size() == 2);
  fs::create_directory_symlink(photos, folder / "link");
  for (const fs::path& same : {photos, folder / "link", photos / "new/.."}) {
    CHECK_THROWS_WITH(list_predictions(std::array{photos}, {same}), Contains("would replace the input"));
  }
  write_file(folder / "more/a.webp", "");
  CHECK_THROWS_WITH(list_predictions(std::array{photos, folder / "more"}, {out}), Contains("two files for one stem"));
  write_file(photos / "a.jpg", "");
  CHECK_THROWS_WITH(list_predictions(std::array{photos}, {out}), Contains("a.jpg and"));
  write_file(folder / "texts/below/a.txt", "");
  CHECK_THROWS_WITH(list_predictions(std::array{folder / "texts"}, {out}), Contains("holds no photos"));
  write_png(folder / "wall.png", gradient(5, 4, 3));
  const Destination wall{
      .out = folder / "wall.png", .extension = "", .cut_outs = true, .background = folder / "wall.png"};
  CHECK_THROWS_WITH(list_predictions(std::array{photos / "a.jpg"}, wall), Contains("would replace the input"));
  CHECK(!fs::exists(out));
}

TEST_CASE("subfolders are mirrored, and other files are counted") {
  const ScratchFolder folder;
  const fs::path top = folder / "top";
  for (const char* name : {"a.jpg", "x/a.HEIC", "x/y/a.ppm", "x/notes.txt", "x/._a.jpg", ".git/b.png", "out/old.png"}) {
    write_file(top / name, "");
  }
  write_file(top / "maps/a.png", stamped(encode_png(gradient(5, 4, 1)), ImageFormat::kPng, {false, "01234567"}));
  fs::create_directory_symlink(top, top / "x/loop");
  const PredictionFiles listed = list_predictions(std::array{top}, {top / "out", ".webp"});
  std::vector<std::string> outputs;
  for (const PredictionFile& file : listed.files) outputs.push_back(fs::path(file.output).lexically_relative(top));
  CHECK(outputs == std::vector<std::string>{"out/a.webp", "out/x/a.webp", "out/x/y/a.webp"});
  CHECK(listed.passed_over.size() == 2);
  CHECK_THROWS_AS(list_predictions(std::array{top}, {folder / "one.png", ""}), UsageError);
}

TEST_CASE("a rerun does not take its outputs beside the photos for photos") {
  const ScratchFolder folder;
  write_file(folder / "a.jpg", "");
  write_file(folder / "a.png", stamped(encode_png(gradient(5, 4, 1)), ImageFormat::kPng, {false, "0123abcd"}));
  const PredictionFiles listed = list_predictions(std::array{folder.path()}, {folder.path()});
  REQUIRE(listed.files.size() == 1);
  CHECK(listed.files[0].input == (folder / "a.jpg").string());
}

TEST_CASE("a cut-out is never replaced by a map, nor at all once it is edited") {
  const ScratchFolder folder;
  const std::array photos{folder / "a.jpg"};
  std::vector<std::string> names = {"cut.png", "cut.jpg"};
#ifdef FOVEA_WEBP
  names.emplace_back("cut.webp");
#endif
  for (const std::string& name : names) {
    CAPTURE(name);
    const ImageFormat format = *format_named_by(name);
    const Stamp stamp{true, "0123abcd"};
    const std::string plain = encode_image(gradient(9, 7, 3), format), file = stamped(plain, format, stamp);
    write_file(folder / name, file);
    CHECK(read_stamp(folder / name) == stamp);
    CHECK(read_image(folder / name) == decode_photo(plain).rgb);
    CHECK(list_predictions(photos, {folder / name, "", true}).files.size() == 1);
    CHECK_THROWS_WITH(list_predictions(photos, {folder / name, "", false}), Contains("is --cutout missing?"));
    for (const std::string& other : {plain, std::string(file).insert(file.size() / 2 + 50, "an edit")}) {
      write_file(folder / name, other);
      CHECK_THROWS_WITH(list_predictions(photos, {folder / name, "", true}), Contains("no earlier prediction"));
    }
  }
  write_png(folder / "a.png", gradient(5, 4, 4));  // As version 0.1 wrote its cut-outs.
  CHECK_THROWS_WITH(list_predictions(photos, {folder.path()}), Contains("is --cutout missing?"));
}

}  // namespace
}  // namespace fovea::testing
