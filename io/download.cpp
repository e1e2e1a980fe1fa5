#include "fovea/io/download.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <thread>

#include "fovea/base/error.h"
#include "fovea/base/text.h"

#ifdef FOVEA_HUB
#include <curl/curl.h>
#endif

namespace fovea {

#ifdef FOVEA_HUB
namespace {

constexpr long kConnectSeconds = 20;
constexpr long kStallSeconds = 300;  // A mirror may fetch the whole file before it answers.
constexpr int kRetries = 5;
constexpr double kLongestWaitSeconds = 600;  // The hub counts requests over five minutes.

struct Request {
  Request(const std::string& url, const HttpOptions& http) : options(http) {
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
    if (!http.certificate_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, http.certificate_file.c_str());
    if (!http.certificate_folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, http.certificate_folder.c_str());
  }
  Request(Request&&) = delete;
  ~Request() { curl_easy_cleanup(curl); }

  CURLcode perform() const {
    const CURLcode result = curl_easy_perform(curl);
    if (failure) std::rethrow_exception(failure);
    return result;
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  HttpHeaders headers() const {
    HttpHeaders all;
    for (curl_header* header = nullptr; (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header));) {
      all[lower_case(header->name)] = header->value;
    }
    const char* location = nullptr;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location);
    if (location != nullptr) all["location"] = location;
    return all;
  }

  bool is_worth_retrying(CURLcode result) const {
    switch (result) {
      case CURLE_HTTP_RETURNED_ERROR: return status() == 408 || status() == 429 || status() >= 500;
      case CURLE_PARTIAL_FILE:
      case CURLE_GOT_NOTHING:
      case CURLE_SEND_ERROR:
      case CURLE_RECV_ERROR:
      case CURLE_HTTP2:
      case CURLE_HTTP2_STREAM: return true;
      // A machine that has no network at all should learn that at once.
      case CURLE_COULDNT_RESOLVE_HOST:
      case CURLE_COULDNT_CONNECT:
      case CURLE_OPERATION_TIMEDOUT: return received > 0;
      default: return false;
    }
  }

  // From Retry-After, or from the hub's `RateLimit: "api";r=0;t=55`. 0 if the server did not say.
  double seconds_asked_for() const {
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
    const std::string limit = headers()["ratelimit"];
    const size_t reset = limit.find(";t=");
    if (status() == 429 && reset != std::string::npos) seconds = std::strtol(&limit[reset + 3], nullptr, 10);
    return static_cast<double>(seconds);
  }

  // Returns when it is time for the next try, or fails if there should be none.
  void wait_after(CURLcode result) {
    const std::string reason = cause[0] != 0 ? cause.data() : curl_easy_strerror(result);
    if (!is_worth_retrying(result)) fail("{}", reason);
    if (retries == kRetries) fail("{} (tried {} times)", reason, kRetries + 1);
    const double seconds = std::max(seconds_asked_for(), options.first_wait_seconds * std::min(1 << retries++, 8));
    if (seconds > kLongestWaitSeconds) fail("{}; the server asks for a wait of {}", reason, duration_text(seconds));
    options.console.note("{}; trying again in {}", reason, duration_text(seconds));
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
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

  const HttpOptions& options;
  CURL* curl = curl_easy_init();
  Receiver receive;
  int64_t received = 0;  // bytes of the file, over all tries
  int retries = 0;       // since the last new byte
  std::exception_ptr failure;
  std::array<char, CURL_ERROR_SIZE> cause{};
};

}  // namespace

HttpHeaders ask_headers(const std::string& url, const HttpOptions& options) {
  Request request(url, options);
  curl_easy_setopt(request.curl, CURLOPT_NOBODY, 1L);
  while (const CURLcode result = request.perform()) request.wait_after(result);
  return request.headers();
}

void download(const std::string& url, int64_t size, const HttpOptions& options, const Receiver& receive) {
  Request request(url, options);
  curl_easy_setopt(request.curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(request.curl, CURLOPT_MAXREDIRS, 10L);
  size_t repeated = 0;  // A server that ignores the range sends this many bytes again.
  request.receive = [&](std::string_view piece) {
    const size_t skipped = request.status() == 206 ? 0 : std::min(repeated, piece.size());
    repeated -= skipped;
    piece.remove_prefix(skipped);
    if (piece.empty()) return;
    request.retries = 0;
    request.received += static_cast<int64_t>(piece.size());
    if (request.received > size) fail("more than the announced {} bytes came", size);
    receive(piece);
  };
  while (true) {
    const CURLcode result = request.perform();
    if (request.received == size) return;
    request.wait_after(result == CURLE_OK ? CURLE_PARTIAL_FILE : result);
    repeated = request.received;
    if (repeated > 0) curl_easy_setopt(request.curl, CURLOPT_RANGE, fmt::format("{}-", repeated).c_str());
  }
}

#else

constexpr const char* kNoDownloader = "this build cannot download: it was configured without FOVEA_HUB";

HttpHeaders ask_headers(const std::string&, const HttpOptions&) { fail("{}", kNoDownloader); }
void download(const std::string&, int64_t, const HttpOptions&, const Receiver&) { fail("{}", kNoDownloader); }

#endif

}  // namespace fovea
