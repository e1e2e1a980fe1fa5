#include "tests/training/fixtures.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>

#include "fovea/data/image/image_file.h"
#include "fovea/ops/random_bits.h"

namespace fovea::testing {

void check_holds(const std::string& text, const std::string& part, const char* file, int line) {
  INFO(std::string(file), ":", line, ": expected \"", part, "\" in: ", text);
  CHECK(text.find(part) != std::string::npos);
}

std::string error_from(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

fs::path write_boxes(const fs::path& folder, int count, uint64_t seed) {
  constexpr int kSide = 16;
  fs::create_directories(folder / "images");
  fs::create_directories(folder / "masks");
  uint64_t draws = 0;
  const auto below = [&](int limit) { return static_cast<int>(random_bits(seed, draws++) % limit); };
  for (int i = 0; i < count; ++i) {
    Image photo(kSide, kSide, 3), mask(kSide, kSide, 1);
    const int left = below(8), top = below(8), side = 4 + below(5);
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        const bool inside = x >= left && x < left + side && y >= top && y < top + side;
        *mask.at(x, y) = inside ? 255 : 0;
        for (int channel = 0; channel < 3; ++channel) photo.at(x, y)[channel] = below(120) + (inside ? 120 : 0);
      }
    }
    write_png(folder / "images" / fmt::format("{:02}.png", i), photo);
    write_png(folder / "masks" / fmt::format("{:02}.png", i), mask);
  }
  return folder;
}

TinyRun::TinyRun()
    : options{.data = write_boxes(folder / "train", 12),
              .test = {write_boxes(folder / "test", 4, 1)},
              .model = {.size = 16},
              .recipe = {.batch = 4, .lr = 0.02},
              .epochs = 3,
              .compute = {"cpu", "fp32", 1},
              .quiet = true} {}

TrainResult TinyRun::train(const std::string& out) {
  options.out = folder / out;
  return fovea::train<TinyNetwork>(options);
}

std::vector<std::string> TinyRun::command(const std::string& out) {
  options.out = folder / out;
  std::vector<std::string> words{FOVEA_TINY_TRAIN};
  for (const Setting& setting : options.settings()) {
    if (setting.text().empty() || setting.name == "quiet") continue;
    if (std::holds_alternative<bool*>(setting.value)) {
      words.push_back((setting.text() == "true" ? "--" : "--no-") + setting.name);
    } else {
      words.insert(words.end(), {"--" + setting.name, setting.text()});
    }
  }
  return words;
}

Checkpoint TinyRun::checkpoint(const std::string& out) const {
  return Checkpoint::from(read_safetensors(folder / out / "resume.safetensors"));
}

void TinyRun::check_same_files(const std::string& out, const std::string& other) const {
  for (const std::string name :
       {"model.safetensors", "best.safetensors", "resume.safetensors", "log.csv", "scores.csv"}) {
    if (name == "best.safetensors" && options.recipe.validation == 0) continue;
    INFO(name);
    const bool same = read_file(folder / out / name) == read_file(folder / other / name);
    CHECK(same);
  }
}

double largest_difference(const fs::path& a, const fs::path& b) {
  const Safetensors first = read_safetensors(a), second = read_safetensors(b);
  double largest = 0;
  for (const auto& [name, tensor] : first.tensors) {
    for (int64_t i = 0; tensor.type == "F32" && i < tensor.shape.count(); ++i) {
      float x = 0, y = 0;
      std::memcpy(&x, &tensor.bytes[4 * i], 4);
      std::memcpy(&y, &second.tensors.at(name).bytes[4 * i], 4);
      largest = std::isfinite(x - y) ? std::max<double>(largest, std::abs(x - y)) : INFINITY;
    }
  }
  return largest;
}

Process::Process(const std::vector<std::string>& command) {
  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = const_cast<char*>(command[i].c_str());
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, (folder_ / "output").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, (folder_ / "errors").c_str(), O_WRONLY | O_CREAT, 0600);
  const int error = posix_spawn(&id_, words[0], &files, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) fail("cannot start {}: {}", command[0], std::strerror(error));
}

Process::~Process() {
  if (id_ == 0) return;
  send(SIGKILL);
  wait();
}

void Process::send(int signal) const { kill(id_, signal); }

void Process::wait_for(const fs::path& file) const {
  while (!fs::exists(file)) {
    siginfo_t ending{};
    waitid(P_PID, id_, &ending, WEXITED | WNOHANG | WNOWAIT);
    if (ending.si_pid != 0) fail("the process ended before it wrote {}: {}", file.string(), errors());
    usleep(2000);
  }
}

int Process::wait() {
  int status = 0;
  waitpid(id_, &status, 0);
  id_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

std::vector<std::string> operator+(std::vector<std::string> command, const std::vector<std::string>& more) {
  command.insert(command.end(), more.begin(), more.end());
  return command;
}

}  // namespace fovea::testing
