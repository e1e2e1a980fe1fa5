#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "fovea/data/data_set.h"

namespace fovea {

// The CRC-32 of a file's bytes.
uint32_t file_checksum(const std::filesystem::path& path);

// Such as "12 pairs, names 40dbf604, files 83e80d61". It changes with the pairs' names, the files' bytes and the way in
// which the masks are read. It does not depend on where the set lies, nor on any decoder.
std::string fingerprint(const DataSet& set);

}  // namespace fovea
