#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr Op compared(std::string_view name, std::string_view doc, ReferenceKernel kernel) {
  return {.name = name,
          .doc = doc,
          .operands = 2,
          .shape = comparison,
          .elementwise = true,
          .kernel = kernel};
}

constexpr Op predicate(std::string_view name, std::string_view doc, int operands,
                       Types (*shape)(Inference&), RuleFunction expand) {
  return {.name = name,
          .doc = doc,
          .operands = operands,
          .shape = shape,
          .elementwise = true,
          .expand = expand};
}

constexpr Op kEqual = compared("equal", "equal(a, b): Whether a equals b.",
                               number_kernel<[](auto a, auto b) { return a == b; }>);
constexpr Op kLess =
    compared("less", "less(a, b): a < b.", number_kernel<[](auto a, auto b) { return a < b; }>);
constexpr Op kLessEqual = compared("less_equal", "less_equal(a, b): a <= b.",
                                   number_kernel<[](auto a, auto b) { return a <= b; }>);

constexpr Op kNotEqual =
    predicate("not_equal", "not_equal(a, b): Whether a differs from b.", 2, comparison,
              [](const Call& c) -> Nodes { return {logical_not(equal(c.x[0], c.x[1]))}; });
constexpr Op kGreater = predicate("greater", "greater(a, b): a > b.", 2, comparison,
                                  [](const Call& c) -> Nodes { return {c.x[1] < c.x[0]}; });
constexpr Op kGreaterEqual =
    predicate("greater_equal", "greater_equal(a, b): a >= b.", 2, comparison,
              [](const Call& c) -> Nodes { return {c.x[1] <= c.x[0]}; });

constexpr Op kIsClose = {
    .name = "is_close",
    .doc = "is_close(a, b, tolerance = 1e-5): Whether a and b differ by at most that much.",
    .operands = 2,
    .attributes = {{{"tolerance", Kind::real}}},
    .shape = comparison,
    .elementwise = true,
    .expand = [](const Call& c) -> Nodes {
      const DType dtype = is_float(c.x[0].dtype()) ? c.x[0].dtype() : DType::f64;
      const Node distance = abs(cast(c.x[0], dtype) - cast(c.x[1], dtype));
      return {logical_or(equal(c.x[0], c.x[1]), distance <= c.get<double>("tolerance"))};
    },
};

constexpr Op kIsNan = predicate("is_nan", "is_nan(x): Whether x is NaN.", 1, comparison,
                                [](const Call& c) -> Nodes { return {not_equal(c.x[0], c.x[0])}; });
constexpr Op kIsInf = predicate(
    "is_inf", "is_inf(x): Whether x is infinite.", 1, comparison, [](const Call& c) -> Nodes {
      return {is_float(c.x[0].dtype()) ? equal(abs(c.x[0]), kInfinity) : is_nan(c.x[0])};
    });
constexpr Op kIsFinite =
    predicate("is_finite", "is_finite(x): Whether x is neither infinite nor NaN.", 1, comparison,
              [](const Call& c) -> Nodes {
                return {is_float(c.x[0].dtype()) ? abs(c.x[0]) < kInfinity : equal(c.x[0], c.x[0])};
              });

constexpr Op kLogicalAnd =
    predicate("logical_and", "logical_and(a, b): Both.", 2, bool_elementwise,
              [](const Call& c) -> Nodes { return {minimum(c.x[0], c.x[1])}; });
constexpr Op kLogicalOr =
    predicate("logical_or", "logical_or(a, b): Either.", 2, bool_elementwise,
              [](const Call& c) -> Nodes { return {maximum(c.x[0], c.x[1])}; });
constexpr Op kLogicalXor =
    predicate("logical_xor", "logical_xor(a, b): One but not both.", 2, bool_elementwise,
              [](const Call& c) -> Nodes { return {not_equal(c.x[0], c.x[1])}; });
constexpr Op kLogicalNot =
    predicate("logical_not", "logical_not(x): The opposite.", 1, bool_elementwise,
              [](const Call& c) -> Nodes { return {equal(c.x[0], false)}; });

constexpr Op kWhere = {
    .name = "where",
    .doc =
        "where(condition, if_true, if_false): One or the other, by element. Both are computed, "
        "so guard the operand of a function whose slope may be NaN on the side not taken.",
    .operands = 3,
    .shape = [](Inference& in) -> Types {
      if (in.dtype(0) != DType::boolean)
        return in.fail("the condition is ", in.dtype(0), ", not bool");
      in.same_dtypes(1);
      return {{in.dtype(1), in.broadcast(in.shape(0), in.broadcast(in.shape(1), in.shape(2)))}};
    },
    .elementwise = true,
    .moves_data = true,
    .kernel =
        [](const NodeData&, In operands, Out y) {
          std::vector<Tensor> x;
          LG_RETURN_IF_ERROR(broadcast_all(operands, y[0].shape(), x));
          return visit_widened(y[0], [&]<class T>(T) {
            const auto condition = x[0].data<const int64_t>();
            const auto a = x[1].data<const T>(), b = x[2].data<const T>();
            const auto out = y[0].data<T>();
            for (size_t i = 0; i < out.size(); ++i) out[i] = condition[i] != 0 ? a[i] : b[i];
            return absl::OkStatus();
          });
        },
    .reverse = [](const Call& c) -> Nodes {
      return {Node(), where(c.x[0], c.g[0], 0), where(c.x[0], 0, c.g[0])};
    },
};

}  // namespace

OpList logic_ops() {
  return {&kEqual,        &kNotEqual,  &kLess,       &kLessEqual,  &kGreater,
          &kGreaterEqual, &kIsClose,   &kIsNan,      &kIsInf,      &kIsFinite,
          &kLogicalAnd,   &kLogicalOr, &kLogicalXor, &kLogicalNot, &kWhere};
}

Node equal(const Operand& a, const Operand& b) { return make_node(kEqual, {a, b}); }
Node not_equal(const Operand& a, const Operand& b) { return make_node(kNotEqual, {a, b}); }
Node less(const Operand& a, const Operand& b) { return make_node(kLess, {a, b}); }
Node less_equal(const Operand& a, const Operand& b) { return make_node(kLessEqual, {a, b}); }
Node greater(const Operand& a, const Operand& b) { return make_node(kGreater, {a, b}); }
Node greater_equal(const Operand& a, const Operand& b) { return make_node(kGreaterEqual, {a, b}); }
Node operator<(const Operand& a, const Operand& b) { return less(a, b); }
Node operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
Node operator>(const Operand& a, const Operand& b) { return greater(a, b); }
Node operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }
Node is_close(const Operand& a, const Operand& b, double tolerance) {
  return make_node(kIsClose, {a, b}, {tolerance});
}
Node is_nan(const Operand& x) { return make_node(kIsNan, {x}); }
Node is_inf(const Operand& x) { return make_node(kIsInf, {x}); }
Node is_finite(const Operand& x) { return make_node(kIsFinite, {x}); }
Node logical_and(const Operand& a, const Operand& b) { return make_node(kLogicalAnd, {a, b}); }
Node logical_or(const Operand& a, const Operand& b) { return make_node(kLogicalOr, {a, b}); }
Node logical_xor(const Operand& a, const Operand& b) { return make_node(kLogicalXor, {a, b}); }
Node logical_not(const Operand& x) { return make_node(kLogicalNot, {x}); }

Node where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  const Operand& peer = if_true.node() != nullptr ? if_true : if_false;
  const Graph graph = peer.node() != nullptr ? peer.graph() : condition.graph();
  const bool is_fraction = if_true.real() != nullptr || if_false.real() != nullptr;
  const DType dtype = peer.node() == nullptr && is_fraction ? graph.default_dtype() : peer.dtype();
  const Nodes x = {condition.as(graph, DType::boolean), if_true.as(graph, dtype),
                   if_false.as(graph, dtype)};
  if (const absl::Status error = first_error(x); !error.ok()) {
    return refuse("where", {condition, if_true, if_false}, std::string(error.message()));
  }
  return make_node(kWhere, to_operands(x, condition.source()));
}

}  // namespace lazygrad
