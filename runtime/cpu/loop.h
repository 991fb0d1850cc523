// One pass over a shape: loads, elementwise maps, reductions and stores. It runs tile by tile, so
// that the values between its loads and stores stay in the first-level cache.
#pragma once

#include "lazygrad/runtime/cpu/kernels/kernels.h"
#include "lazygrad/runtime/cpu/program.h"

namespace lazygrad::cpu {

using AxisSet = uint64_t;
inline bool has_axis(AxisSet axes, int64_t axis) { return (axes >> axis & 1) != 0; }

struct Term {
  enum class Kind { load, constant, draw, map, reduce };
  Kind kind;
  DType dtype;
  AxisSet flat = 0;   // The loop's axes that this value does not have.
  Array array = {};   // A load's, or where draws would lie. It has the loop's rank.
  Tensor value = {};  // A constant's, which is one element.
  InstructionKernel kernel = nullptr;
  std::vector<size_t> operands = {};    // Earlier terms.
  InstructionKernel combine = nullptr;  // A reduction's, for its partial results.
  const NodeData* random = nullptr;     // A draw's node.
};

struct Store {
  size_t term;
  Array array;  // With the loop's rank. It may be the very array of a load.
};

struct Loop {
  Ints sizes;
  std::vector<Term> terms = {};
  std::vector<Store> stores = {};

  size_t add(Term term);
  size_t load(const Array& array);  // Broadcasts it.
  size_t constant(const Tensor& value);
  // The draws of a random_unit with the loop's sizes, in the run whose count is at `run`.
  size_t draw(const NodeData& random, const Array& run);
  void store(size_t term, const Array& array);
  // The axes, outermost first, in the order that most of the data has.
  Ints best_order() const;
};

void emit_loop(ProgramBuilder& program, Loop loop, std::string_view name = "loop");
void emit_copy(ProgramBuilder& program, const Array& from, const Array& to);  // Broadcasts `from`.
// `out` = that map of a and b, which have its sizes.
void emit_map(ProgramBuilder& program, std::string_view name, const Array& a, const Array& b,
              const Array& out);
void emit_zeros(ProgramBuilder& program, const Array& to);
// `array` if its axes lie in memory densely in that order, or else a copy whose do.
Array in_order(ProgramBuilder& program, const Array& array, const Ints& order);
Array row_major(ProgramBuilder& program, const Array& array);

}  // namespace lazygrad::cpu
