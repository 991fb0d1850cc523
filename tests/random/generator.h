// Seeded random graphs, from the samples of the whole op table and from ops on any shape.
#pragma once

#include "lazygrad/lazygrad.h"

namespace lazygrad {

// Each step draws from its own seed, so any part of a recipe is a recipe too.
struct Recipe {
  uint64_t seed = 0;
  DType dtype = DType::f32;
  bool has_special_values = false, is_large = false;
  std::vector<uint64_t> steps = {};

  static Recipe draw(uint64_t seed);
};

struct RandomGraph {
  // Its entry "step" has outputs, gradients and updates.
  Graph graph;
  Tensors feeds;
  Nodes leaves;  // The inputs and variables that gradients are taken by.
  Node loss;
  Nodes made;  // The steps' results, named "n0" and so on.
};

RandomGraph build(const Recipe& recipe);

// The smallest part of the recipe that still fails.
Recipe shrink(Recipe recipe, const std::function<bool(const Recipe&)>& fails);

}  // namespace lazygrad
