#include "fovea/io/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <vector>

#include "fovea/base/file.h"

// The format: the header's length in 8 bytes, the header in JSON, then the tensors' bytes with no gaps.

namespace fovea {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kLengthBytes = 8;
constexpr const char* kMetadataKey = "__metadata__";

// Zero for an unknown type.
size_t element_bytes(const std::string& type) {
  static const std::map<std::string, size_t> kSizes = {
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"U16", 2}, {"I16", 2}, {"F16", 2},
      {"BF16", 2}, {"U32", 4}, {"I32", 4}, {"F32", 4},     {"U64", 8},     {"I64", 8}, {"F64", 8}};
  const auto found = kSizes.find(type);
  return found == kSizes.end() ? 0 : found->second;
}

struct Entry {
  std::string type;
  std::optional<Shape> shape, offsets;
};

// Takes the header token by token, so that a hostile one is refused before it has cost memory.
class HeaderReader {
 public:
  bool start_object(size_t /*size*/) { return ++depth_ <= 2 || malformed(); }
  bool start_array(size_t /*size*/) {
    if (++depth_ != 3 || entry_ == nullptr || (field_ != "shape" && field_ != "data_offsets")) return malformed();
    list_ = &(field_ == "shape" ? entry_->shape : entry_->offsets).emplace();
    return true;
  }
  bool end_object() { return depth_-- > 0; }
  bool end_array() { return end_object(); }

  bool key(std::string& text) {
    if (entries.size() >= kMaxTensorCount && depth_ == 1 && text != kMetadataKey) {
      fail("it has more than the limit of {} tensors", kMaxTensorCount);
    }
    if (depth_ == 2) {
      field_ = text;
    } else if (text == kMetadataKey) {
      entry_ = nullptr;
    } else {
      const auto [place, is_new] = entries.try_emplace(text);
      if (!is_new) fail("it has two tensors named {:.200}", text);
      entry_ = &place->second;
    }
    return true;
  }
  bool string(std::string& text) {
    if (depth_ != 2) return malformed();
    if (entry_ == nullptr) metadata[field_] = text;
    if (metadata.size() > kMaxTensorCount) fail("it has more than the limit of {} metadata keys", kMaxTensorCount);
    if (entry_ != nullptr && field_ == "dtype") entry_->type = text;
    return true;
  }
  bool number_unsigned(uint64_t value) {
    if (depth_ != 3 || value > INT64_MAX) return malformed();
    if (list_->rank() == Shape::kMaxRank) fail("it has a tensor with more than {} axes", Shape::kMaxRank);
    list_->push_back(static_cast<int64_t>(value));
    return true;
  }
  bool null() { return (depth_ == 1 && entry_ == nullptr) || malformed(); }
  bool boolean(bool /*value*/) { return malformed(); }
  bool number_integer(int64_t /*value*/) { return malformed(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return malformed(); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return malformed(); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const std::exception& /*error*/) {
    return malformed();
  }

  std::map<std::string, Entry> entries;
  Metadata metadata;

 private:
  static bool malformed() { fail("its header is damaged"); }

  int depth_ = 0;
  Entry* entry_ = nullptr;  // null within the metadata
  std::string field_;
  Shape* list_ = nullptr;
};

// The files that people get in place of weights.
[[noreturn]] void fail_as_other_format(std::string_view bytes, const std::string& source) {
  if (bytes.empty()) fail("it is empty");
  if (bytes.starts_with("PK\3\4") || (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5)) {
    fail(
        "it is a PyTorch pickle, not safetensors. Convert it with:\n  python -c \"import sys, torch, "
        "safetensors.torch as s; w = torch.load(sys.argv[1], 'cpu', weights_only=True); s.save_file({{k: "
        "v.contiguous().clone() for k, v in w.get('state_dict', w.get('model', w)).items()}}, sys.argv[2])\" '{}' "
        "converted.safetensors",
        source);
  }
  if (bytes.starts_with("version https://git-lfs")) {
    fail("it is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository");
  }
  const size_t first = bytes.substr(0, 1024).find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first != std::string_view::npos && bytes[first] == '<') {
    fail("it is an HTML page, not safetensors. Download the file again, from its direct link");
  }
  fail("it is not a safetensors file");
}

StoredTensor locate(const std::string& name, const Entry& entry, std::string_view data) {
  if (!entry.shape || !entry.offsets || entry.offsets->rank() != 2) fail("tensor {:.200} is not described whole", name);
  int64_t size = static_cast<int64_t>(element_bytes(entry.type));
  if (size == 0) fail("tensor {:.200} has the unknown type \"{:.20}\"", name, entry.type);
  bool overflows = false;
  for (const int64_t side : *entry.shape) overflows |= __builtin_mul_overflow(size, side, &size);
  const int64_t begin = (*entry.offsets)[0], end = (*entry.offsets)[1];
  if (overflows || end - begin != size) {
    fail("tensor {:.200} is {} {}, which does not fit its offsets {}", name, entry.type, *entry.shape, *entry.offsets);
  }
  if (end > data.size()) {
    fail("it is truncated: tensor {:.200} ends at byte {} of data that has {}. Fetch the file again", name, end,
         data.size());
  }
  return {entry.type, *entry.shape, data.substr(begin, size), nullptr};
}

// Overlaps would let a small file stand for far more memory than it takes.
void check_tiling(const StoredTensors& tensors, std::string_view data) {
  std::vector<std::pair<const char*, size_t>> parts;
  for (const auto& [name, tensor] : tensors) parts.emplace_back(tensor.bytes.data(), tensor.bytes.size());
  parts.emplace_back(data.data() + data.size(), 0);
  std::sort(parts.begin(), parts.end());
  const char* next = data.data();
  for (const auto& [begin, size] : parts) {
    if (begin != next) fail("it is damaged: its tensors overlap, or leave bytes over");
    next += size;
  }
}

}  // namespace

StoredTensor StoredTensor::owning(std::string type, const Shape& shape, std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {std::move(type), shape, *owner, owner};
}

Safetensors parse_safetensors(std::string_view bytes, const std::string& source) try {
  if (bytes.size() <= kLengthBytes || bytes[kLengthBytes] != '{') fail_as_other_format(bytes, source);
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), kLengthBytes);
  if (length > kMaxHeaderBytes) fail("its header claims {} bytes, over the limit of {}", length, kMaxHeaderBytes);
  bytes.remove_prefix(kLengthBytes);
  if (length > bytes.size()) fail("it is truncated within its header. Fetch the file again");

  HeaderReader header;
  nlohmann::json::sax_parse(bytes.substr(0, length), &header);
  const std::string_view data = bytes.substr(length);
  Safetensors file{{}, std::move(header.metadata), source};
  for (const auto& [name, entry] : header.entries) file.tensors[name] = locate(name, entry, data);
  check_tiling(file.tensors, data);
  return file;
} catch (const Error& error) {
  fail("cannot read {}: {}", source, error.what());
}

Safetensors read_safetensors(const std::filesystem::path& path) {
  const auto mapped = std::make_shared<const MappedFile>(path);
  Safetensors file = parse_safetensors(mapped->bytes(), path.string());
  for (auto& [name, tensor] : file.tensors) tensor.owner = mapped;
  return file;
}

void write_safetensors(const std::filesystem::path& path, const StoredTensors& tensors, const Metadata& metadata) {
  // Widest elements first, so that every tensor is aligned.
  std::vector<const StoredTensors::value_type*> order;
  for (const auto& named : tensors) order.push_back(&named);
  std::ranges::stable_sort(order, std::greater(), [](const auto* named) { return element_bytes(named->second.type); });

  nlohmann::json header = nlohmann::json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  size_t offset = 0;
  for (const auto* named : order) {
    const auto& [name, tensor] = *named;
    if (element_bytes(tensor.type) == 0 || tensor.bytes.size() != tensor.shape.count() * element_bytes(tensor.type)) {
      fail("cannot write {}: {} has {} bytes for {} {}", path.string(), name, tensor.bytes.size(), tensor.type,
           tensor.shape);
    }
    nlohmann::json& entry = header[name];
    entry["dtype"] = tensor.type;
    entry["shape"] = std::vector<int64_t>(tensor.shape.begin(), tensor.shape.end());
    entry["data_offsets"] = std::vector<size_t>{offset, offset + tensor.bytes.size()};
    offset += tensor.bytes.size();
  }
  std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  if (length > kMaxHeaderBytes || tensors.size() > kMaxTensorCount) {
    fail("cannot write {}: it would pass the limits on header size or tensor count", path.string());
  }

  AtomicFile file(path);
  file.write({reinterpret_cast<const char*>(&length), kLengthBytes});
  file.write(text);
  for (const auto* named : order) file.write(named->second.bytes);
  file.commit();
}

}  // namespace fovea
