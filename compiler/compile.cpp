#include "fovea/compiler/compile.h"

#include <algorithm>
#include <list>

#include "fovea/compiler/assign.h"
#include "fovea/compiler/loaded_program.h"
#include "fovea/compiler/trace.h"

namespace fovea {
namespace {

// Bounds on what a function that meets ever new shapes keeps. Beyond the first, the variants that were used longest ago
// give up their memory, and beyond the second their programs too.
constexpr size_t kMostResidentVariants = 8, kMostVariants = 64;

// Versions only grow, so their sum changes whenever one of the program's buffers is assigned. It is never 0.
uint64_t versions_of(LoadedProgram& program) {
  uint64_t versions = 1;
  for (const auto& buffer : program.buffers()) versions += buffer ? buffer->version : 0;
  return versions;
}

// A function compiled for one set of input specs. Inputs and results pass through buffers of its own, so that every
// replay sees the same addresses.
class Variant {
 public:
  Variant(const Compiled::Function& function, const Specs& arguments, CompileOptions options)
      : arguments_(arguments), traced_(trace(function, arguments)) {
    const Graph graph(std::move(traced_.outputs));
    if (graph.outputs.empty()) fail("compile: the function returns nothing and assigns nothing");
    const Device device = graph.outputs[0].device();
    for (const Tensor& output : graph.outputs) {
      if (output.device() != device) fail("compile: the function works on both {} and {}", device, output.device());
    }
    result_specs_ = specs_of(graph.outputs);
    result_specs_.resize(graph.outputs.size() - traced_.targets.size());
    Buffers destinations = results_ = allocate_all(result_specs_);
    for (const Tensor& target : traced_.targets) destinations.push_back(Storage::of(target));

    if (is_debugging_nans()) options.optimize = false;
    Programs programs = run_passes(backend_for(device), graph, destinations, options, &traced_.inputs);
    if (programs.constants) constants_.emplace(device, std::move(*programs.constants));
    if (programs.carried) carried_.emplace(device, std::move(*programs.carried));
    main_.emplace(device, std::move(programs.main));
    derived_ = std::move(programs.derived);
    for (const auto& buffer : main_->buffers()) {
      if (buffer) buffer->note_read_by_every_call();
    }
  }

  bool is_out_of_date() const {
    const auto& flags = traced_.dependencies.rebound;
    return std::any_of(flags.begin(), flags.end(), [](const auto& flag) { return *flag; });
  }

  bool serves(const Specs& arguments) const {
    const auto& assumptions = traced_.dependencies.assumptions;
    return arguments == arguments_ &&
           std::all_of(assumptions.begin(), assumptions.end(), [](const auto& holds) { return holds(); });
  }

  LoadedProgram& main() { return *main_; }

  // All that comes before running the main program. Returns the arguments and the supplied inputs.
  Tensors prepare(Tensors inputs, uint64_t call) {
    for (const Tracing::Supplier& supplier : traced_.dependencies.suppliers) inputs.push_back(supplier(call));
    if (specs_of(inputs) != traced_.input_specs)
      fail("compile: the number of random keys differs from the first call's");
    evaluate(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      traced_.inputs[i]->bring_back();
      traced_.inputs[i]->copy_from(*Storage::of(inputs[i]));
    }
    // The copies are stale only if something other than this function has assigned their sources.
    if (carried_ && versions_of(*carried_) != carried_versions_) carried_->run();
    for (const Tensor& target : traced_.targets) Storage::overwrite(target);
    if (carried_) carried_versions_ = versions_of(*carried_);
    if (constants_) refresh(*constants_);
    return inputs;
  }

  Tensors results(const Tensors& inputs) const {
    Buffers copies = allocate_all(result_specs_);
    for (size_t i = 0; i < copies.size(); ++i) copies[i]->copy_from(*results_[i]);
    return traced_.history->results(inputs, std::move(copies));
  }

  // The next call takes it again.
  void release_memory() {
    main_->buffers()[0] = nullptr;
    for (const Buffers* buffers : {&traced_.inputs, &results_, &derived_}) {
      for (const auto& buffer : *buffers) buffer->discard();
    }
    source_versions_ = carried_versions_ = 0;
  }

  MemoryUse memory() {
    MemoryUse use{.arena = main_->program().arena_bytes, .workspace = main_->workspace_bytes()};
    std::unordered_set<const Buffer*> counted{nullptr, main_->buffers()[0].get()};
    const auto count = [&](const Buffers& buffers, size_t& total) {
      for (const auto& buffer : buffers)
        total += counted.insert(buffer.get()).second && buffer->data() ? buffer->bytes() : 0;
    };
    count(traced_.inputs, use.arena);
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
    // Sources that have changed since the first call are likely to change again, so they stay where they are.
    for (const auto& buffer : constants.buffers()) {
      if (source_versions_ == 0 && buffer) buffer->set_aside();
    }
    source_versions_ = versions;
  }

  Specs arguments_, result_specs_;
  Trace traced_;
  Buffers results_, derived_;
  std::optional<LoadedProgram> constants_, carried_, main_;
  uint64_t source_versions_ = 0, carried_versions_ = 0;
};

}  // namespace

struct Compiled::Cache {
  Function function;
  CompileOptions options;
  std::list<Variant> variants;  // the one used last comes first
  uint64_t calls = 0;

  Variant& find(const Specs& arguments) {
    if (is_tracing()) fail("a function cannot be compiled on its own while another is being traced");
    variants.remove_if([](const Variant& variant) { return variant.is_out_of_date(); });
    const auto found = std::find_if(variants.begin(), variants.end(),
                                    [&](const Variant& variant) { return variant.serves(arguments); });
    if (found == variants.end()) {
      variants.emplace_front(function, arguments, options);
    } else {
      variants.splice(variants.begin(), variants, found);
    }
    if (variants.size() > kMostResidentVariants) std::next(variants.begin(), kMostResidentVariants)->release_memory();
    if (variants.size() > kMostVariants) variants.pop_back();
    return variants.front();
  }
};

Compiled::Compiled(Function function, CompileOptions options)
    : cache_(std::make_unique<Cache>(Cache{std::move(function), options})) {}
Compiled::Compiled(Compiled&&) noexcept = default;
Compiled& Compiled::operator=(Compiled&&) noexcept = default;
Compiled::~Compiled() = default;

Tensors Compiled::run(const Tensors& inputs) {
  if (is_tracing()) return cache_->function(inputs);
  Variant& variant = cache_->find(specs_of(inputs));
  const Tensors all_inputs = variant.prepare(inputs, cache_->calls++);
  variant.main().run();
  return variant.results(all_inputs);
}

const Program& Compiled::program(const Specs& inputs) { return cache_->find(inputs).main().program(); }

MemoryUse Compiled::memory(const Specs& inputs) { return cache_->find(inputs).memory(); }

void Compiled::reserve(const Specs& inputs) { cache_->find(inputs).main().bind(); }

std::vector<double> Compiled::profile(const Tensors& inputs) {
  Variant& variant = cache_->find(specs_of(inputs));
  variant.prepare(inputs, cache_->calls++);
  return variant.main().time_steps();
}

}  // namespace fovea
