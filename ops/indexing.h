// Reading and adding by index. Negative indices count from the end; others out of range fail the
// run.
#pragma once

#include "lazygrad/graph/node.h"

namespace lazygrad {

// NumPy's take: that axis of x is replaced by the axes of `indices`.
Node gather(const Operand& x, const Operand& indices, int axis = 0);
// x, plus `updates` at the places that gather would read. Repeated indices add up.
Node index_add(const Operand& x, const Operand& indices, const Operand& updates, int axis = 0);

// `indices` has the rank of x, and picks along one axis for each place on the others.
Node take_along_axis(const Operand& x, const Operand& indices, int axis);
// x, plus `updates` at the places that take_along_axis would read.
Node scatter_add(const Operand& x, const Operand& indices, const Operand& updates, int axis = 0);

}  // namespace lazygrad
