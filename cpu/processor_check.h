#pragma once

// The x86 extensions that a compiler may use in the kernels, by the names of the processor's flag and of the macro.
#define FOVEA_EXTENSIONS(X)         \
  X("sse4.2", __SSE4_2__)           \
  X("avx", __AVX__)                 \
  X("avx2", __AVX2__)               \
  X("fma", __FMA__)                 \
  X("bmi2", __BMI2__)               \
  X("avx512f", __AVX512F__)         \
  X("avx512bw", __AVX512BW__)       \
  X("avx512dq", __AVX512DQ__)       \
  X("avx512vl", __AVX512VL__)       \
  X("avx512vbmi", __AVX512VBMI__)   \
  X("avx512vbmi2", __AVX512VBMI2__) \
  X("avx512bf16", __AVX512BF16__)

namespace fovea::cpu {

// For each extension, what its macro expands to in the kernels: "1" if they use it.
extern const char* const kExtensionMacros[];

// Ends the process with a message if the processor lacks one. It runs before `main` and before other static
// initialisers, since inline functions built for the kernels may serve any code once linked.
void check_processor();

}  // namespace fovea::cpu
