#include "fovea/cpu/processor_check.h"

#include <cstdio>
#include <cstdlib>

namespace fovea::cpu {

[[gnu::constructor(101)]] void check_processor() {
#ifdef __x86_64__
  __builtin_cpu_init();
  const char* const* macro = kExtensionMacros;
  const auto require = [&](const char* name, bool is_present) {
    if (**macro++ != '1' || is_present) return;
    std::fprintf(stderr,
                 "This build of Fovea needs %s instructions, which this processor lacks. Build it on this machine, or "
                 "for any with -DFOVEA_ARCH=x86-64.\n",
                 name);
    std::_Exit(1);
  };
#define FOVEA_REQUIRE(name, macro) require(name, __builtin_cpu_supports(name));
  FOVEA_EXTENSIONS(FOVEA_REQUIRE)
#endif
}

}  // namespace fovea::cpu
