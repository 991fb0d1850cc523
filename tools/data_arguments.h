// The commands' NAME=DATA arguments.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lazygrad/graph/graph.h"
#include "lazygrad/graph/tensors.h"

namespace lazygrad {

// Whether words may set the class names of an input that has none.
enum class NewClasses { refused, allowed };

// DATA is a file of one tensor, FILE#NAME for one of several, or columns of a table such as
// iris.csv#0-3 or iris.csv#species,width. A file of named tensors alone gives each to its input.
// Words become the indices of the input's class names.
absl::StatusOr<Tensors> load_inputs(const Graph& graph, const std::vector<std::string>& arguments,
                                    NewClasses new_classes = NewClasses::refused);

}  // namespace lazygrad
