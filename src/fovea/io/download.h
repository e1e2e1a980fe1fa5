#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace fovea {

// By lower-case name, from all responses in a chain of redirects; a later one's replace an earlier one's.
using HttpHeaders = std::map<std::string, std::string>;

// Passes the body of an HTTP GET to `receive` piece by piece, and returns its SHA-256 in hexadecimal. `receive` may
// throw. In a build without FOVEA_HUB, it fails saying so.
std::string download(const std::string& url,
                     const std::function<void(const HttpHeaders&, std::string_view piece)>& receive);

}  // namespace fovea
