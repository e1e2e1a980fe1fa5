#include "fovea/io/hub.h"

#include <arpa/inet.h>
#include <doctest/doctest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <future>
#include <optional>
#include <vector>

#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

using doctest::Contains;

constexpr const char* kCommit = "0123456789abcdef0123456789abcdef01234567";
constexpr const char* kSha256OfAbc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

// Sets an environment variable for its life.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) {
    if (const char* old = getenv(name)) old_ = old;
    setenv(name, value, 1);
  }
  ~Variable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

TEST_CASE("the environment chooses the endpoint and the cache") {
  const Variable home("HOME", "/h"), xdg("XDG_CACHE_HOME", ""), hf_home("HF_HOME", ""), cache("HF_HUB_CACHE", "");
  const Variable endpoint("HF_ENDPOINT", "http://mirror.invalid"), offline("HF_HUB_OFFLINE", "True");
  CHECK(HubOptions::from_environment().endpoint == "http://mirror.invalid");
  CHECK(HubOptions::from_environment().offline);
  CHECK(HubOptions::from_environment().cache == "/h/.cache/huggingface/hub");
  const Variable own_home("HF_HOME", "~/hf"), online("HF_HUB_OFFLINE", "0");
  CHECK(HubOptions::from_environment().cache == "/h/hf/hub");
  CHECK_FALSE(HubOptions::from_environment().offline);
}

TEST_CASE("offline, only the cache serves") {
  const ScratchFolder cache;
  const HubOptions options = {.cache = cache.path(), .offline = true};
  CHECK_THROWS_WITH(locate_weights("timm/net.in1k", options), Contains("HF_HUB_OFFLINE is set"));
  write_file(cache / "models--timm--net.in1k/refs/main", kCommit);
  CHECK_THROWS_WITH(locate_weights("timm/net.in1k", options), Contains("HF_HUB_OFFLINE is set"));
  write_file(cache / "models--timm--net.in1k/snapshots" / kCommit / "model.safetensors", "abc");
  CHECK(read_file(locate_weights("timm/net.in1k", options)) == "abc");

  CHECK(locate_weights("weights/absent.safetensors", options) == "weights/absent.safetensors");
  for (const char* text : {"net", "../net", "a/..", "a/b/c", "/net", "a/b?c"}) CHECK_FALSE(is_hub_id(text));
}

#ifdef FOVEA_HUB

// Answers one connection on loopback with each response in turn.
class Server {
 public:
  explicit Server(const std::vector<std::string>& responses) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    REQUIRE(
        (bind(socket_, generic, size) == 0 && listen(socket_, 4) == 0 && getsockname(socket_, generic, &size) == 0));
    endpoint = fmt::format("http://127.0.0.1:{}/", ntohs(address.sin_port));
    requests = std::async(std::launch::async, [this, responses] {
      std::string received;
      for (const std::string& response : responses) {
        const int connection = accept(socket_, nullptr, nullptr);
        if (connection < 0) break;
        std::array<char, 4096> request{};
        if (recv(connection, request.data(), request.size() - 1, 0) > 0) received += request.data();
        send(connection, response.data(), response.size(), MSG_NOSIGNAL);
        close(connection);
      }
      return received;
    });
  }
  ~Server() {
    shutdown(socket_, SHUT_RDWR);
    requests = {};
    close(socket_);
  }

  std::string endpoint;
  std::future<std::string> requests;

 private:
  int socket_;
  Variable no_proxy_{"no_proxy", "127.0.0.1"};
};

// As the hub answers for a large file: a redirect to a store that has tags of its own.
std::string redirect(const char* commit = kCommit) {
  return fmt::format(
      "HTTP/1.1 302 Found\r\nConnection: close\r\nContent-Length: 0\r\nLocation: /store\r\nX-Repo-Commit: {}\r\n"
      "X-Linked-ETag: \"{}\"\r\nX-Linked-Size: 3\r\n\r\n",
      commit, kSha256OfAbc);
}

std::string body(const std::string& bytes, const char* headers = "") {
  return fmt::format("HTTP/1.1 200 OK\r\nConnection: close\r\nETag: \"other\"\r\n{}\r\n{}", headers, bytes);
}

TEST_CASE("a download lands in the usual layout, and is not repeated") {
  const ScratchFolder cache;
  const char* renamed = "HTTP/1.1 307 Moved\r\nConnection: close\r\nLocation: /new/name\r\n\r\n";
  Server server({renamed, redirect(), redirect(), body("abc")});
  int64_t reported = 0;
  HubOptions options = {server.endpoint, cache.path(), false, [&](int64_t done, int64_t) { reported = done; }};
  const auto path = fetch_weights("timm/net", options);
  CHECK(server.requests.get().starts_with("HEAD /timm/net/resolve/main/model.safetensors HTTP"));
  CHECK(path == cache / "models--timm--net/snapshots" / kCommit / "model.safetensors");
  CHECK(read_file(path) == "abc");
  CHECK(read_file(cache / "models--timm--net/blobs" / kSha256OfAbc) == "abc");
  CHECK(reported == 3);
  options.offline = true;
  CHECK(fetch_weights("timm/net", options) == path);
}

TEST_CASE("a bad download leaves nothing, and the next one works") {
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{redirect(), body("ab")}, "ended early"},
      {{redirect(), body("ab", "Content-Length: 3\r\n")}, "remaining"},
      {{redirect(), body("")}, "ended early"},
      {{redirect(), body("abcd")}, "more than the announced 3 bytes"},
      {{redirect(), body("abd")}, "SHA-256 is"},
      {{redirect("../../elsewhere"), body("abc")}, "as a hub does"},
      {{body("<html>Sign in</html>")}, "as a hub does"},
      {{"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n"}, "error: 404"}};
  const ScratchFolder cache;
  for (const auto& bad : cases) {
    const Server server(bad.first);
    CHECK_THROWS_WITH(fetch_weights("timm/net", {server.endpoint, cache.path()}), Contains(bad.second));
    for (const auto& entry : std::filesystem::recursive_directory_iterator(cache.path())) CHECK(entry.is_directory());
  }
  const Server mirror(
      {fmt::format("HTTP/1.1 200 OK\r\ncontent-length: 3\r\netag: W/\"{}\"\r\nx-repo-commit: {}\r\n\r\n", kSha256OfAbc,
                   kCommit),
       body("abc")});
  CHECK(read_file(fetch_weights("timm/net", {mirror.endpoint, cache.path()})) == "abc");
}

#endif

}  // namespace
}  // namespace fovea::testing
