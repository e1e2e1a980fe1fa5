#pragma once

#include <functional>
#include <vector>

#include "fovea/io/safetensors.h"

// The same weights circulate under several namings. These help a backbone's `adopt` to turn them into its own.

namespace fovea {

// Fails if two tensors would get one name.
StoredTensors renamed(const StoredTensors& tensors, const std::function<std::string(std::string)>& new_name);
// Replaces the first occurrence in `name` of each pair's first text by its second, in order.
std::string replaced(std::string name, std::initializer_list<std::pair<std::string_view, std::string_view>> parts);
// Concatenates, along their first axis, tensors whose names differ only in the given `parts`, under the name that has
// `joined` there. Those that cannot be joined stay, and loading then lists them.
void join_stored(StoredTensors& tensors, const std::vector<std::string>& parts, const std::string& joined);
// Drops what DataParallel and torch.compile put before every name.
StoredTensors without_wrapper_prefixes(const StoredTensors& tensors);

}  // namespace fovea
