#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include "examples/demo/synthetic.h"
#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "fovea/base/workers.h"
#include "fovea/data/image/image_file.h"
#include "fovea/data/listing.h"
#include "fovea/data/training_data.h"
#include "tests/data/encoders.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

using doctest::Contains;
namespace fs = std::filesystem;

Image box(uint8_t inside = 255, uint8_t outside = 0) {
  Image mask(21, 14, 1, outside);
  for (int y = 3; y < 9; ++y) std::fill_n(mask.at(5, y), 10, inside);
  return mask;
}

Image mask_from(const std::string& bytes) {
  const ScratchFolder folder;
  write_file(folder / "mask.png", bytes);
  return read_mask(folder / "mask.png");
}

Image thresholded(Image mask) {
  for (uint8_t& level : mask.pixels) level = level > kForegroundAbove ? 255 : 0;
  return mask;
}

struct Folder : ScratchFolder {
  void add(const std::string& stem, const std::string& mask = png_file(box())) const {
    write_file(path() / photos / (stem + ".jpg"), jpeg_file(gradient(21, 14, 3)));
    write_file(path() / masks / (stem + ".png"), mask);
  }
  DataSet scan() const { return scan_data_set(path()); }

  std::string photos = "images", masks = "masks";
};

std::vector<uint8_t> batch_of(TrainingData& data, const std::vector<int64_t>& indices) {
  std::vector<uint8_t> batch(indices.size() * data.pair_bytes());
  data.read(indices, batch);
  return batch;
}

TEST_CASE("soft edges and graded levels are kept") {
  CHECK(mask_from(png_file(gradient(21, 14, 1))) == gradient(21, 14, 1));
}

TEST_CASE("1-bit, 16-bit, RGB, palette and JPEG masks are the same mask") {
  CHECK(mask_from(png_file(box(1), {.depth = 1})) == box());
  CHECK(mask_from(png_file(box(), {.depth = 16})) == box());
  CHECK(mask_from(png_file(box(), {.depth = 16, .scale = 1})) == box());
  CHECK(mask_from(png_file(join_channels(join_channels(box(), box()), box(254, 1)))) == box());
  CHECK(mask_from(png_file(box(0, 1), {.palette = big_endian(0xffffff, 3) + big_endian(0, 3)})) == box());
  CHECK(mask_from(png_file(join_channels(to_rgb(box()), box(255, 255)))) == box());
  CHECK(thresholded(mask_from(jpeg_file(box()))) == box());
}

TEST_CASE("a cut-out as the mask gives its alpha") {
  CHECK(mask_from(png_file(join_channels(gradient(21, 14, 3), box(250, 3)))) == box(250, 3));
  CHECK(mask_from(png_file(join_channels(box(0, 255), box()))) == box());
}

TEST_CASE("a black and white mask with a few transparent pixels is no cut-out") {
  Image alpha = box(255, 255);
  alpha.pixels[0] = alpha.pixels[1] = 0;
  CHECK(mask_from(png_file(join_channels(box(), alpha))) == box());
}

TEST_CASE("the usual folder names are found in any letter case, and others can be named") {
  for (const auto& [photos, masks] : {std::pair{"DUTS-TR-Image", "DUTS-TR-Mask"},
                                      {"image", "GT"},
                                      {"Imgs", "gt"},
                                      {"IMAGES", "mask"},
                                      {"images", "ground_truth_mask"}}) {
    const Folder folder{.photos = photos, .masks = masks};
    folder.add("a");
    CHECK(folder.scan().pairs.size() == 1);
    const DataSet alone = scan_data_set(folder / masks / "", {}, Photos::kOptional);
    CHECK(alone.name == folder.path().filename());
    CHECK(alone.pairs.at(0).image == folder.scan().pairs[0].image);
  }
  const Folder folder{.photos = "shots", .masks = "truth"};
  folder.add("a");
  CHECK_THROWS_WITH(folder.scan(), Contains("--images names another"));
  CHECK(scan_data_set(folder.path(), {"shots", "truth"}).pairs.size() == 1);
  CHECK(scan_data_set("", {folder / "shots", folder / "truth"}).name == folder.path().filename());
  CHECK_THROWS_WITH(scan_data_set(folder.path(), {"shots", "shots"}), Contains("masks cannot be told from photos"));
  fs::create_directory(folder / "gt");
  fs::create_directory(folder / "masks");
  CHECK_THROWS_WITH(scan_data_set(folder.path(), {"shots"}), Contains("several folders of masks"));
  CHECK_THROWS_WITH(scan_data_set(folder / "absent"), Contains("does not exist"));
}

// Writes a photo or a mask at each path, by its extension, and gives the names of the pairs' files.
std::vector<std::string> paired(const std::vector<std::string>& files, const std::string& set = "",
                                Photos photos = Photos::kNeeded) {
  const ScratchFolder folder;
  for (const std::string& file : files) write_file(folder / file, png_file(box()), Durable::no);
  const DataSet scanned = scan_data_set(folder / set, {}, photos);
  require_no_problems(scanned);
  std::vector<std::string> names;
  for (const Pair& pair : scanned.pairs) {
    for (const fs::path file : {pair.image, pair.mask})
      names.push_back(file.lexically_normal().lexically_relative(folder.path()));
  }
  return names;
}

TEST_CASE("the layouts that tools export are paired") {
  using Files = std::vector<std::string>;
  for (const Files& files : {Files{"im/a.jpg", "gt/a.png"},
                             {"JPEGImages/a.jpg", "SegmentationClass/a.png"},
                             {"images/1.jpg", "masks/1_mask.png", "images/10.jpg", "masks/10_mask.png"},
                             {"images/a_rgb.jpg", "masks/a_gt.png", "images/b_rgb.jpg", "masks/b_gt.png"},
                             {"a.png", "a_mask.png", "b.png", "b_mask.png"},
                             {"Imgs/a.jpg", "Imgs/a.png"},
                             {"train/a_jpg.rf.0b.jpg", "train/a_jpg.rf.0b_mask.png"}}) {
    CHECK(paired(files) == files);
  }
  CHECK(paired({"images/a.jpg", "masks/a.png", "labels/a.png"}) == Files{"images/a.jpg", "masks/a.png"});
  CHECK_THROWS_WITH(paired({"images/1.jpg", "masks/10.png"}), Contains("1.jpg: a photo without a mask"));
  CHECK_THROWS_WITH(paired({"images/cat.jpg", "masks/car.png"}), Contains("cat.jpg: a photo without a mask"));
  CHECK_THROWS_WITH(paired({"train/a.jpg", "train/a_mask.png", "valid/b.jpg", "valid/b_mask.png"}),
                    Contains("holds several data sets"));

  const Files split = {"images/train/a.jpg", "labels/train/a.png", "images/val/b.jpg", "labels/val/b.png"};
  for (const char* part : {"--images", "labels/train", "images/val"}) CHECK_THROWS_WITH(paired(split), Contains(part));
  CHECK(paired(split, "images/val") == Files{split[2], split[3]});
}

TEST_CASE("a set for scoring maps needs no photos") {
  using Files = std::vector<std::string>;
  CHECK(paired({"GT/a.png"}, "", Photos::kOptional) == Files{"", "GT/a.png"});
  CHECK(paired({"a.png", "a_edge.png"}, "", Photos::kOptional) == Files{"", "a.png", "", "a_edge.png"});
  CHECK(paired({"images/a.jpg", "images/z.jpg", "GT/a.png", "GT/b.png"}, "", Photos::kOptional) ==
        Files{"images/a.jpg", "GT/a.png", "", "GT/b.png"});
  CHECK_THROWS_WITH(paired({"GT/a.png"}), Contains("has no folder of images"));
}

TEST_CASE("of many unpaired files, the first twenty are listed and all are counted") {
  std::vector<std::string> files = {"masks/100.png"};
  for (int i = 100; i < 126; ++i) files.push_back(fmt::format("images/{}.jpg", i));
  CHECK_THROWS_WITH(paired(files), Contains("has 1 pair and 25 problems"));
  CHECK_THROWS_WITH(paired(files), Contains("120.jpg: a photo without a mask\n  and 5 more"));
}

TEST_CASE("what systems and tools leave behind is ignored") {
  const Folder folder;
  folder.add("a");
  for (const char* name : {"images/Thumbs.db", "images/.DS_Store", "images/._a.jpg", "masks/a.mat", "masks/b.png/x"}) {
    write_file(folder / name, "litter");
  }
  DataSet set = folder.scan();
  check_data_set(set);
  CHECK(set.pairs.size() == 1);
}

TEST_CASE("every problem of a set is reported together, with the count of pairs") {
  const Folder folder;
  for (const char* stem : {"good", "cut", "double", "no_mask", "no_photo"}) folder.add(stem);
  folder.add("empty", "");
  fs::resize_file(folder / "images/cut.jpg", 300);
  fs::copy(folder / "masks/double.png", folder / "masks/double.jpg");
  fs::remove(folder / "masks/no_mask.png");
  fs::remove(folder / "images/no_photo.jpg");
  for (const char* expected : {"has 4 pairs and 5 problems", "cut.jpg: the file is truncated",
                               "empty.png: the file is empty", "double.png: two files for one stem",
                               "no_mask.jpg: a photo without a mask", "no_photo.png: a mask without a photo"}) {
    CHECK_THROWS_WITH(TrainingData(folder.scan(), {.size = 8}), Contains(expected));
  }
}

TEST_CASE("a photo and a mask of different sizes are named, and both resized") {
  const Folder folder;
  folder.add("odd", png_file(resize(box(), 9, 30)));
  TrainingData data(folder.scan(), {.size = 16});
  CHECK(data.set().notes.at(0).ends_with("odd.jpg is 21 x 14 but its mask is 9 x 30: both are resized"));
  const Image photo = resize(read_photo(folder / "images/odd.jpg").rgb, 16, 16);
  CHECK(batch_of(data, {0}) == join_channels(photo, resize(resize(box(), 9, 30), 16, 16)).pixels);
}

TEST_CASE("streaming gives the cache's bytes, whatever was announced") {
  const ScratchFolder folder;
  write_synthetic_set(folder.path(), {.count = 9, .size = 24});
  const int64_t needed = 9 * 16 * 16 * 4;
  const int threads = thread_count();
  set_thread_count(1);
  TrainingData cached(scan_data_set(folder.path()), {.size = 16, .cache_bytes = needed});
  set_thread_count(3);
  TrainingData streamed(scan_data_set(folder.path()), {.size = 16, .cache_bytes = needed - 1});
  CHECK_FALSE(cached.streamed());
  CHECK(streamed.streamed());
  CHECK(cached.fingerprint() == streamed.fingerprint());
  const std::vector<std::vector<int64_t>> batches = {{3, 1, 8}, {0, 0}, {7}, {2, 4, 5, 6}};
  for (const auto& batch : batches) streamed.prefetch(batch);
  for (const int i : {0, 2, 1}) CHECK(batch_of(streamed, batches[i]) == batch_of(cached, batches[i]));
  CHECK_THROWS_WITH(batch_of(cached, {9}), Contains("has no pair 9"));

  write_png(folder / "masks/00001.png", box());
  streamed.prefetch(batches[0]);
  CHECK_THROWS_WITH(batch_of(streamed, batches[0]), Contains("has changed since training began"));
  set_thread_count(threads);
}

TEST_CASE("the fingerprint follows names and files, not the place") {
  const Folder first, second;
  const auto fingerprint = [](const Folder& folder) { return TrainingData(folder.scan(), {.size = 8}).fingerprint(); };
  first.add("a");
  second.add("a");
  CHECK(fingerprint(first) == fingerprint(second));
  second.add("a", png_file(box(254)));
  CHECK(fingerprint(first) != fingerprint(second));
  fs::remove_all(second.path());
  second.add("b");
  CHECK(fingerprint(first) != fingerprint(second));
}

TEST_CASE("synthetic pairs follow their seed, and brightness does not give the mask away") {
  CHECK(synthetic_pair(1, 2, 32).rgb == synthetic_pair(1, 2, 32).rgb);
  CHECK(synthetic_pair(1, 2, 32).rgb != synthetic_pair(2, 2, 32).rgb);
  int brighter = 0;
  for (int i = 0; i < 100; ++i) {
    const SyntheticPair pair = synthetic_pair(0, i, 32);
    const Image grey = to_grey(pair.rgb);
    const double share = std::accumulate(pair.mask.pixels.begin(), pair.mask.pixels.end(), 0.0) / 255 / grey.area();
    CHECK((share > 0.03 && share < 0.6));
    const double inside =
        std::inner_product(grey.pixels.begin(), grey.pixels.end(), pair.mask.pixels.begin(), 0.0) / 255;
    brighter += inside / share > std::accumulate(grey.pixels.begin(), grey.pixels.end(), 0.0) ? 1 : 0;
  }
  CHECK((brighter > 35 && brighter < 65));
}

TEST_CASE("writing a synthetic set again is harmless, but replaces no other picture") {
  const ScratchFolder folder;
  write_synthetic_set(folder.path(), {.count = 2, .size = 16});
  write_synthetic_set(folder.path(), {.count = 3, .size = 16});
  CHECK_THROWS_WITH(write_synthetic_set(folder.path(), {.count = 2, .size = 16, .seed = 1}),
                    Contains("another picture"));
}

TEST_CASE("folders get short names that tell them apart") {
  using Names = std::vector<std::string>;
  CHECK(distinct_names(std::array<fs::path, 2>{"m/DSS/", "m/U2"}) == Names{"DSS", "U2"});
  CHECK(distinct_names(std::array<fs::path, 2>{"DSS/SOD", "U2/SOD"}) == Names{"DSS", "U2"});
  CHECK(distinct_names(std::array<fs::path, 1>{"DSS/SOD"}, "SOD") == Names{"DSS"});
  CHECK(distinct_names(std::array<fs::path, 2>{"a/x/y", "b/x/y"}) == Names{"a/x/y", "b/x/y"});
}

TEST_CASE("workers run each task once, and pass on the first error") {
  std::atomic<size_t> sum = 0;
  for_each_task(100, 4, [&](size_t i) { sum += i; });
  CHECK(sum == 4950);
  const auto failing = [](size_t i) {
    if (i >= 7) fail("task {}", i);
  };
  CHECK_THROWS_WITH(for_each_task(100, 4, failing), "task 7");
}

}  // namespace
}  // namespace fovea::testing
