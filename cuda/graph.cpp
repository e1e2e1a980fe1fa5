#include "fovea/cuda/graph.h"

#include <algorithm>

namespace fovea::cuda {
namespace {

using Nodes = std::vector<CUgraphNode>;

// Records what is queued on one stream. Setting the nodes that the next work follows gives the graph any shape, and
// works for libraries' calls too, whose kernels are not ours to add as nodes.
class Capture {
 public:
  explicit Capture(const Gpu& gpu) : driver_(gpu.driver()), stream_(gpu.capturing_stream()) {
    driver_.cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED);
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    if (recording_) driver_.cuStreamEndCapture.unchecked(stream_, &graph_);
    if (graph_ != nullptr) driver_.cuGraphDestroy.unchecked(graph_);
  }

  void follow(Nodes nodes) const {
    std::sort(nodes.begin(), nodes.end());
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    driver_.cuStreamUpdateCaptureDependencies(stream_, nodes.empty() ? nullptr : nodes.data(), nullptr, nodes.size(),
                                              CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  }

  Nodes last_nodes() const {
    CUstreamCaptureStatus status{};
    const CUgraphNode* nodes = nullptr;
    const CUgraphEdgeData* edges = nullptr;  // unused, but the query fails if it would have to drop any
    size_t count = 0;
    driver_.cuStreamGetCaptureInfo(stream_, &status, nullptr, nullptr, &nodes, &edges, &count);
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) fail("a call broke the capture of a CUDA graph");
    return {nodes, nodes + count};
  }

  CUgraphExec instantiate() {
    recording_ = false;
    driver_.cuStreamEndCapture(stream_, &graph_);
    CUgraphExec executable = nullptr;
    driver_.cuGraphInstantiate(&executable, graph_, 0);
    return executable;
  }

 private:
  const Driver& driver_;
  CUstream stream_;
  CUgraph graph_ = nullptr;
  bool recording_ = true;
};

}  // namespace

RecordedGraph::RecordedGraph(const Gpu& gpu, const std::vector<std::vector<int>>& waits_for, const Enqueue& enqueue)
    : gpu_(gpu) {
  std::vector<Nodes> last_nodes(waits_for.size());
  const auto last_nodes_of = [&](const std::vector<int>& pieces) {
    Nodes nodes;
    for (const int piece : pieces) nodes.insert(nodes.end(), last_nodes[piece].begin(), last_nodes[piece].end());
    return nodes;
  };

  Capture capture(gpu);
  std::vector<int> unawaited;
  for (int piece = 0; piece < waits_for.size(); ++piece) {
    capture.follow(last_nodes_of(waits_for[piece]));
    enqueue(piece, gpu.capturing_stream());
    last_nodes[piece] = capture.last_nodes();
    for (const int earlier : waits_for[piece]) std::erase(unawaited, earlier);
    unawaited.push_back(piece);
  }
  capture.follow(last_nodes_of(unawaited));  // a capture can only end with every branch joined
  executable_ = {capture.instantiate(), gpu.driver().cuGraphExecDestroy.unchecked};
}

std::vector<std::vector<int>> RecordedGraph::chain(size_t pieces) {
  std::vector<std::vector<int>> waits_for(pieces);
  for (int piece = 1; piece < pieces; ++piece) waits_for[piece] = {piece - 1};
  return waits_for;
}

void RecordedGraph::launch() const { gpu_.driver().cuGraphLaunch(executable_.get(), gpu_.stream()); }

std::vector<double> time_pieces(const Gpu& gpu, size_t pieces, const Enqueue& enqueue) {
  const Driver& driver = gpu.driver();
  std::vector<std::shared_ptr<CUevent_st>> marks;
  for (size_t i = 0; i <= pieces; ++i) {
    CUevent event = nullptr;
    driver.cuEventCreate(&event, CU_EVENT_DEFAULT);
    marks.emplace_back(event, driver.cuEventDestroy.unchecked);
  }
  const RecordedGraph graph(gpu, RecordedGraph::chain(pieces + 1), [&](size_t piece, CUstream stream) {
    driver.cuEventRecordWithFlags(marks[piece].get(), stream, CU_EVENT_RECORD_EXTERNAL);
    if (piece < pieces) enqueue(piece, stream);
  });
  graph.launch();
  gpu.synchronize();

  std::vector<double> seconds;
  for (size_t piece = 0; piece < pieces; ++piece) {
    float milliseconds = 0;
    driver.cuEventElapsedTime(&milliseconds, marks[piece].get(), marks[piece + 1].get());
    seconds.push_back(milliseconds / 1000.0);
  }
  return seconds;
}

}  // namespace fovea::cuda
