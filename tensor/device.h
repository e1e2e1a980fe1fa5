#pragma once

#include <string>

#include "fovea/base/error.h"

namespace fovea {

struct Device {
  enum class Kind { cpu, cuda };
  Kind kind = Kind::cpu;
  int index = 0;

  static Device cpu() { return {}; }
  static Device cuda(int index = 0) { return {Kind::cuda, index}; }
  bool is_cpu() const { return kind == Kind::cpu; }
  bool operator==(const Device&) const = default;
};

std::string to_string(Device device);

// Where this thread's new tensors, and so new layers, are placed: the CPU, unless a DeviceScope says otherwise.
Device default_device();

class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  Device previous_;
};

}  // namespace fovea

template <>
struct fmt::formatter<fovea::Device> : fovea::ToStringFormatter {};
