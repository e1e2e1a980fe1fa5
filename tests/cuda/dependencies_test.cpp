#include "fovea/cuda/graph.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace fovea {
namespace {

using cuda::dependencies;
using cuda::Footprint;

using Edges = std::vector<std::vector<int>>;

// Mixes two cells into a run of others.
struct Mix {
  int from, other, to, length;

  void run(std::vector<uint64_t>& cells) const {
    const uint64_t value = cells[from] * 31 + cells[other] * 17 + 1;
    std::fill_n(cells.begin() + to, length, value);
  }
  Footprint footprint(const std::vector<uint64_t>& cells) const {
    Footprint touched;
    touched.read(&cells[from], sizeof(uint64_t));
    touched.read(&cells[other], sizeof(uint64_t));
    touched.write(&cells[to], length * sizeof(uint64_t));
    return touched;
  }
};

Edges edges_of(const std::vector<Mix>& steps, const std::vector<uint64_t>& cells) {
  std::vector<Footprint> footprints(steps.size());
  std::transform(steps.begin(), steps.end(), footprints.begin(),
                 [&](const Mix& step) { return step.footprint(cells); });
  return dependencies(footprints);
}

TEST_CASE("steps wait for what they read and overwrite, and for nothing that is implied") {
  const std::vector<uint64_t> cells(8);
  const std::vector<Mix> steps = {{0, 0, 1, 1}, {0, 0, 2, 1}, {1, 2, 3, 1}, {1, 3, 4, 1},
                                  {5, 5, 0, 1}, {5, 5, 4, 2}, {7, 7, 3, 0}};
  CHECK(edges_of(steps, cells) == Edges{{}, {}, {1, 0}, {2}, {1, 0}, {4, 3}, {}});
}

TEST_CASE("collective steps keep their order") {
  const std::vector<Footprint> steps = {{.collective = true}, {}, {.collective = true}, {.collective = true}};
  CHECK(dependencies(steps) == Edges{{}, {}, {0}, {2}});
}

TEST_CASE("every order that keeps to the dependencies gives the same result") {
  std::mt19937 random(1);
  const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<uint64_t> cells(100);
    std::iota(cells.begin(), cells.end(), 0);
    std::vector<Mix> steps(150);
    for (Mix& step : steps) step = {below(100), below(100), below(97), below(4)};
    std::vector<uint64_t> expected = cells;
    for (const Mix& step : steps) step.run(expected);

    Edges waits_for = edges_of(steps, cells);
    std::vector<int> left(steps.size()), order;
    std::iota(left.begin(), left.end(), 0);
    while (!left.empty()) {
      const int step = left[below(left.size())];
      if (!waits_for[step].empty()) continue;
      steps[step].run(cells);
      order.push_back(step);
      std::erase(left, step);
      for (std::vector<int>& earlier : waits_for) std::erase(earlier, step);
    }
    CHECK(cells == expected);
    CHECK(!std::is_sorted(order.begin(), order.end()));
  }
}

}  // namespace
}  // namespace fovea
