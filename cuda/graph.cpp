#include "fovea/cuda/graph.h"

#include "fovea/ops/all_reduce.h"

namespace fovea::cuda {
namespace {

bool overlap(const std::vector<Footprint::Range>& some, const std::vector<Footprint::Range>& others) {
  for (const auto& one : some) {
    for (const auto& other : others) {
      const char* first_end = std::min(one.data() + one.size(), other.data() + other.size());
      if (std::max(one.data(), other.data()) < first_end) return true;
    }
  }
  return false;
}

// Queues the pieces on the stream that is being captured. Setting the nodes that the next work follows gives the graph
// any shape, and works for libraries' calls too, whose kernels are not ours to add as nodes.
void capture(const Driver& driver, CUstream stream, const std::vector<std::vector<int>>& waits_for,
             const Enqueue& enqueue) {
  std::vector<std::vector<CUgraphNode>> last_nodes;  // of each piece
  const auto follow = [&](const std::vector<int>& pieces) {
    std::set<CUgraphNode> distinct;
    for (const int piece : pieces) distinct.insert(last_nodes[piece].begin(), last_nodes[piece].end());
    std::vector<CUgraphNode> nodes(distinct.begin(), distinct.end());
    driver.cuStreamUpdateCaptureDependencies(stream, nodes.empty() ? nullptr : nodes.data(), nullptr, nodes.size(),
                                             CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  };

  std::vector<int> unawaited;
  for (int piece = 0; piece < waits_for.size(); ++piece) {
    follow(waits_for[piece]);
    enqueue(piece, stream);

    CUstreamCaptureStatus status{};
    const CUgraphNode* nodes = nullptr;
    const CUgraphEdgeData* edges = nullptr;  // unused, but the query fails if it would have to drop any
    size_t count = 0;
    driver.cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count);
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) fail("a call broke the capture of a CUDA graph");
    last_nodes.emplace_back(nodes, nodes + count);

    for (const int earlier : waits_for[piece]) std::erase(unawaited, earlier);
    unawaited.push_back(piece);
  }
  follow(unawaited);  // a capture can only end with every branch joined
}

}  // namespace

Footprint Footprint::of(const Step& step, std::span<void* const> buffers) {
  Footprint footprint;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    footprint.read(step.inputs[i].address(buffers), step.input_specs[i].bytes());
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    footprint.write(step.outputs[i].address(buffers), step.output_specs[i].bytes());
  }
  footprint.collective = dynamic_cast<const AllReduce*>(step.primitive.get()) != nullptr;
  return footprint;
}

bool Footprint::conflicts_with(const Footprint& other) const {
  return (collective && other.collective) || overlap(writes, other.reads) || overlap(reads, other.writes) ||
         overlap(writes, other.writes);
}

std::vector<std::vector<int>> dependencies(std::span<const Footprint> steps) {
  std::vector<std::vector<int>> waits_for(steps.size());
  std::vector<std::vector<uint64_t>> ancestors(steps.size());  // a bit for each earlier step
  for (int step = 0; step < steps.size(); ++step) {
    std::vector<uint64_t>& known = ancestors[step];
    known.resize(step / 64 + 1);
    // Latest first, so that a step is known as an ancestor before it could become a needless edge.
    for (int earlier = step - 1; earlier >= 0; --earlier) {
      const uint64_t bit = uint64_t{1} << (earlier % 64);
      if ((known[earlier / 64] & bit) != 0 || !steps[step].conflicts_with(steps[earlier])) continue;
      waits_for[step].push_back(earlier);
      known[earlier / 64] |= bit;
      for (size_t word = 0; word < ancestors[earlier].size(); ++word) known[word] |= ancestors[earlier][word];
    }
  }
  return waits_for;
}

std::function<void()> record_graph(const Gpu& gpu, const std::vector<std::vector<int>>& waits_for,
                                   const Enqueue& enqueue) {
  const Driver& driver = gpu.driver();
  CUstream stream = gpu.capturing_stream();
  driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  try {
    capture(driver, stream, waits_for, enqueue);
  } catch (...) {
    CUgraph abandoned = nullptr;
    driver.cuStreamEndCapture.unchecked(stream, &abandoned);
    if (abandoned != nullptr) driver.cuGraphDestroy.unchecked(abandoned);
    throw;
  }
  const auto graph = make_owned([&](CUgraph* made) { driver.cuStreamEndCapture(stream, made); }, driver.cuGraphDestroy);
  const auto executable = make_owned(driver.cuGraphInstantiate, driver.cuGraphExecDestroy, graph.get(), 0);
  return [&gpu, executable] { gpu.driver().cuGraphLaunch(executable.get(), gpu.stream()); };
}

std::vector<std::vector<int>> chain(size_t pieces) {
  std::vector<std::vector<int>> waits_for(pieces);
  for (int piece = 1; piece < pieces; ++piece) waits_for[piece] = {piece - 1};
  return waits_for;
}

std::vector<double> time_pieces(const Gpu& gpu, size_t pieces, const Enqueue& enqueue) {
  const Driver& driver = gpu.driver();
  std::vector<std::shared_ptr<CUevent_st>> marks(pieces + 1);
  for (auto& mark : marks) mark = make_owned(driver.cuEventCreate, driver.cuEventDestroy, CU_EVENT_DEFAULT);
  const auto launch = record_graph(gpu, chain(pieces + 1), [&](size_t piece, CUstream stream) {
    driver.cuEventRecordWithFlags(marks[piece].get(), stream, CU_EVENT_RECORD_EXTERNAL);
    if (piece < pieces) enqueue(piece, stream);
  });
  launch();
  gpu.wait();

  std::vector<double> seconds;
  for (size_t piece = 0; piece < pieces; ++piece) {
    float milliseconds = 0;
    driver.cuEventElapsedTime(&milliseconds, marks[piece].get(), marks[piece + 1].get());
    seconds.push_back(milliseconds / 1000.0);
  }
  return seconds;
}

}  // namespace fovea::cuda
