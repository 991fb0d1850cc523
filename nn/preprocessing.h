// What a model must remember of its training data. Both are saved with it.
#pragma once

#include <string>
#include <vector>

#include "lazygrad/graph/graph.h"

namespace lazygrad::nn {

// (x - mean) / stddev, with the statistics of `data` along its first axis. A constant column is
// only centred. The statistics are the variables NAME.mean and NAME.stddev, which are not trained.
class Standardizer {
 public:
  Standardizer(const Graph& graph, const std::string& name, const Tensor& data);
  Node operator()(const Operand& x) const;
  Node inverse(const Operand& y) const;

  Node mean, stddev;
};

// The words that the indices of an input or an output stand for. The lazygrad command reads and
// prints them.
void set_class_names(const Graph& graph, std::string_view of,
                     const std::vector<std::string>& names);
std::vector<std::string> class_names(const Graph& graph, std::string_view of);

}  // namespace lazygrad::nn
