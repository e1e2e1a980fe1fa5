#include "fovea/base/error.h"

namespace fovea {

void fail_formatted(fmt::string_view format, fmt::format_args args) { throw Error(fmt::vformat(format, args)); }

}  // namespace fovea
