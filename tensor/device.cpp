#include "fovea/tensor/device.h"

#include <utility>

namespace fovea {
namespace {

thread_local Device current_device;

}  // namespace

std::string to_string(Device device) { return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index); }

Device default_device() { return current_device; }

DeviceScope::DeviceScope(Device device) : previous_(std::exchange(current_device, device)) {}

DeviceScope::~DeviceScope() { current_device = previous_; }

}  // namespace fovea
