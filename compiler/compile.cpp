#include "fovea/compiler/compile.h"

#include "fovea/compiler/loaded_program.h"
#include "fovea/compiler/trace.h"

namespace fovea {

// Bounds on what a function that meets ever new shapes keeps. Beyond the first, the variants that were used longest ago
// give up their memory, and beyond the second their programs too.
constexpr size_t kMostResidentVariants = 8, kMostVariants = 64;

// Versions only grow, so their sum changes whenever one of the program's buffers is assigned. It is never 0.
static uint64_t versions_of(LoadedProgram& program) {
  uint64_t versions = 1;
  for (const auto& buffer : program.buffers()) versions += buffer ? buffer->version : 0;
  return versions;
}

// A function compiled for one set of input specs. Inputs and results pass through buffers of its own, so that every
// replay sees the same addresses.
class Compiled::Variant {
 public:
  Variant(const Function& function, const Specs& arguments, CompileOptions options)
      : arguments_(arguments), traced_(trace(function, arguments)) {
    const Graph graph(std::move(traced_.outputs));
    if (graph.outputs.empty()) fail("compile: the function returns nothing and assigns nothing");
    const Device device = graph.outputs[0].device();
    for (const Tensor& output : graph.outputs) {
      if (output.device() != device) fail("compile: the function works on both {} and {}", device, output.device());
    }
    for (size_t i = 0; i + traced_.targets.size() < graph.outputs.size(); ++i) {
      results_.push_back(allocate(device, graph.outputs[i].spec().bytes()));
    }
    const Buffers destinations = chained(results_, mapped(traced_.targets, Storage::of));

    if (is_debugging_nans()) options.optimize = false;
    Programs programs = run_passes(backend_for(device), graph, destinations, options, &traced_.input_buffers);
    if (programs.constants) constants_.emplace(device, std::move(*programs.constants));
    if (programs.carried) carried_.emplace(device, std::move(*programs.carried));
    main_.emplace(device, std::move(programs.main));
    derived_ = std::move(programs.derived);
    for (const auto& buffer : main_->buffers()) {
      if (buffer) buffer->note_read_by_every_call();
    }
  }

  bool is_out_of_date() const {
    return std::ranges::any_of(traced_.rebound, [](const auto& flag) { return *flag; });
  }

  bool serves(const Specs& arguments) const {
    return arguments == arguments_ &&
           std::ranges::all_of(traced_.assumptions, [](const auto& holds) { return holds(); });
  }

  LoadedProgram& main() { return *main_; }

  // All that comes before running the main program. Returns the values of the arguments and of the supplied inputs.
  std::vector<Value> prepare(Tensors inputs, uint64_t call) {
    for (const Tracing::Supplier& supplier : traced_.suppliers) inputs.push_back(supplier(call));
    if (specs_of(inputs) != specs_of(traced_.inputs))
      fail("compile: the number of random keys differs from the first call's");
    evaluate(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      traced_.input_buffers[i]->bring_back();
      traced_.input_buffers[i]->copy_from(*Storage::of(inputs[i]));
    }
    // Taken now, since an argument may also be a target, and a gradient needs the value that the call read.
    std::vector<Value> values = mapped(inputs, &Tensor::value);
    // The carried casts are stale only if something other than this function has assigned their sources.
    if (carried_ && versions_of(*carried_) != carried_versions_) carried_->run();
    for (const Tensor& target : traced_.targets) Storage::overwrite(target);
    if (carried_) carried_versions_ = versions_of(*carried_);
    if (constants_) refresh(*constants_);
    return values;
  }

  Tensors results(const std::vector<Value>& inputs) const { return traced_.history->results(inputs, results_); }

  // The next call takes it again.
  void release_memory() {
    main_->buffers()[0] = nullptr;
    for (const Buffers* buffers : {&traced_.input_buffers, &results_, &derived_}) {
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
    count(traced_.input_buffers, use.arena);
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

  Specs arguments_;
  Trace traced_;
  Buffers results_, derived_;
  std::optional<LoadedProgram> constants_, carried_, main_;
  uint64_t source_versions_ = 0, carried_versions_ = 0;
};

Compiled::Variant& Compiled::variant_for(const Specs& arguments) {
  if (tracing) fail("a function cannot be compiled on its own while another is being traced");
  variants_.remove_if([](const Variant& variant) { return variant.is_out_of_date(); });
  const auto found = std::ranges::find_if(variants_, [&](const Variant& variant) { return variant.serves(arguments); });
  if (found == variants_.end()) {
    variants_.emplace_front(function_, arguments, options_);
  } else {
    variants_.splice(variants_.begin(), variants_, found);
  }
  if (variants_.size() > kMostResidentVariants) std::next(variants_.begin(), kMostResidentVariants)->release_memory();
  if (variants_.size() > kMostVariants) variants_.pop_back();
  return variants_.front();
}

Compiled::Compiled(Function function, CompileOptions options) : function_(std::move(function)), options_(options) {}
Compiled::Compiled(Compiled&&) noexcept = default;
Compiled& Compiled::operator=(Compiled&&) noexcept = default;
Compiled::~Compiled() = default;

Tensors Compiled::run(const Tensors& inputs) {
  if (tracing) return function_(inputs);
  Variant& variant = variant_for(specs_of(inputs));
  const std::vector<Value> all_inputs = variant.prepare(inputs, calls_++);
  variant.main().run();
  return variant.results(all_inputs);
}

const Program& Compiled::program(const Specs& inputs) { return variant_for(inputs).main().program(); }

MemoryUse Compiled::memory(const Specs& inputs) { return variant_for(inputs).memory(); }

void Compiled::reserve(const Specs& inputs) { variant_for(inputs).main().bind(); }

std::vector<double> Compiled::profile(const Tensors& inputs) {
  Variant& variant = variant_for(specs_of(inputs));
  variant.prepare(inputs, calls_++);
  return variant.main().time_steps();
}

}  // namespace fovea
