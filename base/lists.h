#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <type_traits>
#include <vector>

namespace fovea {

// What `function` gives for each item, in order. It may be a pointer to a member, as in `mapped(steps, &Step::scope)`.
template <typename List, typename Function>
auto mapped(const List& items, const Function& function) {
  std::vector<std::decay_t<std::invoke_result_t<const Function&, decltype(*std::begin(items))>>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(function, item));
  return results;
}

template <typename T>
void append(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

// The items of `first`, and then those of `second`.
template <typename T>
std::vector<T> chained(std::vector<T> first, const std::vector<T>& second) {
  append(first, second);
  return first;
}

// The position of `item` in `list`, to which it is added if it is not there.
template <typename T>
int index_or_append(std::vector<T>& list, const std::type_identity_t<T>& item) {
  const size_t index = std::find(list.begin(), list.end(), item) - list.begin();
  if (index == list.size()) list.push_back(item);
  return static_cast<int>(index);
}

}  // namespace fovea
