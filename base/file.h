#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace fovea {

// A file's bytes, read from the disk as they are touched. Errors name the file and the cause.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

// A longer file is refused unread.
std::string read_file(const std::filesystem::path& path, size_t max_bytes = SIZE_MAX);

// Whether a finished write also survives a power cut, at the cost of waiting for the disk.
enum class Durable : bool { no, yes };

// Writes beside `path`, and takes its place on `commit`. Until then, whatever happens to the process or the disk,
// `path` keeps its old contents. Writers of one path take turns, and each reuses what a killed one left behind.
class AtomicFile {
 public:
  // Makes any missing folders.
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit(Durable durable = Durable::yes);

 private:
  std::filesystem::path path_, partial_;
  int descriptor_ = -1;
};

// Through an AtomicFile.
void write_file(const std::filesystem::path& path, std::string_view bytes, Durable durable = Durable::yes);

}  // namespace fovea
