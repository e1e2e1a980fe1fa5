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

TEST_CASE("the environment names the certificates to trust") {
  const ScratchFolder folder;
  const Variable no_file("SSL_CERT_FILE", ""), no_bundle("REQUESTS_CA_BUNDLE", ""),
      certificates("SSL_CERT_DIR", "/certs");
  const Variable curl("CURL_CA_BUNDLE", "/curl.pem");
  CHECK(HubOptions::from_environment().http.certificate_file == "/curl.pem");
  CHECK(HubOptions::from_environment().http.certificate_folder == "/certs");
  const Variable requests("REQUESTS_CA_BUNDLE", folder.path().c_str());
  CHECK(HubOptions::from_environment().http.certificate_folder == folder.path());
  const Variable ssl("SSL_CERT_FILE", "/ssl.pem");
  CHECK(HubOptions::from_environment().http.certificate_file == "/ssl.pem");
}

TEST_CASE("SHA-256 gives the standard's examples") {
  CHECK(sha256("abc") == kSha256OfAbc);
  CHECK(sha256("") == "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
}

TEST_CASE("weights with a required SHA-256 are found in the cache, and other bytes are not taken for them") {
  const ScratchFolder cache;
  const HubOptions options = {.cache = cache.path(), .offline = true};
  const auto snapshot = cache / "models--a--b/snapshots" / kCommit / "model.safetensors";
  write_file(cache / "models--a--b/refs/main", kCommit);
  write_file(snapshot, "newer");
  CHECK_THROWS_WITH(fetch_weights("a/b", options, kSha256OfAbc), Contains("does not hold it"));
  write_file(snapshot, "abc");
  CHECK(fetch_weights("a/b", options, kSha256OfAbc) == snapshot);
  write_file(cache / "models--a--b/blobs" / kSha256OfAbc, "never hashed");
  CHECK(read_file(fetch_weights("a/b", options, kSha256OfAbc)) == "never hashed");
  CHECK_THROWS_WITH(fetch_weights("a/b", options, "../refs/main"), Contains("is no SHA-256"));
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

std::string refusal(int status, const char* headers = "") {
  return fmt::format("HTTP/1.1 {} No\r\nConnection: close\r\n{}\r\n<html>Sorry</html>", status, headers);
}

HubOptions without_waits(const Server& server, const ScratchFolder& cache) {
  return {.endpoint = server.endpoint, .cache = cache.path(), .http = {.first_wait_seconds = 0}};
}

TEST_CASE("a download lands in the usual layout, and is not repeated") {
  const ScratchFolder cache;
  const char* renamed = "HTTP/1.1 307 Moved\r\nConnection: close\r\nLocation: /new/name\r\n\r\n";
  Server server({renamed, redirect(), redirect(), body("abc")});
  HubOptions options = without_waits(server, cache);
  const auto path = fetch_weights("timm/net", options);
  CHECK(server.requests.get().starts_with("HEAD /timm/net/resolve/main/model.safetensors HTTP"));
  CHECK(path == cache / "models--timm--net/snapshots" / kCommit / "model.safetensors");
  CHECK(read_file(path) == "abc");
  CHECK(read_file(cache / "models--timm--net/blobs" / kSha256OfAbc) == "abc");
  options.offline = true;
  CHECK(fetch_weights("timm/net", options) == path);
}

TEST_CASE("a bad download leaves nothing, and the next one works") {
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{redirect(), body("ab"), body("ab"), body("a"), body(""), body("ab"), body("ab")}, "tried 6 times"},
      {std::vector(6, refusal(503)), "error: 503 (tried 6 times)"},
      {{refusal(503, "Retry-After: 7200\r\n")}, "asks for a wait of 2 h 00 min"},
      {{refusal(429, "RateLimit: \"api\";r=0;t=3600\r\n")}, "asks for a wait of 1 h 00 min"},
      {{redirect(), body("abcd")}, "more than the announced 3 bytes"},
      {{redirect(), body("abd")}, "SHA-256 is"},
      {{redirect("../../elsewhere"), body("abc")}, "as a hub does"},
      {{body("<html>Sign in</html>")}, "as a hub does"},
      {{"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n"}, "error: 404"}};
  const ScratchFolder cache;
  for (const auto& bad : cases) {
    const Server server(bad.first);
    CHECK_THROWS_WITH(fetch_weights("timm/net", without_waits(server, cache)), Contains(bad.second));
    for (const auto& entry : std::filesystem::recursive_directory_iterator(cache.path())) CHECK(entry.is_directory());
  }
  const Server mirror(
      {fmt::format("HTTP/1.1 200 OK\r\ncontent-length: 3\r\netag: W/\"{}\"\r\nx-repo-commit: {}\r\n\r\n", kSha256OfAbc,
                   kCommit),
       body("abc")});
  CHECK(read_file(fetch_weights("timm/net", {mirror.endpoint, cache.path()})) == "abc");
}

TEST_CASE("a download outlasts a busy server, and continues where it broke off") {
  const ScratchFolder cache;
  const char* second_byte = "HTTP/1.1 206 Part\r\nConnection: close\r\nContent-Range: bytes 1-2/3\r\n\r\nb";
  // The last answer ignores the range, as some servers do.
  Server server({refusal(503), refusal(429), "", redirect(), refusal(500), body("a", "Content-Length: 3\r\n"),
                 refusal(502), second_byte, body("abc")});
  CHECK(read_file(fetch_weights("timm/net", without_waits(server, cache))) == "abc");
  const std::string requests = server.requests.get();
  for (const char* range : {"Range: bytes=1-", "Range: bytes=2-"}) CHECK(requests.find(range) != std::string::npos);
}

TEST_CASE("weights with a required SHA-256 are downloaded only if the hub still has them") {
  const ScratchFolder cache;
  const Server server({redirect(), redirect(), body("abc")});
  const HubOptions options = without_waits(server, cache);
  CHECK_THROWS_WITH(fetch_weights("a/b", options, sha256("old")), Contains("the hub now serves another file"));
  CHECK(read_file(fetch_weights("a/b", options, kSha256OfAbc)) == "abc");
}

#endif

}  // namespace
}  // namespace fovea::testing
