#pragma once

// The hash behind every random number. It includes nothing, so that host and device code can share it.

#ifdef __CUDACC__
#define FOVEA_HOST_DEVICE __host__ __device__
#else
#define FOVEA_HOST_DEVICE
#endif

namespace fovea {

// SplitMix64's output for the state `key` advanced by `counter` + 1 steps.
FOVEA_HOST_DEVICE inline unsigned long long random_bits(unsigned long long key, unsigned long long counter) {
  unsigned long long z = key + (counter + 1) * 0x9e3779b97f4a7c15ULL;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
  return z ^ (z >> 31);
}

// Never 0 or 1, so that its logarithm and its complement's are finite.
FOVEA_HOST_DEVICE inline float random_uniform(unsigned long long key, unsigned long long counter) {
  return (static_cast<float>(static_cast<int>(random_bits(key, counter) >> 41)) + 0.5F) * (1.0F / (1 << 23));
}

}  // namespace fovea
