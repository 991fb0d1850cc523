// Ops that other ops, transforms and passes build with, and users do not.
#pragma once

#include <functional>

#include "lazygrad/graph/op.h"
#include "lazygrad/ops/control.h"

namespace lazygrad {

// Every random op has the attributes "seed" and "stream" first, and the run count as last operand.
inline constexpr AttributeSpec kSeed = {"seed", Kind::integer}, kStream = {"stream", Kind::integer};
Attributes with_new_stream(const Graph& graph, const Attributes& rest);
Node random_unit(const Call& c, DType dtype, Shape shape);           // From the stream of c's node.
Node run_count_for_index(const Node& run_count, const Node& index);  // One that draws apart.
// Makes the random nodes built since first_id draw differently for each value of `index`.
Nodes draw_per_index(const Graph& graph, const Nodes& roots, int64_t first_id, const Node& index);
bool has_new_draws(const Nodes& roots, int64_t first_id);

// Multiplies, and sums over the labels that the result does not have. Each axis has a label, and
// each label is in at least two of the three lists.
struct Labels {
  Ints a, b, result;
};
Labels labels_of(const NodeData& contract);
int64_t unused_label(const NodeData& contract);
Node contract(const Node& a, const Node& b, const Labels& labels);

Node permute(const Operand& x, const Ints& order);

// Sliding windows along some axes, which count the windows; new last axes run within each.
struct Windows {
  Ints axes, sizes, strides, dilations;
};
Node windows(const Node& x, const Windows& spec);
Node fold_windows(const Node& x, const Windows& spec, const Shape& shape);
Node pad_both_sides(const Node& x, const Ints& padding, double value);  // Of the last axes.

// x within zeros of that shape, from `begins` on.
Node unslice(const Node& x, const Shape& begins, const Ints& strides, const Shape& shape);
Node slice_all(const Operand& x, const Shape& begins, const Ints& strides, const Shape& shape);

// An array as [outer, size, inner] around one axis.
struct Around {
  Around(const Shape& shape, int axis);
  int64_t outer, size, inner;
};
// Gathering takes `picks` rows from each outer place, and neighbouring places share indices.
struct GatherSizes : Around {
  explicit GatherSizes(const NodeData& node);
  int64_t picks, outer_per_batch;
};

// i64 indices, which fail the run unless they are in [0, size).
Node check_indices(const Operand& indices, const Dim& size, std::string_view what);
// The indices of a gather or an index_add, counted from the front. One out of range fails as it
// would there.
Node resolved_indices(const NodeData& lookup, const Node& indices);

// For passes: gather, and index_add onto zeros, on axis 0. They cannot fail, since the indices must
// be in range.
Node look_up_rows(const Node& table, const Node& indices);
Node sum_into_rows(const Node& x, const Node& indices, int64_t rows);
bool is_row_lookup(const NodeData& node);
bool is_row_sum(const NodeData& node);

// Marks a finished derivative.
Node derivative(const Node& x, bool of_variable);
// x, and in a training entry where `enabled` holds, an update of `variable`.
Node with_update(const Node& x, const Node& enabled, const Node& variable, const Node& value);

inline constexpr char kNoUpdatesInside[] =
    "batch_norm cannot update its statistics inside scan, cond or vmap; use with_mode, or a norm "
    "that keeps none";

// A scan's operands and parameters are its carries, then its sequences, then its captures. Its
// results are the carries, then the sequences that it makes.
struct ScanParts {
  explicit ScanParts(const NodeData& scan);
  template <class T>
  std::vector<T> carry(const std::vector<T>& all) const {
    return {all.begin(), all.begin() + carries};
  }
  template <class T>
  std::vector<T> xs(const std::vector<T>& all) const {
    return {all.begin() + carries, all.begin() + carries + sequences};
  }
  template <class T>
  std::vector<T> captures(const std::vector<T>& all) const {
    return {all.begin() + carries + sequences, all.end()};
  }
  template <class T>
  std::vector<T> ys(const std::vector<T>& results) const {
    return {results.begin() + carries, results.end()};
  }
  int64_t carries, sequences;
  bool reverse;
};

// The node of custom_gradient: its operands are y, then `count` of xs, then the region's captures.
extern const Op kCustomGradient;

struct AdamStep {
  double beta1, beta2, epsilon;
};
// The new weight, first moment and second moment. `step` counts from 1.
Nodes adam_step(const Node& weight, const Node& gradient, const Node& first, const Node& second,
                const Node& step, const Node& learning_rate, const AdamStep& options);

}  // namespace lazygrad
