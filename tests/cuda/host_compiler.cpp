#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <future>
#include <sstream>
#include <thread>
#include <utility>

#include "tests/cuda/simulation.h"

namespace fovea::testing {
namespace {

namespace fs = std::filesystem;

const fs::path kHostFiles = FOVEA_TESTS_DIR "/cuda/host";

std::string read_text(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// The very files that the library embeds, with the host's in place of those in PTX. The folder's name changes with
// their contents, so what is kept in it is never stale.
const fs::path& build_folder() {
  static const fs::path folder = [] {
    std::map<std::string, std::string> files;
    for (const cuda::KernelFile& file : cuda::kernel_files()) files[file.name] = file.text;
    for (const auto& file : fs::directory_iterator(kHostFiles)) files[file.path().filename()] = read_text(file.path());
    std::string all;
    for (const auto& file : files) all += file.second;
    fs::path path = fs::path(FOVEA_KERNEL_CACHE) / digest(all);
    fs::create_directories(path);
    for (const auto& [name, text] : files) {
      if (read_text(path / name) != text) std::ofstream(path / name) << text;
    }
    return path;
  }();
  return folder;
}

// Starting the compiler costs as much as several kernels, so many go into one library.
std::string build_library(const std::vector<const cuda::Kernel*>& kernels, const char* optimisation) {
  std::string source = "#include \"cuda_language.cuh\"\n";
  for (const cuda::Kernel* kernel : kernels)
    source += fmt::format("{}\nFOVEA_EXPORT({})\n", kernel->source, kernel->entry);
  const std::string stem = build_folder() / fmt::format("{}_{}", digest(source), getpid());
  std::ofstream(stem + ".cpp") << source;
  const std::string command = fmt::format(
      "'{0}' -std=c++20 {1} -march=native -ffp-contract=off -fno-strict-aliasing -fno-exceptions "
      "-fno-asynchronous-unwind-tables -fvisibility=hidden -w -pipe -fPIC -shared -nostdlib '{2}.cpp' -o '{2}.so' "
      "2>'{2}.log'",
      FOVEA_HOST_COMPILER, optimisation, stem);
  if (std::system(command.c_str()) != 0) fail("kernels do not compile:\n{}", read_text(stem + ".log").substr(0, 4000));
  fs::remove(stem + ".log");
  return stem + ".so";
}

std::vector<cuda::Kernel> seen;

}  // namespace

std::vector<std::string> compile_for_host(std::span<const cuda::Kernel> kernels, int /*architecture*/) {
  seen.insert(seen.end(), kernels.begin(), kernels.end());
  const DiskCache cache(build_folder());
  const size_t cores = std::min(8U, std::thread::hardware_concurrency());
  // Only the reference products run long enough to repay optimising them. Users' kernels may share names.
  std::map<std::pair<std::string, size_t>, std::vector<const cuda::Kernel*>> batches;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const cuda::Kernel& kernel = kernels[i];
    if (cache.get(kernel.source)) continue;
    const size_t batch = kernel.family.empty() ? cores + i : kernels.size() < 16 ? 0 : i % cores;
    batches[{kernel.family == "direct.cuh" && kernels.size() >= 16 ? "-O1" : "-O0", batch}].push_back(&kernel);
  }
  std::vector<std::future<void>> builds;
  builds.reserve(batches.size());
  for (const auto& batch : batches) {
    builds.push_back(std::async(std::launch::async, [&] {
      const std::string library = build_library(batch.second, batch.first.first.c_str());
      for (const cuda::Kernel* kernel : batch.second) cache.put(kernel->source, library);
    }));
  }
  for (auto& build : builds) build.get();

  std::vector<std::string> images;
  for (const cuda::Kernel& kernel : kernels) images.push_back(cache.get(kernel.source).value());
  return images;
}

std::vector<cuda::Kernel> take_kernels_seen() { return std::exchange(seen, {}); }

}  // namespace fovea::testing
