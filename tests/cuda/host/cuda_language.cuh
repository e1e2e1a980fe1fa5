#pragma once

// The part of CUDA C++ that kernels use, in plain C++. Blocks run one after another, so shared memory is static.

#include "runtime.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define threadIdx fovea_host_thread.thread
#define blockIdx fovea_host_thread.block
#define blockDim fovea_host_thread.block_size
#define gridDim fovea_host_thread.grid_size

#define FOVEA_MATH(name)                                        \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }

namespace host_math {
FOVEA_MATH(fabs)
FOVEA_MATH(floor)
FOVEA_MATH(sqrt)
FOVEA_MATH(exp)
FOVEA_MATH(log)
FOVEA_MATH(log1p)
FOVEA_MATH(sin)
FOVEA_MATH(cos)
FOVEA_MATH(tanh)
FOVEA_MATH(erf)
inline float fmod(float x, float y) { return __builtin_fmodf(x, y); }
inline double fmod(double x, double y) { return __builtin_fmod(x, y); }
inline float pow(float x, float y) { return __builtin_powf(x, y); }
inline double pow(double x, double y) { return __builtin_pow(x, y); }
}  // namespace host_math
using namespace host_math;

#define fabsf __builtin_fabsf
#define floorf __builtin_floorf
#define fminf __builtin_fminf
#define fmaxf __builtin_fmaxf
#define fmaf __builtin_fmaf
#define log2f __builtin_log2f
#define erff __builtin_erff
#define expf __builtin_expf

#define copysignf __builtin_copysignf
#define rsqrtf(x) (1 / __builtin_sqrtf(x))
#define __uint_as_float(bits) __builtin_bit_cast(float, unsigned{bits})
#define __float_as_uint(value) __builtin_bit_cast(unsigned, float{value})
#define __ldcg(address) (*(address))
#define __threadfence()
#define __syncthreads fovea_host_barrier

inline unsigned atomicInc(unsigned* counter, unsigned last) {
  const unsigned old = *counter;
  *counter = old >= last ? 0 : old + 1;
  return old;
}

template <typename T>
T __shfl_xor_sync(unsigned /*lanes*/, T value, int mask) {
  HostLane own;
  __builtin_memcpy(&own, &value, sizeof value);
  __builtin_memcpy(&value, fovea_host_exchange(&own) + (threadIdx.x % 32 ^ mask), sizeof value);
  return value;
}

// Calls a kernel on its arguments, which lie one after another. Every parameter is an address or an array of them.
template <typename Kernel, typename... Known>
void call_with(Kernel kernel, void (*)(), void** /*arguments*/, const Known&... known) {
  kernel(known...);
}
template <typename Kernel, typename First, typename... Rest, typename... Known>
void call_with(Kernel kernel, void (*)(First, Rest...), void** arguments, const Known&... known) {
  call_with(kernel, static_cast<void (*)(Rest...)>(nullptr), arguments + sizeof(First) / sizeof(void*), known...,
            *static_cast<First*>(static_cast<void*>(arguments)));
}

template <typename... Parameters>
constexpr HostKernel describe(void (*run)(void**), void (*)(Parameters...)) {
  return {run, sizeof...(Parameters), (sizeof(Parameters) + ...)};
}

#define FOVEA_EXPORT(kernel)                                                         \
  extern "C" __attribute__((visibility("default"))) const HostKernel host_##kernel = \
      describe([](void** arguments) { call_with(kernel, kernel, arguments); }, kernel);
