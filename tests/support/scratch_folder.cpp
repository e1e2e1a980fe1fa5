#include "tests/support/scratch_folder.h"

#include <cstdlib>

#include "fovea/base/error.h"

namespace fovea::testing {

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "fovea-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail("cannot create {}", name);
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace fovea::testing
