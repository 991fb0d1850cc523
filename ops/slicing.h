// Cutting values apart and putting them together.
#pragma once

#include <limits>
#include <utility>
#include <vector>

#include "lazygrad/graph/node.h"
#include "lazygrad/ops/axes.h"

namespace lazygrad {

inline constexpr int64_t kToEnd = std::numeric_limits<int64_t>::max();

// As x[begin:end:stride] in NumPy. On an axis with a named size, a bound past the end is an error
// and is not clamped; kToEnd, or -kToEnd going backwards, runs to the end.
Node slice(const Operand& x, int axis, Dim begin, Dim end, int64_t stride = 1);
Node select(const Operand& x, int axis, Dim index);  // x[index] along that axis, which is dropped.
Node flip(const Operand& x, const Axes& axes);
Node update_slice(const Operand& x, const Operand& part, int axis, const Operand& start);

Node concat(const Nodes& parts, int axis, Source source = LAZYGRAD_CALLER);
Node stack(const Nodes& parts, int axis = 0, Source source = LAZYGRAD_CALLER);
Nodes split(const Operand& x, int parts, int axis);  // Into equal parts.
Nodes split(const Operand& x, const Shape& sizes, int axis);
Node tile(const Operand& x, const Shape& repeats);

enum class PadMode { constant, reflect, edge, wrap };
struct PadOptions {
  Operand value = 0;
  PadMode mode = PadMode::constant;
};
// The widths before and after each of the last axes.
Node pad(const Operand& x, const std::vector<std::pair<Dim, Dim>>& widths,
         const PadOptions& options = {});

Node tril(const Operand& x, int64_t diagonal = 0);
Node triu(const Operand& x, int64_t diagonal = 0);

}  // namespace lazygrad
