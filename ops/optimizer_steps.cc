// Optimizer steps that a device may run as one kernel.
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr Op kAdamStep = {
    .name = "adam_step",
    .doc = "(internal): The weight and the two moments after one step of Adam.",
    .operands = 6,  // Weight, gradient, two moments, step count and learning rate.
    .attributes = {{{"beta1", Kind::real}, {"beta2", Kind::real}, {"epsilon", Kind::real}}},
    .shape =
        [](Inference& in) {
          const Type type = type_of(in.node.operands[0]);
          in.is_float(0);
          for (int i = 1; i < 4; ++i) {
            if (in.dtype(i) != type.dtype)
              in.fail("the gradient and moments need the weight's dtype");
            in.same(type.shape, in.shape(i));
          }
          if (type_of(in.node.operands[4]) != Type{DType::i64} ||
              type_of(in.node.operands[5]) != Type{DType::f64}) {
            in.fail("needs an i64 step and an f64 learning rate, both scalars");
          }
          return Types(3, type);
        },
    .expand = [](const Call& c) -> Nodes {
      const double beta1 = c.get<double>("beta1"), beta2 = c.get<double>("beta2");
      const Node &gradient = c.x[1], step = cast(c.x[4], DType::f64);
      const Node first = c.x[2] * beta1 + gradient * (1 - beta1);
      const Node second = c.x[3] * beta2 + gradient * (1 - beta2) * gradient;
      const Node rate = cast(c.x[5] / (1 - pow(beta1, step)), gradient.dtype());
      const Node correction = cast(rsqrt(1 - pow(beta2, step)), gradient.dtype());
      const Node change = first * rate / (sqrt(second) * correction + c.get<double>("epsilon"));
      return {c.x[0] - change, first, second};
    },
};

}  // namespace

OpList optimizer_ops() { return {&kAdamStep}; }

Nodes adam_step(const Node& weight, const Node& gradient, const Node& first, const Node& second,
                const Node& step, const Node& learning_rate, const AdamStep& options) {
  return spread_error(make_nodes(kAdamStep, {weight, gradient, first, second, step, learning_rate},
                                 {options.beta1, options.beta2, options.epsilon}),
                      3);
}

}  // namespace lazygrad
