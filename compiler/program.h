#pragma once

#include <string>
#include <vector>

#include "fovea/tensor/primitive.h"
#include "fovea/tensor/scope.h"

namespace fovea {

// Where an array lies: `offset` bytes into one of the buffers that a run binds. Buffer 0 is the arena.
// Offsets are multiples of Buffer::kAlignment.
struct Place {
  int buffer = 0;
  size_t offset = 0;

  void* address(std::span<void* const> buffers) const { return static_cast<char*>(buffers[buffer]) + offset; }
  bool operator==(const Place&) const = default;
};

// One kernel with its operands. A step whose outputs have no elements is never listed; its inputs may have none.
struct Step {
  PrimitivePtr primitive;
  Specs input_specs, output_specs;
  std::vector<Place> inputs, outputs;
  Scope::Label scope = "";

  size_t bytes() const { return total_bytes(input_specs) + total_bytes(output_specs); }  // read and written
  int64_t multiply_adds() const { return primitive->multiply_adds(input_specs); }
};

// The steps in the order in which they run. The arena is the memory for the values that pass between them.
struct Program {
  std::vector<Step> steps;
  size_t arena_bytes = 0;
};

std::string describe(const Primitive& primitive);
std::string to_string(const Step& step);
std::string to_string(const Program& program);
std::string to_graphviz(const Program& program);

}  // namespace fovea
