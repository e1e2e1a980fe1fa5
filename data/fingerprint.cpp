#include "fovea/data/fingerprint.h"

#include <libdeflate.h>

#include <vector>

#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "fovea/base/workers.h"

namespace fovea {
namespace {

uint32_t extended(uint32_t checksum, const auto& items) {
  // For a null pointer, libdeflate would start afresh.
  return items.empty() ? checksum : libdeflate_crc32(checksum, items.data(), items.size() * sizeof items[0]);
}

uint32_t checksum_of(const Pair& pair) {
  const MaskCoding& coding = *pair.coding;
  const std::vector<uint32_t> parts{file_checksum(pair.image), file_checksum(pair.mask),
                                    static_cast<uint32_t>(pair.mask_orientation), static_cast<uint32_t>(coding.kind)};
  return extended(extended(extended(0, parts), coding.colours), coding.values);
}

}  // namespace

uint32_t file_checksum(const std::filesystem::path& path) { return extended(0, MappedFile(path).bytes()); }

std::string fingerprint(const DataSet& set) {
  std::vector<uint32_t> checksums(set.pairs.size());
  for_each_task(set.pairs.size(), 0, [&](size_t i) { checksums[i] = checksum_of(set.pairs[i]); });
  uint32_t names = 0;
  for (const Pair& pair : set.pairs) names = extended(names, pair.name + '\0');
  return fmt::format("{} pairs, names {:08x}, files {:08x}", set.pairs.size(), names, extended(0, checksums));
}

}  // namespace fovea
