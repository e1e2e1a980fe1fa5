#pragma once

#include "fovea/inference/predictor.h"
#include "fovea/metrics/evaluation.h"

namespace fovea {

// The name under which the validation share is scored.
constexpr const char* kHeldOut = "(held out)";

bool is_folder_inside(const std::filesystem::path& set, const std::filesystem::path& name);

// `names` count only for a set that has such folders inside it, since they may be the paths of another set's. Sets
// that would share a name are named by more of their paths.
std::vector<DataSet> scan_test_sets(const Paths& folders, const DataFolders& names);

// Scores the very maps that fovea-predict would write. `progress` may throw to end it.
Evaluation score(Predictor& predictor, const std::string& method, const DataSet& set,
                 const std::function<void(size_t done)>& progress = {});

}  // namespace fovea
