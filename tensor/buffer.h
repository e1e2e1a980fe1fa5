#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "fovea/tensor/device.h"

namespace fovea {

// Memory on one device. Copies and the device's programs run in the order in which they were asked for.
class Buffer {
 public:
  static constexpr size_t kAlignment = 256;

  Buffer(Buffer&&) = delete;
  virtual ~Buffer() = default;

  void* data() const { return data_; }
  size_t bytes() const { return bytes_; }

  // Once either returns, the caller may reuse or read `host`.
  virtual void write(const void* host) = 0;
  virtual void read(void* host, size_t offset, size_t bytes) const = 0;
  // From a buffer of the same device and size.
  virtual void copy_from(const Buffer& source) = 0;

  // Hints from compiled functions. After the last two, `data` may be null until `bring_back`.
  virtual void note_read_by_every_call() {}
  virtual void set_aside() {}  // the contents are not needed soon; copies still work
  virtual void discard() {}    // the contents are not needed at all
  virtual void bring_back() {}

  uint64_t version = 0;  // counts assignments, so that whatever was derived from the contents can be rebuilt

 protected:
  Buffer(void* data, size_t bytes) : data_(data), bytes_(bytes) {}

  void* data_;

 private:
  size_t bytes_;
};

// Defined in runtime/, which knows the backends.
std::shared_ptr<Buffer> allocate(Device device, size_t bytes);

}  // namespace fovea
