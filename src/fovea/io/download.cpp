#include "fovea/io/download.h"

#include "fovea/tensor/error.h"

#ifdef FOVEA_HUB

#include <curl/curl.h>
#include <openssl/evp.h>

#include <array>
#include <exception>
#include <memory>

namespace fovea {
namespace {

constexpr long kConnectSeconds = 20;
constexpr long kStallSeconds = 120;

struct Transfer {
  const std::function<void(const HttpHeaders&, std::string_view)>& receive;
  HttpHeaders headers;
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  std::exception_ptr failure;  // It must not pass through libcurl's frames.
};

size_t on_header(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) transfer->headers.erase("content-length");  // A redirect's says nothing of the file.
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos) return size;
  std::string name(line.substr(0, colon)), value(line.substr(colon + 1));
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  value.erase(value.find_last_not_of(" \t\r\n") + 1).erase(0, value.find_first_not_of(" \t"));
  transfer->headers[name] = value;
  return size;
}

size_t on_body(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  try {
    transfer->receive(transfer->headers, {data, size});
    EVP_DigestUpdate(transfer->hash.get(), data, size);
    return size;
  } catch (...) {
    transfer->failure = std::current_exception();
    return 0;
  }
}

}  // namespace

std::string download(const std::string& url,
                     const std::function<void(const HttpHeaders&, std::string_view piece)>& receive) {
  Transfer transfer{receive};
  std::array<char, CURL_ERROR_SIZE> cause{};
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr || EVP_DigestInit(transfer.hash.get(), EVP_sha256()) != 1) fail("cannot start a download");
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "fovea");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  const CURLcode result = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result != CURLE_OK) fail("{}", cause[0] != 0 ? cause.data() : curl_easy_strerror(result));

  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal(transfer.hash.get(), digest.data(), nullptr);
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace fovea

#else

std::string fovea::download(const std::string& /*url*/,
                            const std::function<void(const HttpHeaders&, std::string_view)>& /*receive*/) {
  fail("this build has no downloader (FOVEA_HUB is off)");
}

#endif
