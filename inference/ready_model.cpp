#include "fovea/inference/model_file.h"

// The file is part of the library, so that every program finds it, wherever that is built, installed or copied.
asm(".pushsection .rodata\n"
    ".balign 64\n"
    "fovea_ready_model_begin: .incbin \"" FOVEA_READY_MODEL
    "\"\n"
    "fovea_ready_model_end:\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char fovea_ready_model_begin[], fovea_ready_model_end[];

namespace fovea {

std::string_view ready_model_bytes() { return {fovea_ready_model_begin, fovea_ready_model_end}; }

}  // namespace fovea
