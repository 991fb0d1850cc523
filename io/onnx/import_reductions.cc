#include "lazygrad/io/onnx/converter.h"

namespace lazygrad::onnx {
namespace {

using Reduce = Node (*)(const Operand&, const Axes&, ReduceOptions);

// Integers keep their type, and go through f64 where the op needs floats.
Convert reduction(Reduce reduce, bool needs_floats = false) {
  return [=](Converter& c) -> Nodes {
    const Node x = c.x(), wide = needs_floats && !is_float(x.dtype()) ? cast(x, DType::f64) : x;
    const Ints axes = c.integers("axes", 1);
    const bool is_all = !c.flag("noop_with_empty_axes") && axes.empty();
    return {
        cast(reduce(wide, is_all ? all_axes : Axes(axes), {c.flag("keepdims", true)}), x.dtype())};
  };
}

Convert index_of_extreme(Node (*find)(const Operand&, int, ReduceOptions)) {
  return [=](Converter& c) -> Nodes {
    const Node x = c.x();
    const int axis = c.axis(0, x.rank());
    const ReduceOptions options{c.flag("keepdims", true)};
    return {c.flag("select_last_index") ? x.shape()[axis] - 1 - find(flip(x, axis), axis, options)
                                        : find(x, axis, options)};
  };
}

// Before opset 13 these took all the axes from `axis` on as one.
Convert along_axis(Node (*f)(const Operand&, int)) {
  return [=](Converter& c) -> Nodes {
    const Node x = c.x();
    const int axis = c.axis(c.opset < 13 ? 1 : -1, x.rank());
    return {c.opset < 13 ? reshape(f(flatten(x, axis), axis), x.shape()) : f(x, axis)};
  };
}

Node hardmax(const Operand& x, int axis) {
  return cast(equal(argmax(x, axis, kKeepDims), count_along(x.as(x), axis)), x.dtype());
}

Nodes convert_cumsum(Converter& c) {
  const int axis = narrow_axis(c.constant(1).item<int64_t>());
  const bool reverse = c.flag("reverse");
  Node x = reverse ? flip(c.x(), axis) : c.x();
  if (c.flag("exclusive"))
    x = slice(concat({broadcast_to(number_like(x, 0), x.shape().with(axis, 1)), x}, axis), axis, 0,
              x.shape()[axis]);
  const Node sums = cast(cumsum(x, axis), x.dtype());
  return {reverse ? flip(sums, axis) : sums};
}

Nodes convert_top_k(Converter& c) {
  c.ignore("sorted");
  const int axis = c.axis(-1, c.x().rank());
  const Dim k = c.has(1) ? Shape(c.sizes(1))[0] : c.integer("k");
  const Node indices =
      slice(argsort(c.x(), axis, {.descending = c.flag("largest", true)}), axis, 0, k);
  return {take_along_axis(c.x(), indices, axis), indices};
}

// Classes are on axis 1.
Node negative_log_likelihood(Converter& c, const Node& log_probabilities) {
  const Node labels = cast(c.x(1), DType::i64);
  const Node counts =
      c.has("ignore_index") ? not_equal(labels, c.integer("ignore_index")) : equal(labels, labels);
  const Node safe =
      check_indices(where(counts, labels, 0), log_probabilities.shape()[1], "a label");
  const Node weights =
      where(counts, c.has(2) ? gather(c.x(2), safe) : number_like(log_probabilities, 1), 0);
  const Node losses = where(
      counts, -squeeze(take_along_axis(log_probabilities, unsqueeze(safe, 1), 1), 1) * weights, 0);
  const std::string how = c.text("reduction", "mean");
  if (how == "none") return losses;
  if (how != "mean" && how != "sum") return c.fail("reduction = '", how, "' is not supported")[0];
  return how == "sum" ? reduce_sum(losses) : reduce_sum(losses) / reduce_sum(weights);
}

}  // namespace

Converters reduction_converters() {
  return {
      {"ReduceSum", reduction(reduce_sum)},
      {"ReduceProd", reduction(reduce_prod)},
      {"ReduceMax", reduction(reduce_max)},
      {"ReduceMin", reduction(reduce_min)},
      {"ReduceMean", reduction(reduce_mean, true)},
      {"ReduceL1", reduction(norm1, true)},
      {"ReduceL2", reduction(norm2, true)},
      {"ReduceLogSumExp", reduction(logsumexp, true)},
      {"ReduceLogSum", reduction([](const Operand& x, const Axes& axes,
                                    ReduceOptions o) { return log(reduce_sum(x, axes, o)); },
                                 true)},
      {"ReduceSumSquare", reduction([](const Operand& x, const Axes& axes, ReduceOptions o) {
         return reduce_sum(square(x), axes, o);
       })},
      {"ArgMax", index_of_extreme(argmax)},
      {"ArgMin", index_of_extreme(argmin)},
      {"Softmax", along_axis(softmax)},
      {"LogSoftmax", along_axis(log_softmax)},
      {"Hardmax", along_axis(hardmax)},
      {"CumSum", convert_cumsum},
      {"TopK", convert_top_k},
      {"NegativeLogLikelihoodLoss",
       [](Converter& c) -> Nodes { return {negative_log_likelihood(c, c.x())}; }},
      {"SoftmaxCrossEntropyLoss",
       [](Converter& c) -> Nodes {
         const Node log_probabilities = log_softmax(c.x(), 1);
         return {negative_log_likelihood(c, log_probabilities), log_probabilities};
       }},
  };
}

}  // namespace lazygrad::onnx
