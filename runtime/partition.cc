#include "lazygrad/runtime/partition.h"

#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/runtime/scheduler.h"

namespace lazygrad {
namespace {

absl::StatusOr<size_t> choose_device(const NodeData& node,
                                     const std::vector<const Device*>& devices) {
  for (size_t i = 0; i < devices.size(); ++i) {
    if (!devices[i]->refusal(node)) return i;
  }
  return refusal_error(node, devices[0]->name(), devices[0]->refusal(node).value_or(""));
}

}  // namespace

// Works back from the results, and puts each node in the latest stage of its device that is not
// after any of its users. Until the end, stages are numbered from the last.
absl::StatusOr<Partition> partition(const std::vector<NodePtr>& order, const Values& results,
                                    const std::vector<const Device*>& devices) {
  Partition made{.stages = {{devices[0]}}};
  std::vector<std::vector<size_t>> stages_of_device(devices.size());
  stages_of_device[0] = {0};
  NodeMap<size_t> latest;
  NodeSet needs_buffer;
  for (const Value& result : results) needs_buffer.insert(result.node.get());
  for (auto it = order.rbegin(); it != order.rend(); ++it) {
    const NodeData& node = **it;
    size_t stage = latest[&node];
    if (is_leaf(node)) continue;
    if (is_control(node)) {
      stage = made.stages.size();
      made.stages.push_back({.control = *it});
      made.stage_of[&node] = stage;
      for (const Value& operand : buffered_operands(node)) needs_buffer.insert(operand.node.get());
    } else if (node.op->view == nullptr || needs_buffer.contains(&node)) {
      LG_ASSIGN_OR_RETURN(const size_t device, choose_device(node, devices));
      std::vector<size_t>& own = stages_of_device[device];
      if (own.empty() || own.back() < stage) {
        own.push_back(made.stages.size());
        made.stages.push_back({devices[device]});
      }
      stage = made.stage_of[&node] = *std::lower_bound(own.begin(), own.end(), stage);
    }
    for (const Value& operand : node.operands) {
      size_t& limit = latest[operand.node.get()];
      limit = std::max(limit, stage);
    }
  }
  std::reverse(made.stages.begin(), made.stages.end());
  for (auto& [node, stage] : made.stage_of) stage = made.stages.size() - 1 - stage;
  return made;
}

}  // namespace lazygrad
