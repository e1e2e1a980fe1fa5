#include "fovea/base/file.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "fovea/base/error.h"

namespace fovea {
namespace {

[[noreturn]] void fail_to(const char* action, const std::filesystem::path& path) {
  const std::string cause = std::generic_category().message(errno);
  fail("cannot {} {}: {}", action, path.string(), cause);
}

bool is_named(int descriptor, const std::filesystem::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

// Hidden, and short enough whatever the name's length.
std::filesystem::path hidden_beside(const std::filesystem::path& path, uint64_t salt = 0) {
  return path.parent_path() / fmt::format(".{:x}.partial", std::hash<std::string>()(path.filename().string()) + salt);
}

LockState lock(int descriptor, int flags, const std::filesystem::path& path) {
  if (TEMP_FAILURE_RETRY(flock(descriptor, LOCK_EX | flags)) == 0) return LockState::held;
  if (errno == EWOULDBLOCK) return LockState::held_elsewhere;
  if (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) return LockState::unsupported;
  fail_to("lock", path);
}

void write_all(int descriptor, std::string_view bytes, const std::filesystem::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, bytes.data(), bytes.size()));
    if (written < 0) fail_to("write", path);
    bytes.remove_prefix(written);
  }
}

}  // namespace

Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_to("read", path);
  if (!S_ISREG(status.st_mode)) {
    fail("cannot read {}: it is {}", path.string(), S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  if (status.st_size == 0) return;
  void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (data == MAP_FAILED) fail_to("read", path);  // NOLINT(performance-no-int-to-ptr)
  bytes_ = {static_cast<const char*>(data), static_cast<size_t>(status.st_size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

std::string read_file(const std::filesystem::path& path, size_t max_bytes) {
  const MappedFile file(path);
  if (file.bytes().size() > max_bytes) {
    fail("{} has {} bytes, over the limit of {}", path.string(), file.bytes().size(), max_bytes);
  }
  return std::string(file.bytes());
}

uint32_t checksum_bytes(std::string_view bytes, uint32_t so_far) {
  return bytes.empty() ? so_far : libdeflate_crc32(so_far, bytes.data(), bytes.size());  // Null would restart it.
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)), partial_(hidden_beside(path_)) {
  std::error_code reported_by_open;
  std::filesystem::create_directories(path_.parent_path(), reported_by_open);
  while (file_.number < 0) {
    Descriptor file(open(partial_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (file.number < 0) fail_to("write", path_);
    if (lock(file.number, 0, partial_) == LockState::unsupported && partial_ == hidden_beside(path_)) {
      unlink(partial_.c_str());
      partial_ = hidden_beside(path_, std::random_device()());
      continue;
    }
    if (!is_named(file.number, partial_)) continue;  // The writer that we waited for has renamed or removed it.
    if (ftruncate(file.number, 0) != 0) fail_to("write", path_);
    std::swap(file_.number, file.number);
  }
}

AtomicFile::~AtomicFile() {
  if (file_.number >= 0) unlink(partial_.c_str());
}

void AtomicFile::write(std::string_view bytes) { write_all(file_.number, bytes, path_); }

void AtomicFile::commit(Durable durable) {
  if (durable == Durable::yes && fsync(file_.number) != 0) fail_to("write", path_);
  if (!writes_succeeded(file_.number)) fail_to("write", path_);
  if (rename(partial_.c_str(), path_.c_str()) != 0) fail_to("write", path_);
  close(std::exchange(file_.number, -1));
  if (durable == Durable::no) return;
  const Descriptor folder(open((path_.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC));
  // EINVAL: some shared file systems cannot sync a folder.
  if (folder.number < 0 || (fsync(folder.number) != 0 && errno != EINVAL)) fail_to("write", path_);
}

void write_file(const std::filesystem::path& path, std::string_view bytes, Durable durable) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit(durable);
}

void append_file(const std::filesystem::path& path, std::string_view bytes) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (file.number < 0) fail_to("write", path);
  write_all(file.number, bytes, path);
  if (!writes_succeeded(file.number)) fail_to("write", path);
}

bool writes_succeeded(int descriptor) { return close(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) == 0; }

FileLock::FileLock(const std::filesystem::path& path) : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (file_.number < 0) fail_to("write", path);
  state_ = lock(file_.number, LOCK_NB, path);
}

}  // namespace fovea
