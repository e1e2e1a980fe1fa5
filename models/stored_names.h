#pragma once

#include <functional>
#include <vector>

#include "fovea/io/safetensors.h"

// The same weights circulate under several namings. These help a backbone's `adopt` to turn them into its own.

namespace fovea {

// Fails if two tensors would get one name.
inline StoredTensors renamed(const StoredTensors& tensors, const std::function<std::string(std::string)>& new_name) {
  StoredTensors result;
  for (const auto& [name, tensor] : tensors) {
    const auto [place, is_new] = result.emplace(new_name(name), tensor);
    if (!is_new) fail("the weights hold {} under two names", place->first);
  }
  return result;
}

// Replaces the first occurrence in `name` of each pair's first text by its second, in order.
inline std::string replaced(std::string name,
                            std::initializer_list<std::pair<std::string_view, std::string_view>> parts) {
  for (const auto& [from, to] : parts) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name;
}

// Concatenates, along their first axis, tensors whose names differ only in the given `parts`, under the name that has
// `joined` there. Those that cannot be joined stay, and loading then lists them.
inline void join_stored(StoredTensors& tensors, const std::vector<std::string>& parts, const std::string& joined) {
  for (const auto& [name, first] : StoredTensors(tensors)) {
    const std::string target = replaced(name, {{parts[0], joined}});
    if (tensors.contains(target) || target == name || first.shape.rank() == 0 || first.bytes.empty()) continue;
    std::vector<std::string> names;
    std::string bytes;
    for (const std::string& part : parts) {
      const auto found = tensors.find(replaced(name, {{parts[0], part}}));
      if (found == tensors.end() || found->second.type != first.type || found->second.shape != first.shape) break;
      names.push_back(found->first);
      bytes += found->second.bytes;
    }
    if (names.size() < parts.size()) continue;
    const int64_t rows = first.shape[0] * std::ssize(parts);
    tensors[target] = StoredTensor::owning(first.type, first.shape.with(0, rows), std::move(bytes));
    for (const std::string& used : names) tensors.erase(used);
  }
}

// Drops what DataParallel and torch.compile put before every name.
inline StoredTensors without_wrapper_prefixes(const StoredTensors& tensors) {
  return renamed(tensors, [](const std::string& name) {
    std::string_view rest = name;
    while (rest.starts_with("module.") || rest.starts_with("_orig_mod.")) rest.remove_prefix(rest.find('.') + 1);
    return std::string(rest);
  });
}

}  // namespace fovea
