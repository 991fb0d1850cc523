// Turns each kind of node into steps.
#pragma once

#include "lazygrad/runtime/cpu/contraction_plan.h"
#include "lazygrad/runtime/cpu/loop.h"

namespace lazygrad::cpu {

// One node being lowered. A step writes a result to its destination if that suits it; whoever
// asked for one copies the result there otherwise.
struct Lowered {
  ProgramBuilder& program;
  ContractionPlans& plans;
  const Part& part;
  const NodeData& node;
  std::vector<Array> x;
  std::vector<std::optional<Array>> destinations;
  std::vector<bool> is_spent;  // Whether an operand's memory is free for a result to take.

  Array dense_operand(size_t i) const { return row_major(program, x[i]); }
  Array dense_result(size_t i = 0) const;
};
using Arrays = std::vector<Array>;
using Lower = Arrays (*)(const Lowered& op);

// Once a step finds that it must fail, the reference kernel says why.
class Explainer {
 public:
  explicit Explainer(const Lowered& op) : node_(op.program.node), operands_(op.x) {}
  absl::Status operator()(const Frame& frame) const;

 private:
  NodePtr node_;
  Arrays operands_;
};

Arrays lower_fused(const Lowered& op);
Arrays lower_gather(const Lowered& op);
Arrays lower_index_add(const Lowered& op);
Arrays lower_contract(const Lowered& op);
// A contraction on operands that have two bf16 values to an element, if mixed precision suits it.
std::optional<Lowered> on_bf16_pairs(const Lowered& op);
// The order that convolutions want: the batch and the width then make one long run of memory.
Ints batch_innermost(int64_t rank);
// A contraction whose only user is `fold`, straight into that node's result.
bool can_absorb(const NodeData& contract, const NodeData& fold);
Array lower_folded_contract(const Lowered& op, const NodeData& fold);
// The rest, by op name. Null if the CPU has no kernel of its own for the node.
Lower find_lowering(const NodeData& node);

}  // namespace lazygrad::cpu
