#include "fovea/base/file.h"

#include <dlfcn.h>
#include <doctest/doctest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <thread>
#include <vector>

#include "tests/support/scratch_folder.h"

// These two take the place of the C library's in this program, and fail as network file systems do when told to.
static std::atomic<int> close_error = 0, flock_error = 0;

extern "C" int close(int fd) {
  const int result = reinterpret_cast<int (*)(int)>(dlsym(RTLD_NEXT, "close"))(fd);
  if (close_error == 0) return result;
  errno = close_error;
  return -1;
}

extern "C" int flock(int fd, int operation) noexcept {
  if (flock_error == 0) return reinterpret_cast<int (*)(int, int)>(dlsym(RTLD_NEXT, "flock"))(fd, operation);
  errno = flock_error;
  return -1;
}

namespace fovea::testing {
namespace {

using doctest::Contains;

auto count_files(const ScratchFolder& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

TEST_CASE("a file is written, replaced and read") {
  const ScratchFolder folder;
  const auto path = folder / "new" / std::string(255, 'n');
  write_file(path, "a longer text");
  write_file(path, std::string("a\0b", 3), Durable::no);
  CHECK(read_file(path) == std::string("a\0b", 3));
  CHECK_THROWS_WITH(read_file(path, 2), Contains("over the limit of 2"));
  write_file(path, "");
  CHECK(read_file(path).empty());
}

TEST_CASE("errors name the file and the cause") {
  const ScratchFolder folder;
  CHECK_THROWS_WITH(read_file(folder / "absent"), Contains("absent: No such file"));
  CHECK_THROWS_WITH(read_file(folder.path()), Contains("it is a folder"));
  write_file(folder / "plain", "x");
  CHECK_THROWS_WITH(write_file(folder / "plain" / "inner", "x"), Contains("inner: Not a directory"));
}

TEST_CASE("a write that runs out of room leaves the old file and nothing else") {
  const ScratchFolder folder;
  write_file(folder / "file", "old");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100, before.rlim_max};
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  CHECK_THROWS_WITH(write_file(folder / "file", std::string(1000, 'x')), Contains("File too large"));
  setrlimit(RLIMIT_FSIZE, &before);
  CHECK(read_file(folder / "file") == "old");
  CHECK(count_files(folder) == 1);
}

TEST_CASE("a full disk that shows only on closing is an error, and leaves the old file") {
  const ScratchFolder folder;
  write_file(folder / "file", "old");
  close_error = EDQUOT;
  CHECK_THROWS_WITH(write_file(folder / "file", "new", Durable::no), Contains("Disk quota exceeded"));
  CHECK_THROWS_WITH(append_file(folder / "log", "row"), Contains("Disk quota exceeded"));
  close_error = 0;
  CHECK(read_file(folder / "file") == "old");
}

TEST_CASE("on a file system without locks, files are written and writers do not mix") {
  const ScratchFolder folder;
  flock_error = ENOSYS;
  AtomicFile first(folder / "file"), second(folder / "file");
  CHECK(FileLock(folder / "lock").state() == LockState::unsupported);
  flock_error = 0;
  first.write("the first");
  second.write("second");
  first.commit();
  CHECK(read_file(folder / "file") == "the first");
  second.commit();
  CHECK(read_file(folder / "file") == "second");
  CHECK(count_files(folder) == 2);

  const FileLock lock(folder / "lock");
  CHECK(lock.state() == LockState::held);
  CHECK(FileLock(folder / "lock").state() == LockState::held_elsewhere);
}

TEST_CASE("a killed writer leaves the old file, and the next one clears up") {
  const ScratchFolder folder;
  write_file(folder / "file", "old");
  const pid_t child = fork();
  if (child == 0) {
    AtomicFile file(folder / "file");
    file.write("half of a long text");
    raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  CHECK(read_file(folder / "file") == "old");
  CHECK(count_files(folder) == 2);
  write_file(folder / "file", "new");
  CHECK(read_file(folder / "file") == "new");
  CHECK(count_files(folder) == 1);
}

TEST_CASE("writers of one path never mix") {
  const ScratchFolder folder;
  std::atomic<int> mixed = 0;
  std::vector<std::thread> writers;
  for (const char letter : {'a', 'b', 'c'}) {
    writers.emplace_back([&, letter] {
      for (int i = 0; i < 50; ++i) {
        AtomicFile file(folder / "file");
        file.write(std::string(100, letter));
        std::this_thread::yield();
        file.write(std::string(100, letter));
        file.commit(Durable::no);
        const std::string text = read_file(folder / "file");
        mixed += text != std::string(200, text[0]) ? 1 : 0;
      }
    });
  }
  for (std::thread& writer : writers) writer.join();
  CHECK(mixed == 0);
}

}  // namespace
}  // namespace fovea::testing
