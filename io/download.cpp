#include "fovea/io/download.h"

#include "fovea/base/error.h"

#ifdef FOVEA_HUB

#include <curl/curl.h>
#include <openssl/evp.h>

#include <array>
#include <exception>
#include <memory>

namespace fovea {
namespace {

constexpr long kConnectSeconds = 20;
constexpr long kStallSeconds = 300;  // A mirror may fetch the whole file before it answers.

struct Request {
  explicit Request(const std::string& url) {
    if (curl == nullptr) fail("cannot start libcurl");
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "fovea");
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause.data());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() { curl_easy_cleanup(curl); }

  void perform() const {
    const CURLcode result = curl_easy_perform(curl);
    if (failure) std::rethrow_exception(failure);
    if (result != CURLE_OK) fail("{}", cause[0] != 0 ? cause.data() : curl_easy_strerror(result));
  }

  static size_t on_body(char* data, size_t /*one*/, size_t size, void* user) {
    auto& request = *static_cast<Request*>(user);
    try {
      request.receive({data, size});
      return size;
    } catch (...) {
      request.failure = std::current_exception();  // It must not pass through libcurl's frames.
      return 0;
    }
  }

  CURL* curl = curl_easy_init();
  std::function<void(std::string_view)> receive;
  std::exception_ptr failure;
  std::array<char, CURL_ERROR_SIZE> cause{};
};

}  // namespace

HttpHeaders ask_headers(const std::string& url) {
  Request request(url);
  curl_easy_setopt(request.curl, CURLOPT_NOBODY, 1L);
  request.perform();
  HttpHeaders headers;
  for (curl_header* header = nullptr; (header = curl_easy_nextheader(request.curl, CURLH_HEADER, -1, header));) {
    std::string name = header->name;
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    headers[name] = header->value;
  }
  const char* location = nullptr;
  curl_easy_getinfo(request.curl, CURLINFO_REDIRECT_URL, &location);
  if (location != nullptr) headers["location"] = location;
  return headers;
}

std::string download(const std::string& url, const std::function<void(std::string_view piece)>& receive) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!hash || EVP_DigestInit(hash.get(), EVP_sha256()) != 1) fail("cannot start SHA-256");
  Request request(url);
  request.receive = [&](std::string_view piece) {
    receive(piece);
    EVP_DigestUpdate(hash.get(), piece.data(), piece.size());
  };
  curl_easy_setopt(request.curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(request.curl, CURLOPT_MAXREDIRS, 10L);
  request.perform();

  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal(hash.get(), digest.data(), nullptr);
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace fovea

#else

namespace fovea {

constexpr const char* kNoDownloader = "this build cannot download: it was configured without FOVEA_HUB";

HttpHeaders ask_headers(const std::string& /*url*/) { fail("{}", kNoDownloader); }

std::string download(const std::string& /*url*/, const std::function<void(std::string_view)>& /*receive*/) {
  fail("{}", kNoDownloader);
}

}  // namespace fovea

#endif
