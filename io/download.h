#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "fovea/base/console.h"

// HTTP requests that outlast a busy server or a broken connection. After such a failure, or the status 408, 429 or 5xx,
// a request is tried five more times, as the Hugging Face hub's own client does. In a build without FOVEA_HUB, both
// functions fail and say why.

namespace fovea {

struct HttpOptions {
  Console console{.quiet = true};  // is told of each wait
  // Certificate authorities to trust: a PEM file, and a folder. Each is the system's if it is empty.
  std::string certificate_file, certificate_folder;
  double first_wait_seconds = 1;  // It doubles with each try, unless the server says how long to wait.
};

// By lower-case name.
using HttpHeaders = std::map<std::string, std::string>;

// The answer to an HTTP HEAD. A redirect is not followed, and its "location" is a whole URL.
HttpHeaders ask_headers(const std::string& url, const HttpOptions& options);

using Receiver = std::function<void(std::string_view piece)>;

// Passes the `size` bytes of an HTTP GET to `receive`, which may throw, piece by piece. A download that breaks off
// continues where it stopped, so `receive` gets each byte once.
void download(const std::string& url, int64_t size, const HttpOptions& options, const Receiver& receive);

}  // namespace fovea
