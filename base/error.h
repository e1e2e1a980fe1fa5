#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace fovea {

// What Fovea throws. The message is for the user: it names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws an Error, or the kind of Error that is named, as in `fail<UsageError>(...)`.
template <typename Thrown = Error, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Thrown(fmt::format(format, std::forward<Args>(args)...));
}

// Lets fmt print a type that has a `to_string`.
struct ToStringFormatter {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const auto& value, fmt::format_context& context) const {
    // Not by fmt::format_to, which Clang 14 cannot link from a libfmt that GCC built.
    auto out = context.out();
    for (const char letter : to_string(value)) *out++ = letter;
    return out;
  }
};

}  // namespace fovea
