#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

// Broadcasting [n,1] against [n] would silently compare every pair, so only a number broadcasts.
Types paired_loss(Inference& in) {
  in.is_float(0);
  in.same_dtypes();
  if (!scalar_constant(in.node.operands[1]) || in.shape(1).rank() > 0)
    in.same(in.shape(0), in.shape(1));
  for (int i = 2; i < std::ssize(in.node.operands); ++i) {
    in.same(in.shape(0), in.broadcast(in.shape(0), in.shape(i)));
  }
  return {{in.dtype(0), {}}};
}

Types classification(Inference& in) {
  const Shape& scores = in.shape(0);
  if (scores.rank() == 0) return in.fail("needs the classes on a last axis");
  in.is_float(0);
  if (is_integer(in.dtype(1))) {
    in.same(scores.part(0, scores.rank() - 1), in.shape(1));
  } else if (in.shape(1).rank() == scores.rank() - 1) {
    return in.fail("class indices must be integers, not ", in.dtype(1), "; cast them");
  } else {
    paired_loss(in);
  }
  return {{in.dtype(0), {}}};
}

Dim row_count(const Node& x) { return x.shape().part(0, x.rank() - 1).count(); }

Node cross_entropy_of_indices(const Call& c, const Node& weighted) {
  const Dim classes = weighted.shape()[-1];
  const Ints& ignored = c.get<Ints>("ignore");
  const Node given = cast(c.x[1], DType::i64);
  const Node counts =
      ignored.empty() ? Operand(true).as(c.graph, DType::boolean) : not_equal(given, ignored[0]);
  const Node labels = check_indices(where(counts, given, 0), classes, "cross_entropy: a label");
  // Compared as floats where they are exact, which is one vector instruction with the selection.
  const DType dtype =
      classes.is_known() && classes.size() < 1 << 24 ? weighted.dtype() : DType::f64;
  const Node is_label = equal(cast(unsqueeze(where(counts, labels, -1), -1), dtype),
                              cast(arange(c.graph, classes), dtype));
  // By row first, which fuses with the softmax.
  Node total = reduce_sum(reduce_sum(where(is_label, weighted, 0), -1, kKeepDims));
  if (const double smoothing = c.get<double>("label_smoothing"); smoothing != 0) {
    const Node uniform = reduce_sum(where(unsqueeze(counts, -1), weighted, 0)) / classes;
    total = total * (1 - smoothing) + uniform * smoothing;
  }
  if (ignored.empty() && scalar_constant(c.x[2].value()) == 1.0)
    return -total / row_count(weighted);
  return -total / reduce_sum(where(is_label, c.x[2], 0));
}

constexpr Op kCrossEntropy = {
    .name = "cross_entropy",
    .doc =
        "nn::cross_entropy(logits, labels, {.label_smoothing, .class_weights, .ignore_index}): "
        "Labels are indices or probabilities. A label out of range fails the run.",
    .operands = 3,
    .attributes = {{{"label_smoothing", Kind::real}, {"ignore", Kind::integers}}},
    .shape =
        [](Inference& in) {
          const double smoothing = in.node.get<double>("label_smoothing");
          if (!(smoothing >= 0 && smoothing <= 1)) in.fail("label_smoothing must be from 0 to 1");
          if (in.dtype(2) != in.dtype(0)) in.fail("the class weights need the dtype of the logits");
          if (in.shape(2).rank() != 0) in.same({in.shape(0)[-1]}, in.shape(2));
          return classification(in);
        },
    .expand = [](const Call& c) -> Nodes {
      const Node weighted = log_softmax(c.x[0]) * c.x[2];
      if (is_integer(c.x[1].dtype())) return {cross_entropy_of_indices(c, weighted)};
      Node target = c.x[1];
      if (const double smoothing = c.get<double>("label_smoothing"); smoothing != 0) {
        target = target * (1 - smoothing) + number_like(target, smoothing) / target.shape()[-1];
      }
      return {-reduce_sum(target * weighted) / row_count(weighted)};
    },
};

constexpr Op paired(std::string_view name, std::string_view doc, RuleFunction expand) {
  return {.name = name, .doc = doc, .operands = 2, .shape = paired_loss, .expand = expand};
}

// Logarithms stop at -100 and slopes at 1e12, as in PyTorch, so that 0 and 1 give finite values.
constexpr Op kSurprise = {
    .name = "surprise",
    .doc = "(internal): -log(p), at most 100: one term of binary_cross_entropy.",
    .shape = float_elementwise,
    .elementwise = true,
    .expand = [](const Call& c) -> Nodes { return {minimum(-log(c.x[0]), 100)}; },
    .reverse = [](const Call& c) -> Nodes { return {-c.g[0] / maximum(c.x[0], 1e-12)}; },
};

constexpr Op kBinaryCrossEntropy =
    paired("binary_cross_entropy",
           "nn::binary_cross_entropy(probabilities, targets): Each logarithm is at least -100.",
           [](const Call& c) -> Nodes {
             const Node p = check(c.x[0], logical_and(c.x[0] >= 0, c.x[0] <= 1),
                                  "binary_cross_entropy: a probability is not from 0 to 1");
             return {reduce_mean(c.x[1] * make_node(kSurprise, {p}) +
                                 (1 - c.x[1]) * make_node(kSurprise, {1 - p}))};
           });

constexpr Op kBinaryCrossEntropyWithLogits = paired(
    "binary_cross_entropy_with_logits",
    "nn::binary_cross_entropy_with_logits(logits, targets): The same from logits, without "
    "overflow.",
    [](const Call& c) -> Nodes { return {reduce_mean(softplus(c.x[0]) - c.x[0] * c.x[1])}; });

constexpr Op kKlDivergence =
    paired("kl_divergence",
           "nn::kl_divergence(log_probabilities, targets): Summed over the last axis; a target of "
           "0 adds 0.",
           [](const Call& c) -> Nodes {
             const Node &target = c.x[1], is_zero = equal(target, 0);
             const Node gap = where(is_zero, 0, log(where(is_zero, 1, target)) - c.x[0]);
             return {reduce_sum(target * gap) / row_count(gap)};
           });

constexpr Op kL2Loss = {
    .name = "l2_loss",
    .doc = "nn::l2_loss(output, target, weights = 1): The mean of ((output - target) * weights)^2.",
    .operands = 3,
    .shape = paired_loss,
    .expand = [](const Call& c) -> Nodes {
      return {reduce_mean(square((c.x[0] - c.x[1]) * c.x[2]))};
    },
};

constexpr Op kL1Loss =
    paired("l1_loss", "nn::l1_loss(output, target): The mean absolute difference.",
           [](const Call& c) -> Nodes { return {reduce_mean(abs(c.x[0] - c.x[1]))}; });

constexpr Op kHuberLoss = {
    .name = "huber_loss",
    .doc = "nn::huber_loss(output, target, delta = 1): Quadratic up to delta, and linear beyond.",
    .operands = 2,
    .attributes = {{{"delta", Kind::real}}},
    .shape =
        [](Inference& in) {
          return in.node.get<double>("delta") > 0 ? paired_loss(in)
                                                  : in.fail("delta must be positive");
        },
    .expand = [](const Call& c) -> Nodes {
      const double delta = c.get<double>("delta");
      const Node error = c.x[0] - c.x[1], near = clip(error, -delta, delta);
      return {reduce_mean((error - near * 0.5) * near)};
    },
};

constexpr Op kL1Regularizer = {
    .name = "l1_regularizer",
    .doc = "nn::l1_regularizer(output): The mean absolute value.",
    .expand = [](const Call& c) -> Nodes { return {reduce_mean(abs(c.x[0]))}; },
};

Node is_right(const Operand& output, const Operand& target) {
  return equal(argmax(output), is_integer(target.dtype())
                                   ? check_indices(target, output.shape()[-1], "accuracy: a label")
                                   : argmax(target));
}

constexpr Op kAccuracy = {
    .name = "accuracy",
    .doc =
        "nn::accuracy(output, target, {.ignore_index}): The share of rows whose largest output is "
        "the target's class.",
    .operands = 2,
    .shape = classification,
    .expand = [](const Call& c) -> Nodes {
      return {reduce_mean(cast(is_right(c.x[0], c.x[1]), c.x[0].dtype()))};
    },
};

constexpr Op kClassificationError = {
    .name = "classification_error",
    .doc = "nn::classification_error(output, target): 1 - accuracy.",
    .operands = 2,
    .shape = classification,
    .expand = [](const Call& c) -> Nodes { return {1 - nn::accuracy(c.x[0], c.x[1])}; },
};

}  // namespace

OpList loss_ops() {
  return {&kCrossEntropy,
          &kBinaryCrossEntropy,
          &kBinaryCrossEntropyWithLogits,
          &kKlDivergence,
          &kL2Loss,
          &kL1Loss,
          &kHuberLoss,
          &kL1Regularizer,
          &kAccuracy,
          &kClassificationError,
          &kSurprise};
}

namespace nn {

Node cross_entropy(const Operand& logits, const Operand& labels,
                   const CrossEntropyOptions& options) {
  const Operand weights = options.class_weights ? Operand(*options.class_weights) : Operand(1);
  return make_node(
      kCrossEntropy, {logits, labels.as(logits.graph(), DType::i64), weights},
      {options.label_smoothing, options.ignore_index ? Ints{*options.ignore_index} : Ints{}});
}
Node binary_cross_entropy(const Operand& probabilities, const Operand& targets) {
  return make_node(kBinaryCrossEntropy, {probabilities, targets});
}
Node binary_cross_entropy_with_logits(const Operand& logits, const Operand& targets) {
  return make_node(kBinaryCrossEntropyWithLogits, {logits, targets});
}
Node kl_divergence(const Operand& log_probabilities, const Operand& targets) {
  return make_node(kKlDivergence, {log_probabilities, targets});
}
Node l2_loss(const Operand& output, const Operand& target) { return l2_loss(output, target, 1); }
Node l2_loss(const Operand& output, const Operand& target, const Operand& weights) {
  return make_node(kL2Loss, {output, target, weights});
}
Node l1_loss(const Operand& output, const Operand& target) {
  return make_node(kL1Loss, {output, target});
}
Node huber_loss(const Operand& output, const Operand& target, double delta) {
  return make_node(kHuberLoss, {output, target}, {delta});
}
Node l1_regularizer(const Operand& output) { return make_node(kL1Regularizer, {output}); }
Node accuracy(const Operand& output, const Operand& target) {
  return make_node(kAccuracy, {output, target});
}
Node accuracy(const Operand& output, const Operand& labels, AccuracyOptions options) {
  if (!is_integer(labels.dtype()))
    return refuse("accuracy", {output, labels}, "ignore_index needs integer labels");
  const Node wide = cast(labels, DType::i64), counts = not_equal(wide, options.ignore_index);
  const Node given = where(counts, wide, 0);
  if (Node plain = accuracy(output, given); !plain.ok()) return plain;  // It checks the shapes.
  return cast(cast(reduce_sum(logical_and(is_right(output, given), counts)), DType::f64) /
                  cast(reduce_sum(counts), DType::f64),
              output.dtype());
}
Node classification_error(const Operand& output, const Operand& target) {
  return make_node(kClassificationError, {output, target});
}

}  // namespace nn
}  // namespace lazygrad
