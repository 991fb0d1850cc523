// Losses and metrics. Each is a mean: a scalar. An output and its target have the same shape.
#pragma once

#include <optional>

#include "lazygrad/graph/node.h"

namespace lazygrad::nn {

struct CrossEntropyOptions {
  double label_smoothing = 0;
  std::optional<Node> class_weights = {};
  std::optional<int64_t> ignore_index = {};
};
// Classes are on the last axis; labels are indices or probabilities.
Node cross_entropy(const Operand& logits, const Operand& labels,
                   const CrossEntropyOptions& options = {});
Node binary_cross_entropy(const Operand& probabilities, const Operand& targets);
Node binary_cross_entropy_with_logits(const Operand& logits, const Operand& targets);
// Sums over the last axis, and takes the mean of the others.
Node kl_divergence(const Operand& log_probabilities, const Operand& targets);

Node l2_loss(const Operand& output, const Operand& target);
// The mean of ((output - target) * weights)^2.
Node l2_loss(const Operand& output, const Operand& target, const Operand& weights);
Node l1_loss(const Operand& output, const Operand& target);
Node huber_loss(const Operand& output, const Operand& target, double delta = 1);
Node l1_regularizer(const Operand& output);

// The share of rows whose largest output is the target's class: an index, or its largest value.
Node accuracy(const Operand& output, const Operand& target);
struct AccuracyOptions {
  int64_t ignore_index;  // Rows with this label, such as padding, do not count.
};
Node accuracy(const Operand& output, const Operand& labels, AccuracyOptions options);
Node classification_error(const Operand& output, const Operand& target);

}  // namespace lazygrad::nn
