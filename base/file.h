#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace fovea {

// Takes what `open` returned, and closes it. The number is negative if opening failed.
struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(Descriptor&&) = delete;
  ~Descriptor();

  int number;
};

// A file's bytes, read from the disk as they are touched. Errors name the file and the cause.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(MappedFile&&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

// A longer file is refused unread.
std::string read_file(const std::filesystem::path& path, size_t max_bytes = SIZE_MAX);

// The CRC-32 of a string's or a vector's bytes. To go on from earlier bytes, give their checksum.
uint32_t checksum_bytes(std::string_view bytes, uint32_t so_far);
uint32_t checksum(const auto& items, uint32_t so_far = 0) {
  return checksum_bytes({reinterpret_cast<const char*>(items.data()), items.size() * sizeof items[0]}, so_far);
}
inline uint32_t file_checksum(const std::filesystem::path& path) { return checksum(MappedFile(path).bytes()); }

// Whether a finished write also survives a power cut, at the cost of waiting for the disk.
enum class Durable : bool { no, yes };

// Writes a hidden file beside `path`, which takes its place on `commit`. Until then, whatever happens to the process or
// the disk, `path` keeps its old contents. Writers of one path take turns, and each reuses what a killed one left
// behind. On a file system without locks, each has a hidden file of its own.
class AtomicFile {
 public:
  // Makes any missing folders.
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit(Durable durable = Durable::yes);

  // Where the bytes are until `commit`.
  const std::filesystem::path& partial_path() const { return partial_; }

 private:
  std::filesystem::path path_, partial_;
  Descriptor file_{-1};
};

// Through an AtomicFile.
void write_file(const std::filesystem::path& path, std::string_view bytes, Durable durable = Durable::yes);

// Adds to the end of a file.
void append_file(const std::filesystem::path& path, std::string_view bytes);

// A network file system may report a full disk only when a descriptor is closed. This asks for that report and leaves
// the descriptor open. If it returns false, `errno` holds the cause.
bool writes_succeeded(int descriptor);

// `unsupported` is for file systems without locks, such as Lustre with some mount options.
enum class LockState { held, held_elsewhere, unsupported };

// Tries once to lock a file, which it creates if need be. The system drops the lock however the process ends.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);

  LockState state() const { return state_; }

 private:
  Descriptor file_;
  LockState state_;
};

}  // namespace fovea
