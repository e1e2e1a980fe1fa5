#pragma once

#include <algorithm>
#include <deque>
#include <string>

#include "fovea/base/error.h"

namespace fovea {

// A table of things that flags and files refer to by their `name`. Add to it before other threads read it.
template <typename Entry>
class Registry {
 public:
  // `kind` is what messages call an entry, such as "backbone".
  Registry(std::string kind, std::deque<Entry> entries) : kind_(std::move(kind)), entries_(std::move(entries)) {}

  // Stored files refer to entries by name, so a name can never be given a second meaning.
  void add(Entry entry) {
    if (entry.name.empty() ||
        entry.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string::npos) {
      fail("a {}'s name is made of lower-case letters, digits, - and _, but this one is \"{}\"", kind_, entry.name);
    }
    if (contains(entry.name)) fail("there is already a {} named \"{}\"", kind_, entry.name);
    entries_.push_back(std::move(entry));
  }

  bool contains(const std::string& name) const { return std::ranges::count(entries_, name, &Entry::name) > 0; }

  // For an unknown name, the error lists the known ones.
  const Entry& at(const std::string& name) const {
    if (const auto found = std::ranges::find(entries_, name, &Entry::name); found != entries_.end()) return *found;
    fail("unknown {} \"{}\"; choose from {}", kind_, name, names(", "));
  }

  std::string names(const std::string& separator) const {
    std::string text;
    for (const Entry& entry : entries_) text += (text.empty() ? "" : separator) + entry.name;
    return text;
  }

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::string kind_;
  std::deque<Entry> entries_;  // A deque, so that references to entries survive `add`.
};

}  // namespace fovea
