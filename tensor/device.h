#pragma once

#include <string>
#include <utility>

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

inline std::string to_string(Device device) { return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index); }

class DeviceScope {
 public:
  explicit DeviceScope(Device device) : previous_(std::exchange(current_, device)) {}
  DeviceScope(DeviceScope&&) = delete;
  ~DeviceScope() { current_ = previous_; }

 private:
  friend Device default_device();
  static inline thread_local Device current_;
  Device previous_;
};

// Where this thread's new tensors, and so new layers, are placed: the CPU, unless a DeviceScope says otherwise.
inline Device default_device() { return DeviceScope::current_; }

}  // namespace fovea

template <>
struct fmt::formatter<fovea::Device> : fovea::ToStringFormatter {};
