#include "fovea/io/safetensors.h"

#include <doctest/doctest.h>

#include <cmath>
#include <future>

#include "fovea/base/file.h"
#include "fovea/compiler/assign.h"
#include "fovea/io/state.h"
#include "fovea/ops/creation.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

using doctest::Contains;

template <typename T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string file_of(const std::string& header, const std::string& data = "") {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

std::string entry(const std::string& name, const char* shape, const char* offsets, const char* type = "F32") {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, type, shape, offsets);
}

doctest::String refusal(const std::string& bytes) {
  try {
    parse_safetensors(bytes, "w.bin");
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST_CASE("tensors and metadata come back as they were written") {
  const ScratchFolder folder;
  write_safetensors(folder / "w",
                    {{"a", StoredTensor::owning("U8", {3}, "xyz")},
                     {"b \"é\"", StoredTensor::owning("F32", {}, bytes_of<float>({2}))},
                     {"empty", StoredTensor::owning("F16", {0, 4}, "")}},
                    {{"key", "line\nbreak"}});
  const Safetensors file = read_safetensors(folder / "w");
  CHECK(file.metadata == Metadata{{"key", "line\nbreak"}});
  CHECK(file.tensors.at("a").bytes == "xyz");
  CHECK(file.tensors.at("b \"é\"").bytes == bytes_of<float>({2}));
  CHECK(reinterpret_cast<uintptr_t>(file.tensors.at("b \"é\"").bytes.data()) % 4 == 0);
  CHECK(file.tensors.at("empty").shape == Shape{0, 4});

  const std::string whole = read_file(folder / "w");
  for (size_t size = 0; size < whole.size(); ++size) CHECK(refusal(whole.substr(0, size)) != "accepted");
}

TEST_CASE("other kinds of file are named") {
  CHECK(refusal("") == Contains("w.bin: it is empty"));
  CHECK(refusal(std::string("PK\3\4\0\0\b\b\0\0\0", 11)) == Contains("torch.load"));
  CHECK(refusal("\x80\x02\x8a\x0al\xfc\x9c"
                "F\xf9 j") == Contains("PyTorch pickle"));
  CHECK(refusal("version https://git-lfs.github.com/spec/v1\noid sha256:0\n") == Contains("git lfs pull"));
  CHECK(refusal("\xEF\xBB\xBF\r\n<!DOCTYPE html><html>") == Contains("HTML page"));
  CHECK(refusal("Entry not found") == Contains("not a safetensors file"));
  // Lengths whose bytes read as a pickle's start, or a page's.
  for (const size_t length : {0x280, 0x3c}) CHECK(refusal(file_of("{}" + std::string(length - 2, ' '))) == "accepted");
}

TEST_CASE("a damaged header is refused") {
  const auto with = [](const std::string& entries) { return refusal(file_of("{" + entries + "}", "12345678")); };
  CHECK(with(entry("a", "[2]", "[0,8]") + R"(,"__metadata__":null)") == "accepted");
  CHECK(with(entry("a", "[3]", "[0,12]")) == Contains("truncated"));
  CHECK(with(entry("a", "[1]", "[4000000000000,4000000000004]")) == Contains("truncated"));
  CHECK(with(entry("a", "[2]", "[8,0]")) == Contains("does not fit its offsets"));
  CHECK(with(entry("a", "[4611686018427387906]", "[0,8]")) == Contains("does not fit its offsets"));
  CHECK(with(entry("a", "[-2]", "[0,8]")) == Contains("damaged"));
  CHECK(with(entry("a", "[2]", "[0]")) == Contains("not described whole"));
  CHECK(with(entry("a", "[1,1,1,1,1,1,1,1,2]", "[0,8]")) == Contains("more than 8 axes"));
  CHECK(with(entry("a", "[2]", "[0,8]", "Q4")) == Contains("unknown type"));
  CHECK(with(entry("a", "[1]", "[0,4]")) == Contains("leave bytes over"));
  CHECK(with(entry("a", "[2]", "[0,8]") + "," + entry("b", "[2]", "[0,8]")) == Contains("overlap"));
  CHECK(with(entry("a", "[1]", "[0,4]") + "," + entry("a", "[1]", "[4,8]")) == Contains("two tensors named a"));
  CHECK(with(R"("a":)" + std::string(100'000, '[')) == Contains("damaged"));
}

TEST_CASE("the limits hold") {
  CHECK(refusal(bytes_of<uint64_t>({uint64_t{1} << 62}) + "{}") == Contains("over the limit of 16777216"));
  std::string header = "{";
  for (size_t i = 0; i <= kMaxTensorCount; ++i) header += fmt::format(R"("{}":{{}},)", i);
  CHECK(refusal(file_of(header)) == Contains("limit of 100000 tensors"));
}

TEST_CASE("half-precision and unaligned tensors load") {
  const Tensor x = zeros({5});
  const auto loaded = [&](const char* type, const char* offsets, const std::string& data) {
    const std::string bytes =
        file_of("{" + entry("pad", "[1]", "[0,1]", "U8") + "," + entry("x", "[5]", offsets, type) + "}", "p" + data);
    Safetensors file = parse_safetensors(bytes, "w");
    file.tensors.erase("pad");
    load_state({{"x", x}}, file);
    return x.to_vector();
  };
  CHECK(loaded("F16", "[1,11]", bytes_of<uint16_t>({0x3c00, 0xc500, 0x0001, 0x7bff, 0xfc00})) ==
        std::vector<float>{1, -5, 0x1p-24F, 65504, -INFINITY});
  CHECK(loaded("BF16", "[1,11]", bytes_of<uint16_t>({0x3f80, 0xc0a0, 0, 0x4049, 0x7f80})) ==
        std::vector<float>{1, -5, 0, 3.140625, INFINITY});
  CHECK(loaded("F64", "[1,41]", bytes_of<double>({1, 2, 3, 4, 0.5})) == std::vector<float>{1, 2, 3, 4, 0.5});
}

TEST_CASE("a snapshot has PyTorch's layout, and the values from when it was taken") {
  const ScratchFolder folder;
  const std::vector<float> values = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  const NamedTensors state = {{"weight", Tensor::from(values, {2, 1, 2, 3})}, {"bn.running_var", ones({2})}};
  const Snapshot snapshot(state);
  assign(state[0].tensor, zeros_like(state[0].tensor));
  std::async(std::launch::async, [&] { snapshot.save(folder / "w"); }).get();

  const Safetensors file = read_safetensors(folder / "w");
  CHECK(file.tensors.at("weight").shape == Shape{2, 3, 1, 2});
  CHECK(file.tensors.at("weight").bytes == bytes_of<float>({0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11}));
  CHECK(file.tensors.at("bn.num_batches_tracked").type == "I64");
  load_state(state, file);
  CHECK(state[0].tensor.to_vector() == values);
}

TEST_CASE("a snapshot that is taken again holds only the new values, and leaves its copies alone") {
  const ScratchFolder folder;
  Snapshot snapshot({{"same", zeros({2})}, {"grows", zeros({1})}, {"goes", zeros({1})}});
  const auto check_holds = [&](const Snapshot& taken, float value) {
    taken.save(folder / "w");
    const StoredTensors tensors = read_safetensors(folder / "w").tensors;
    CHECK(tensors.size() == 2);
    CHECK(tensors.at("same").bytes == bytes_of<float>({value, value}));
    CHECK(tensors.at("grows").bytes == bytes_of<float>({value, value, value}));
  };
  snapshot.retake({{"same", ones({2})}, {"grows", ones({3})}});
  const Snapshot copy = snapshot;
  snapshot.retake({{"same", full({{2}}, 2)}, {"grows", full({{3}}, 2)}});
  check_holds(copy, 1);
  check_holds(snapshot, 2);
}

TEST_CASE("a load that does not fit lists every fault and changes nothing") {
  const NamedTensors targets = {
      {"fits", zeros({1})}, {"short", zeros({2})}, {"whole", zeros({1})}, {"absent", zeros({1})}};
  const StoredTensor one = StoredTensor::owning("F32", {1}, bytes_of<float>({1}));
  const StoredTensors tensors = {
      {"fits", one}, {"short", one}, {"spare", one}, {"whole", StoredTensor::owning("I32", {1}, "1234")}};
  CHECK_THROWS_WITH(load_state(targets, {tensors, {}, "w"}),
                    "the tensors in w do not fit this model, so none was loaded:\n  1 missing:\n    absent\n"
                    "  1 extra:\n    spare\n  2 misshapen:\n    short is F32 [1], not F32 [2]\n"
                    "    whole is I32 [1], not F32 [1]");
  CHECK(targets[0].tensor.item() == 0);
}

}  // namespace
}  // namespace fovea::testing
