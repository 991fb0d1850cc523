// The table of ops.
#pragma once

#include "lazygrad/graph/op.h"

namespace lazygrad {

struct OpFamily {
  std::string_view title;
  OpList ops;
};
const std::vector<OpFamily>& op_families();
const Op* find_op(std::string_view name);  // Null if there is none.

OpList activation_ops();
OpList arithmetic_ops();
OpList attention_ops();
OpList contraction_ops();
OpList control_ops();
OpList convolution_ops();
OpList creation_ops();
OpList dropout_ops();
OpList indexing_ops();
OpList linalg_ops();
OpList logic_ops();
OpList loss_ops();
OpList marker_ops();
OpList math_ops();
OpList normalization_ops();
OpList optimizer_ops();
OpList ordering_ops();
OpList pooling_ops();
OpList random_ops();
OpList reduction_ops();
OpList reshaping_ops();
OpList resize_ops();
OpList slicing_ops();
OpList statistics_ops();
OpList window_ops();

}  // namespace lazygrad
