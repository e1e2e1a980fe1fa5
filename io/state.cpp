#include "fovea/io/state.h"

#include <Eigen/Core>
#include <cstring>
#include <set>

#include "fovea/compiler/assign.h"

namespace fovea {
namespace {

constexpr std::string_view kVariance = "running_var";
constexpr std::string_view kBatchCounter = "num_batches_tracked";

std::string stored_type(DType dtype) {
  constexpr std::array kNames{"F32", "BF16", "F64", "U8", "I32"};
  return kNames[static_cast<size_t>(dtype)];
}

bool converts(const std::string& type, DType dtype) {
  return type == stored_type(dtype) ||
         (is_floating(dtype) && (type == "F32" || type == "F16" || type == "BF16" || type == "F64"));
}

// A change of layout transposes each of `count` matrices.
struct Matrices {
  int64_t count, rows, columns;

  static Matrices of_channels_last(const Shape& shape) {
    return shape.rank() == 4 ? Matrices{shape[0], shape[1] * shape[2], shape[3]} : Matrices{1, shape.count(), 1};
  }
  Matrices transposed() const { return {count, columns, rows}; }
  bool are_vectors() const { return rows == 1 || columns == 1; }
};

// Through memcpy, since a file's tensors need not be aligned.
template <typename From, typename To>
void transpose(const char* source, char* target, Matrices matrices) {
  const auto [count, rows, columns] = matrices;
  for (int64_t matrix = 0; matrix < count; ++matrix, source += rows * columns * sizeof(From)) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row, target += sizeof(To)) {
        From value;
        std::memcpy(static_cast<void*>(&value), source + (row * columns + column) * sizeof(From), sizeof value);
        const auto converted = static_cast<To>(value);
        std::memcpy(target, &converted, sizeof converted);
      }
    }
  }
}

// The elements, transposed and converted to `dtype`. They are written to `scratch` unless neither changes anything.
std::string_view convert(const StoredTensor& stored, DType dtype, Matrices matrices, std::string& scratch) {
  const bool same_type = stored.type == stored_type(dtype);
  if (same_type && matrices.are_vectors()) return stored.bytes;
  const size_t bytes = stored.shape.count() * size_of(dtype);
  if (scratch.size() < bytes) scratch.resize(bytes);
  visit_dtype(dtype, [&]<typename To>(To) {
    const auto function = same_type               ? transpose<To, To>
                          : stored.type == "F16"  ? transpose<Eigen::half, To>
                          : stored.type == "BF16" ? transpose<BFloat16, To>
                          : stored.type == "F64"  ? transpose<double, To>
                                                  : transpose<float, To>;
    function(stored.bytes.data(), scratch.data(), matrices);
  });
  return {scratch.data(), bytes};
}

std::string list(const char* kind, const std::vector<std::string>& items) {
  constexpr size_t kShown = 8;
  if (items.empty()) return "";
  std::string text = fmt::format("\n  {} {}:", items.size(), kind);
  for (size_t i = 0; i < std::min(items.size(), kShown); ++i) text += fmt::format("\n    {:.300}", items[i]);
  if (items.size() > kShown) text += fmt::format("\n    and {} more", items.size() - kShown);
  return text;
}

void check_fit(const NamedTensors& targets, const Safetensors& file) {
  std::vector<std::string> missing, extra, misshapen;
  std::set<std::string_view> wanted;
  for (const auto& [name, tensor] : targets) {
    wanted.insert(name);
    const auto found = file.tensors.find(name);
    const Shape shape = channels_first(tensor.shape());
    if (found == file.tensors.end()) {
      missing.push_back(name);
    } else if (const StoredTensor& stored = found->second;
               stored.shape != shape || !converts(stored.type, tensor.dtype())) {
      misshapen.push_back(
          fmt::format("{} is {} {}, not {} {}", name, stored.type, stored.shape, stored_type(tensor.dtype()), shape));
    }
  }
  for (const auto& [name, stored] : file.tensors) {
    if (!wanted.contains(name) && !name.ends_with(kBatchCounter)) extra.push_back(name);
  }
  const std::string faults = list("missing", missing) + list("extra", extra) + list("misshapen", misshapen);
  if (!faults.empty()) fail("the tensors in {} do not fit this model, so none was loaded:{}", file.source, faults);
}

}  // namespace

Shape channels_first(const Shape& shape) {
  return shape.rank() == 4 ? Shape{shape[0], shape[3], shape[1], shape[2]} : shape;
}

void load_state(const NamedTensors& targets, const Safetensors& file) {
  check_fit(targets, file);
  std::string scratch;
  for (const auto& [name, tensor] : targets) {
    const Matrices matrices = Matrices::of_channels_last(tensor.shape()).transposed();
    assign_bytes(tensor, convert(file.tensors.at(name), tensor.dtype(), matrices, scratch).data());
  }
}

void Snapshot::retake(const NamedTensors& named) {
  evaluate(tensors_of(named));
  StoredTensors spent = std::exchange(tensors_, {});
  for (const auto& [name, tensor] : named) {
    if (tensors_.contains(name)) fail("Snapshot: two tensors are named {}", name);
    const size_t bytes = tensor.spec().bytes();
    StoredTensor& old = spent[name];
    if (old.owner.use_count() != 1 || old.bytes.size() != bytes) old.owner = std::shared_ptr<char[]>(new char[bytes]);
    auto* copy = static_cast<char*>(const_cast<void*>(old.owner.get()));
    tensor.read_bytes(copy);
    tensors_[name] = {stored_type(tensor.dtype()), tensor.shape(), {copy, bytes}, old.owner};
    dtypes_[name] = tensor.dtype();
  }
}

StoredTensors Snapshot::stored() const {
  StoredTensors stored = tensors_;
  for (const auto& [name, tensor] : tensors_) {
    std::string moved;
    convert(tensor, dtypes_.at(name), Matrices::of_channels_last(tensor.shape), moved);
    if (!moved.empty()) stored[name] = StoredTensor::owning(tensor.type, {}, std::move(moved));
    stored[name].shape = channels_first(tensor.shape);
    if (name.ends_with(kVariance)) {
      stored.try_emplace(name.substr(0, name.size() - kVariance.size()).append(kBatchCounter),
                         StoredTensor::owning("I64", {}, std::string(sizeof(int64_t), 0)));
    }
  }
  return stored;
}

}  // namespace fovea
