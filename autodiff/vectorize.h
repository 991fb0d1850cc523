// The driver of vmap.
#pragma once

#include "lazygrad/graph/op.h"

namespace lazygrad {

// `roots` for a whole batch. `batched` values become their partners, which have the batch as axis
// 0; `shared` ones become theirs as they are. Nodes older than first_id are shared too.
struct Batching {
  Dim size;
  Values batched;
  Nodes batches;
  Values shared = {};
  Nodes shared_values = {};
  int64_t first_id = 0;
};
Nodes vectorize(const Graph& graph, const Values& roots, const Batching& batching);

}  // namespace lazygrad
