// The passes, roughly in the order that planning runs them. Each gives new values for `roots`, and
// since only what those need is kept, each also prunes.
#pragma once

#include <functional>

#include "lazygrad/graph/op.h"

namespace lazygrad {

// Makes one loop of scans that differ only in what they record, as differentiating leaves them.
Nodes merge_scans(const Graph& graph, const Values& roots);

// Makes one of several ranks, which each have some rows of a batch, compute what one process would
// with them all. Sums over rows go through calls of kRanksKernel, which adds them up over the
// ranks.
struct BatchShare {
  int rank, ranks;
  Sizes whole;  // The names of the batch's size, and its rows on all the ranks together.
  Sizes first;  // The same names, and the rows that come before this rank's.
};
inline constexpr char kRanksKernel[] = "lazygrad/sum_over_ranks";
Nodes share_batch(const Graph& graph, const Values& roots, const BatchShare& share);

// Fixes the named sizes and the mode, and drops markers such as stop_gradient.
Nodes specialize(const Graph& graph, const Values& roots, const Sizes& sizes, Mode mode);

// Makes each float value fail the run if it holds a NaN or an infinity.
Nodes check_finite(const Graph& graph, const Values& roots);

// Leaves primitives and the composites that `keep` accepts. Reductions keep their axes.
Nodes expand_composites(const Graph& graph, const Values& roots,
                        const std::function<bool(const NodePtr&)>& keep);

// Computes what depends on constants alone, within limits of size and work.
Nodes fold_constants(const Graph& graph, const Values& roots);

// Algebraic rewrites that keep NaN and infinity, and change only rounding or a zero gradient's
// sign.
Nodes simplify(const Graph& graph, const Values& roots);

// Common subexpressions.
Nodes merge_duplicates(const Graph& graph, const Values& roots);

// Drops what scans compute in vain, and moves out of them what need not wait for the step before.
Nodes tighten_loops(const Graph& graph, const Values& roots);

// Multiplies a small table by the weights before its rows are looked up, and not after.
Nodes project_tables(const Graph& graph, const Values& roots);

// Takes slices of a large batch through all the layers and back, one by one, so that they stay in
// the cache and can go to different threads. Tests force their number to a factor of
// `forced_count`.
Nodes slice_batch(const Graph& graph, const Values& roots, int64_t forced_count = 0);

// These four are for plans with accelerators.

// Sets NodeData::pin as `pin_of` says for each node's name.
Nodes pin_nodes(const Graph& graph, const Values& roots,
                const std::function<int16_t(const std::string& name)>& pin_of);

// Writes out the steps of each scan, within a limit of size.
Nodes unroll_scans(const Graph& graph, const Values& roots);

// Leaves casts from floats to integers only values that are in range.
Nodes saturate_casts(const Graph& graph, const Values& roots);

// Makes checks further roots, pinned to `host`, that nothing waits for. Indices are checked in that
// way too, and brought into range for their users.
Nodes detach_checks(const Graph& graph, const Values& roots, int16_t host);

// The rest are for devices to run on their parts.

// Computes half types in f32, between casts.
Nodes widen(const Graph& graph, const Values& roots);

// Makes contract(a, b) + c one node, "contract_add", for kernels that add as they store.
Nodes absorb_addends(const Graph& graph, const Values& roots);

// Puts every elementwise op and reduction in a node of the op "fused", whose region is one loop.
// With `join` false, each gets a node of its own.
Nodes fuse(const Graph& graph, const Values& roots, bool join = true);
bool is_reduction(const NodeData& node);

}  // namespace lazygrad
