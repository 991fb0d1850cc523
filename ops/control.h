// Loops, branches, and calls to a user's own kernel.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lazygrad/graph/node.h"

namespace lazygrad {

struct Scanned {
  Nodes carry, ys;
};
struct ScanOptions {
  bool reverse = false;  // Visits xs from the end; ys still line up with them.
};
// Runs body along axis 0 of xs; the body's graph is built once, whatever the length.
Scanned scan(const std::function<Scanned(Nodes carry, Nodes xs)>& body, const Nodes& carry,
             const Nodes& xs, ScanOptions options = {}, Source source = LAZYGRAD_CALLER);

// Runs one branch, as a bool scalar says. Only the nodes built inside a branch are skipped with it.
Nodes cond(const Operand& predicate, const std::function<Nodes()>& if_true,
           const std::function<Nodes()>& if_false);

// A user's own kernel. The file keeps its name; SessionOptions supplies its code. To differentiate
// through it, wrap it in custom_gradient.
struct ResultSpec {
  DType dtype;
  Shape shape;
};
Nodes call(std::string kernel, const Nodes& xs, const std::vector<ResultSpec>& results,
           Source source = LAZYGRAD_CALLER);

}  // namespace lazygrad
