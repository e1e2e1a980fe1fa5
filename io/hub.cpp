#include "fovea/io/hub.h"

#include <sha2.h>

#include <array>
#include <cstdlib>

#include "fovea/base/disk_cache.h"
#include "fovea/base/text.h"

// A repository's folder in the cache holds blobs/SHA256, the link snapshots/COMMIT/FILE to it, and the commit's name
// in refs/main. They are written in that order, so whatever can be reached is whole.

namespace fovea {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFile = "model.safetensors";
constexpr size_t kCommitDigits = 40, kSha256Digits = 64;

// Only such text from a server may become part of a path.
bool is_hex(const std::string& text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// What the server says of the file before it sends it.
struct Promise {
  Promise(const std::string& url, const HttpOptions& http) {
    // A renamed repository redirects. So does a large file, to a store, but that answer is the one that describes it.
    HttpHeaders headers = ask_headers(url, http);
    for (int hops = 0; hops < 5 && headers.contains("location") && !headers.contains("x-linked-etag"); ++hops) {
      headers = ask_headers(headers.at("location"), http);
    }
    commit = headers["x-repo-commit"];
    sha256 = headers[headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"];
    if (sha256.starts_with("W/")) sha256.erase(0, 2);
    std::erase(sha256, '"');
    const char* length_header = headers.contains("x-linked-size") ? "x-linked-size" : "content-length";
    size = std::strtoll(headers[length_header].c_str(), nullptr, 10);
    if (!is_hex(commit, kCommitDigits) || !is_hex(sha256, kSha256Digits) || size <= 0) {
      fail("the server did not give the file's commit, size and SHA-256, as a hub does");
    }
  }

  std::string commit, sha256;
  int64_t size;
};

std::optional<fs::path> find_cached(const fs::path& folder) {
  if (!fs::exists(folder / "refs/main")) return std::nullopt;
  const std::string commit = read_file(folder / "refs/main").substr(0, kCommitDigits);
  const fs::path path = folder / "snapshots" / commit / kFile;
  return is_hex(commit, kCommitDigits) && fs::exists(path) ? std::optional(path) : std::nullopt;
}

void download_blob(const fs::path& path, const std::string& url, const Promise& promise, const HttpOptions& http) {
  AtomicFile blob(path);
  if (fs::exists(path)) return;  // Another process may have fetched it while this one waited for its turn.
  http.console.note("Downloading {} ({:.0f} MB)", url, promise.size / 1e6);
  int64_t received = 0, quarters_shown = 0;
  download(url, promise.size, http, [&](std::string_view piece) {
    blob.write(piece);
    received += static_cast<int64_t>(piece.size());
    const int64_t quarters = 4 * received / promise.size;
    if (std::exchange(quarters_shown, quarters) != quarters) http.console.note("  {}%", 25 * quarters);
  });
  const std::string found = sha256(MappedFile(blob.partial_path()).bytes());
  if (found != promise.sha256) fail("its SHA-256 is {}, not the announced {}", found, promise.sha256);
  blob.commit();
}

fs::path link_snapshot(const fs::path& folder, const Promise& promise) {
  fs::path link = folder / "snapshots" / promise.commit / kFile;
  fs::create_directories(link.parent_path());
  std::error_code error;
  fs::create_symlink("../../blobs/" + promise.sha256, link, error);  // Another process may have made it first.
  if (!fs::exists(link)) fail("cannot link {}: {}", link.string(), error.message());
  write_file(folder / "refs/main", promise.commit);
  return link;
}

}  // namespace

HubOptions HubOptions::from_environment(Console console) {
  HubOptions options;
  options.http.console = console;
  // The hub's client reads the two SSL_ variables. The others are those of Python's requests and of curl.
  options.http.certificate_folder = environment("SSL_CERT_DIR");
  const std::string bundle =
      environment("SSL_CERT_FILE", environment("REQUESTS_CA_BUNDLE", environment("CURL_CA_BUNDLE")));
  std::error_code reported_by_curl;
  (fs::is_directory(bundle, reported_by_curl) ? options.http.certificate_folder : options.http.certificate_file) =
      bundle;
  options.endpoint = environment("HF_ENDPOINT", "https://huggingface.co");
  std::string cache = environment("HF_HUB_CACHE", environment("HF_HOME", user_cache_folder() / "huggingface") + "/hub");
  if (cache.starts_with("~/")) cache.replace(0, 1, environment("HOME", "."));
  options.cache = cache;
  const std::string offline = lower_case(environment("HF_HUB_OFFLINE"));
  options.offline = offline == "1" || offline == "on" || offline == "yes" || offline == "true";
  return options;
}

std::string sha256(std::string_view bytes) {
  std::array<char, SHA256_DIGEST_STRING_LENGTH> digits{};
  return SHA256Data(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), digits.data());
}

bool is_hub_id(const std::string& text) {
  const auto is_name = [](const std::string& name) {
    const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.'; };
    return !name.empty() && name[0] != '.' && std::ranges::all_of(name, allowed);
  };
  const size_t slash = text.find('/');
  return slash != std::string::npos && is_name(text.substr(0, slash)) && is_name(text.substr(slash + 1));
}

fs::path fetch_weights(const std::string& hub_id, const HubOptions& options, const std::string& required_sha256) {
  if (!is_hub_id(hub_id)) fail("\"{}\" is no hub id, which has the form owner/name", hub_id);
  const fs::path folder = options.cache / ("models--" + std::string(hub_id).replace(hub_id.find('/'), 1, "--"));
  const std::string endpoint = options.endpoint.substr(0, options.endpoint.find_last_not_of('/') + 1);
  const std::string url = fmt::format("{}/{}/resolve/main/{}", endpoint, hub_id, kFile);
  const bool any = required_sha256.empty();
  if (!any && !is_hex(required_sha256, kSha256Digits)) fail("\"{:.80}\" is no SHA-256", required_sha256);
  try {
    if (!any && fs::exists(folder / "blobs" / required_sha256)) return folder / "blobs" / required_sha256;
    // A cache that was copied without its links has the file in its snapshot alone.
    const std::optional<fs::path> cached = find_cached(folder);
    if (cached && (any || sha256(MappedFile(*cached).bytes()) == required_sha256)) return *cached;
    if (options.offline) fail("HF_HUB_OFFLINE is set, and {} does not hold it", options.cache.string());
    const Promise promise(url, options.http);
    if (!any && promise.sha256 != required_sha256) {
      fail("the hub now serves another file: its SHA-256 is {}, not the required {}", promise.sha256, required_sha256);
    }
    download_blob(folder / "blobs" / promise.sha256, url, promise, options.http);
    return link_snapshot(folder, promise);
  } catch (const std::runtime_error& error) {
    fail("cannot fetch {}: {}", url, error.what());
  }
}

fs::path locate_weights(const std::string& file_or_hub_id, const HubOptions& options) {
  // A mistyped "weights/b2.safetensors" has an id's form, but its name should not go to a server.
  const fs::path path = file_or_hub_id, extension = path.extension();
  const bool names_file =
      extension == ".safetensors" || extension == ".pth" || extension == ".pt" || extension == ".bin";
  if (fs::exists(path) || names_file || !is_hub_id(file_or_hub_id)) return file_or_hub_id;
  return fetch_weights(file_or_hub_id, options);
}

}  // namespace fovea
