// Interpolating to other sizes.
#pragma once

#include "lazygrad/graph/node.h"

namespace lazygrad {

enum class Interpolation { nearest, linear };
struct ResizeOptions {
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;  // Linear only.
};
Node resize(const Operand& x, const Shape& sizes, ResizeOptions options = {});  // Of the last axes.

}  // namespace lazygrad
