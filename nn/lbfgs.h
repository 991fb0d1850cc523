// L-BFGS with a strong Wolfe line search, for smooth losses on a fixed batch.
#pragma once

#include "lazygrad/runtime/session.h"

namespace lazygrad::nn {

struct LbfgsOptions {
  int iterations = 100, history = 100;
  double gradient_tolerance = 1e-7, change_tolerance = 1e-9;
  Nodes variables = {};  // The trainable ones that the loss reaches, unless given.
};

struct LbfgsResult {
  double loss = 0;
  int iterations = 0, evaluations = 0;
};

// Leaves the session's variables at the best point found, or on failure as they were. The loss is
// computed in inference mode, since the line search needs the same function each time.
absl::StatusOr<LbfgsResult> lbfgs(Session& session, const Node& loss, const Tensors& feeds = {},
                                  const LbfgsOptions& options = {});

}  // namespace lazygrad::nn
