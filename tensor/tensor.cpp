#include "fovea/tensor/tensor.h"

#include <ostream>

#include "fovea/tensor/tracing.h"

namespace fovea {

// Long axes print this many entries at each end.
constexpr int64_t kPrintedEdge = 3;

static void print_axis(std::string& text, const double* values, const Shape& shape, int axis) {
  if (axis == shape.rank()) {
    text += fmt::format("{:.6g}", *values);
    return;
  }
  const int64_t size = shape[axis], stride = contiguous_strides(shape)[axis];
  const std::string separator = axis + 1 == shape.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  text += '[';
  for (int64_t index = 0; index < size; ++index) {
    if (index > 0) text += separator;
    if (index == kPrintedEdge && size > 2 * kPrintedEdge + 2) {
      text += "..." + separator;
      index = size - kPrintedEdge;
    }
    print_axis(text, values + index * stride, shape, axis + 1);
  }
  text += ']';
}

Tensor Tensor::from_bytes(const void* bytes, const TensorSpec& spec) {
  Tensor tensor = make_leaf(spec);
  Storage::overwrite(tensor).write(bytes);
  return tensor;
}

Tensor& Tensor::operator=(Tensor other) noexcept {
  if (rebound_ && cell_ != other.cell_) *std::exchange(rebound_, nullptr) = true;
  cell_ = std::move(other.cell_);
  return *this;
}

void Tensor::note_use() const {
  if (!tracing || !cell_ || !tracing->is_older(*cell_->node)) return;
  if (!rebound_ || *rebound_) rebound_ = std::make_shared<bool>(false);
  tracing->rebound.insert(rebound_);
  if (const auto [entry, is_new] = tracing->captured.try_emplace(*cell_); is_new) entry->second.cell_ = cell_;
}

const TensorSpec& Tensor::spec() const { return (cell_ ? *cell_ : value()).spec(); }

const Value& Tensor::value() const {
  if (!cell_) fail("an undefined tensor was used");
  note_use();
  return *cell_;
}

void Tensor::read_bytes(void* host) const {
  evaluate({*this});  // also when it has data, since no value may be read while tracing
  Storage::of(*this)->read(host, 0, spec().bytes());
}

void Tensor::read_as(void* host, DType dtype) const {
  if (dtype == this->dtype()) return read_bytes(host);
  visit_dtype(this->dtype(), [&]<typename Stored>(Stored) {
    std::vector<Stored> stored(count());
    read_bytes(stored.data());
    visit_dtype(dtype, [&]<typename Wanted>(Wanted) {
      for (size_t i = 0; i < stored.size(); ++i) static_cast<Wanted*>(host)[i] = static_cast<Wanted>(stored[i]);
    });
  });
}

double Tensor::item() const {
  if (count() != 1) fail("item: a tensor of shape {} is not a single number", shape());
  return to_vector<double>()[0];
}

Tensor Tensor::to(Device device) const {
  std::vector<std::byte> bytes(spec().bytes());
  read_bytes(bytes.data());
  return from_bytes(bytes.data(), {shape(), dtype(), device});
}

std::string to_string(DType dtype) {
  static constexpr std::array kNames{"float32", "bfloat16", "float64", "uint8", "int32"};
  return kNames[static_cast<size_t>(dtype)];
}

std::string to_string(const TensorSpec& spec) {
  return fmt::format("{} {}{}", spec.dtype, spec.shape, spec.device.is_cpu() ? "" : " on " + to_string(spec.device));
}

size_t total_bytes(const Specs& specs) {
  size_t total = 0;
  for (const TensorSpec& spec : specs) total += spec.bytes();
  return total;
}

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  std::string text = to_string(tensor.spec()) + (tensor.rank() > 1 ? "\n" : " ");
  print_axis(text, tensor.to_vector<double>().data(), tensor.shape(), 0);
  return text;
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }

}  // namespace fovea
