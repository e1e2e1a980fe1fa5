#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

// In a build without FOVEA_HUB, both functions fail saying so.

namespace fovea {

// By lower-case name.
using HttpHeaders = std::map<std::string, std::string>;

// The answer to an HTTP HEAD. A redirect is not followed, and its "location" is a whole URL.
HttpHeaders ask_headers(const std::string& url);

// Passes the body of an HTTP GET to `receive`, which may throw, piece by piece. Returns its SHA-256 in hexadecimal.
std::string download(const std::string& url, const std::function<void(std::string_view piece)>& receive);

}  // namespace fovea
