#include "fovea/compiler/compile.h"

#include <list>

#include "fovea/compiler/assign.h"
#include "fovea/compiler/loaded_program.h"
#include "fovea/compiler/trace.h"

namespace fovea {
namespace {

Buffers allocate_all(const Specs& specs) {
  Buffers buffers;
  for (const TensorSpec& spec : specs) buffers.push_back(allocate(spec.device, spec.bytes()));
  return buffers;
}

// Versions only grow, so their sum changes whenever one of the program's buffers is assigned. It is never 0.
uint64_t versions_of(LoadedProgram& program) {
  uint64_t versions = 1;
  for (const auto& buffer : program.buffers()) versions += buffer ? buffer->version : 0;
  return versions;
}

// A function compiled for one set of input specs. Inputs and results pass through buffers of its own, so that every
// replay sees the same addresses.
class Specialisation {
 public:
  Specialisation(const Compiled::Function& function, const Specs& inputs, CompileOptions options)
      : input_specs_(inputs), inputs_(allocate_all(inputs)) {
    if (is_debugging_nans()) options.optimize = false;
    Trace traced = trace(function, inputs, inputs_);
    result_specs_ = specs_of(traced.results);
    results_ = allocate_all(result_specs_);
    targets_ = std::move(traced.targets);

    Tensors outputs = std::move(traced.results);
    outputs.insert(outputs.end(), traced.assigned.begin(), traced.assigned.end());
    if (outputs.empty()) fail("compile: the function returns nothing and assigns nothing");
    const Device device = outputs[0].device();
    for (const Tensor& output : outputs) {
      if (output.device() != device) fail("compile: the function works on both {} and {}", device, output.device());
    }
    Buffers destinations = results_;
    for (const Tensor& target : targets_) destinations.push_back(Storage::of(target));

    Graph graph = rewrite_for(backend_for(device), Graph(std::move(outputs)), options);
    if (options.optimize) {
      std::unordered_set<const Buffer*> changing;
      for (const Buffers* buffers : {&inputs_, &destinations}) {
        for (const auto& buffer : *buffers) changing.insert(buffer.get());
      }
      HoistedConstants hoisted = hoist_constants(graph, changing);
      constants_.emplace(device, hoisted.constants, hoisted.destinations, true);
      HoistedConstants carried = carry_casts(hoisted.rest, destinations);
      carried_.emplace(device, carried.constants, carried.destinations, true);
      destinations.insert(destinations.end(), carried.destinations.begin(), carried.destinations.end());
      graph = std::move(carried.rest);
    }
    main_ = std::make_unique<LoadedProgram>(device, graph, destinations, options.optimize);
    for (const auto& buffer : main_->buffers()) {
      if (buffer) buffer->is_replayed = true;
    }
  }

  const Specs& input_specs() const { return input_specs_; }
  LoadedProgram& main() { return *main_; }

  // All that comes before running the main program.
  void prepare(const Tensors& inputs) {
    evaluate(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) inputs_[i]->copy_from(*Storage::of(inputs[i]));
    // The copies are stale only if something other than this function has assigned their sources.
    if (carried_ && versions_of(*carried_) != carried_versions_) carried_->run();
    for (const Tensor& target : targets_) Storage::overwrite(target);
    if (carried_) carried_versions_ = versions_of(*carried_);
    if (constants_) refresh(*constants_);
  }

  Tensors results() const {
    Tensors tensors;
    for (size_t i = 0; i < results_.size(); ++i) {
      tensors.push_back(make_leaf(result_specs_[i]));
      Storage::overwrite(tensors.back()).copy_from(*results_[i]);
    }
    return tensors;
  }

  MemoryUse memory() {
    MemoryUse use{.arena = main_->program().arena_bytes, .workspace = main_->workspace_bytes()};
    std::unordered_set<const Buffer*> counted{nullptr, main_->buffers()[0].get()};
    const auto count = [&](const Buffers& buffers, size_t& total) {
      for (const auto& buffer : buffers)
        total += counted.insert(buffer.get()).second && buffer->data() ? buffer->bytes() : 0;
    };
    count(inputs_, use.arena);
    count(results_, use.arena);
    count(main_->buffers(), use.state);
    if (constants_) count(constants_->buffers(), use.state);
    return use;
  }

 private:
  void refresh(LoadedProgram& constants) {
    const uint64_t versions = versions_of(constants);
    if (versions == source_versions_) return;
    constants.run();
    constants.buffers()[0] = nullptr;
    // Master weights need no room on a GPU once they are folded. Sources that change again stay there.
    constexpr size_t kWorthMoving = 64 << 10;
    for (const auto& buffer : constants.buffers()) {
      if (source_versions_ == 0 && buffer && !buffer->is_replayed && buffer->bytes() >= kWorthMoving)
        buffer->set_aside();
    }
    source_versions_ = versions;
  }

  Specs input_specs_, result_specs_;
  Buffers inputs_, results_;
  Tensors targets_;
  std::optional<LoadedProgram> constants_, carried_;
  uint64_t source_versions_ = 0, carried_versions_ = 0;
  std::unique_ptr<LoadedProgram> main_;
};

}  // namespace

struct Compiled::Cache {
  Function function;
  CompileOptions options;
  std::list<Specialisation> specialisations;

  Specialisation& find(const Specs& inputs) {
    if (is_tracing()) fail("a function cannot be compiled on its own while another is being traced");
    for (Specialisation& specialisation : specialisations) {
      if (specialisation.input_specs() == inputs) return specialisation;
    }
    return specialisations.emplace_back(function, inputs, options);
  }
};

Compiled::Compiled(Function function, CompileOptions options)
    : cache_(std::make_unique<Cache>(Cache{std::move(function), options})) {}
Compiled::Compiled(Compiled&&) noexcept = default;
Compiled& Compiled::operator=(Compiled&&) noexcept = default;
Compiled::~Compiled() = default;

Tensors Compiled::run(const Tensors& inputs) {
  if (is_tracing()) return cache_->function(inputs);
  Specialisation& specialisation = cache_->find(specs_of(inputs));
  specialisation.prepare(inputs);
  specialisation.main().run();
  return specialisation.results();
}

const Program& Compiled::program(const Specs& inputs) { return cache_->find(inputs).main().program(); }

MemoryUse Compiled::memory(const Specs& inputs) { return cache_->find(inputs).memory(); }

void Compiled::reserve(const Specs& inputs) { cache_->find(inputs).main().bind(); }

std::vector<double> Compiled::profile(const Tensors& inputs) {
  Specialisation& specialisation = cache_->find(specs_of(inputs));
  specialisation.prepare(inputs);
  return specialisation.main().time_steps();
}

}  // namespace fovea
