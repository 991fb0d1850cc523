#include "lazygrad/ops/table.h"

#include "lazygrad/graph/leaves.h"

namespace lazygrad {

const std::vector<OpFamily>& op_families() {
  static const std::vector<OpFamily> families = {
      {"Leaves and casts", leaf_ops()},
      {"Creation", creation_ops()},
      {"Random values", random_ops()},
      {"Arithmetic", arithmetic_ops()},
      {"Math functions", math_ops()},
      {"Comparison and logic", logic_ops()},
      {"Activations", activation_ops()},
      {"Reductions", reduction_ops()},
      {"Statistics", statistics_ops()},
      {"Running totals and sorting", ordering_ops()},
      {"Reshaping", reshaping_ops()},
      {"Slicing and joining", slicing_ops()},
      {"Indexing", indexing_ops()},
      {"Matrix products", contraction_ops()},
      {"Linear algebra", linalg_ops()},
      {"Windows", window_ops()},
      {"Convolution", convolution_ops()},
      {"Pooling", pooling_ops()},
      {"Resizing", resize_ops()},
      {"Normalization", normalization_ops()},
      {"Softmax and attention", attention_ops()},
      {"Dropout", dropout_ops()},
      {"Losses and metrics", loss_ops()},
      {"Optimizer steps", optimizer_ops()},
      {"Control flow", control_ops()},
      {"Markers", marker_ops()},
  };
  return families;
}

const Op* find_op(std::string_view name) {
  static const auto by_name = [] {
    std::map<std::string_view, const Op*> ops;
    for (const OpFamily& family : op_families()) {
      for (const Op* op : family.ops) ops[op->name] = op;
    }
    return ops;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace lazygrad
