#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "fovea/base/error.h"

namespace fovea {

// A tensor's sizes, outermost first. Also serves for lists of axes and strides.
class Shape {
 public:
  static constexpr int kMaxRank = 8;

  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : Shape(sizes.begin(), sizes.end()) {}
  template <typename Iterator>
  Shape(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }

  int rank() const { return rank_; }
  int64_t count() const;

  // A negative axis counts from the end.
  int axis(int64_t index) const {
    if (index < -rank_ || index >= rank_) no_such_axis(index);
    return static_cast<int>(index < 0 ? index + rank_ : index);
  }
  int64_t operator[](int64_t index) const { return sizes_[axis(index)]; }
  int64_t& operator[](int64_t index) { return sizes_[axis(index)]; }
  Shape with(int64_t index, int64_t size) const;

  void push_back(int64_t size);
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  bool operator==(const Shape&) const = default;

 private:
  [[noreturn]] void no_such_axis(int64_t index) const;

  int rank_ = 0;
  std::array<int64_t, kMaxRank> sizes_{};
};

using Axes = Shape;
using Strides = Shape;  // in elements

constexpr int64_t ceil_div(int64_t count, int64_t each) { return (count + each - 1) / each; }

// The axes from `first` up to but not including `end`.
Axes axis_range(int first, int end);
Strides contiguous_strides(const Shape& shape);
std::string to_string(const Shape& shape);

}  // namespace fovea

template <>
struct fmt::formatter<fovea::Shape> : fovea::ToStringFormatter {};
