#include <Eigen/Core>

#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

bool has(const Ints& labels, int64_t label) { return index_of(labels, label) >= 0; }

Types contract_type(Inference& in) {
  const auto [a, b, result] = labels_of(in.node);
  if (std::ssize(a) != in.shape(0).rank() || std::ssize(b) != in.shape(1).rank() ||
      result.size() > kMaxRank) {
    return in.fail("needs a label for each axis");
  }
  if (in.same_dtypes() && in.dtype(0) == DType::boolean)
    return in.fail("needs numbers; cast first");
  for (const Ints* labels : {&a, &b, &result}) {
    for (const int64_t label : *labels) {
      if (std::count(labels->begin(), labels->end(), label) > 1 ||
          has(a, label) + has(b, label) + has(result, label) < 2) {
        return in.fail("label ", label, " is repeated or has no partner");
      }
    }
  }
  const auto size = [&](int operand, int64_t label) {
    return in.shape(operand).dims()[index_of(operand == 0 ? a : b, label)];
  };
  for (const int64_t label : a) {
    if (has(b, label))
      in.same(size(0, label), size(1, label), has(result, label) ? "sizes" : "inner sizes");
  }
  std::vector<Dim> dims;
  for (const int64_t label : result) dims.push_back(size(has(a, label) ? 0 : 1, label));
  return {{in.dtype(0), dims}};
}

// Arranges the operands as stacks of matrices, and multiplies those.
absl::Status contract_kernel(const NodeData& node, In x, Out y) {
  const auto [a, b, result] = labels_of(node);
  Ints batch, rows, columns, inner;
  for (const int64_t label : result) {
    (!has(b, label) ? rows : (has(a, label) ? batch : columns)).push_back(label);
  }
  std::copy_if(a.begin(), a.end(), std::back_inserter(inner),
               [&](int64_t label) { return !has(result, label); });
  const auto arranged = [&](const Tensor& tensor, const Ints& labels, const Ints& first,
                            const Ints& second) {
    Ints order = joined(joined(batch, first), second);
    for (int64_t& label : order) label = index_of(labels, label);
    return tensor.layout().permute(order);
  };
  const Layout target = arranged(y[0], result, rows, columns);
  const Tensor left = x[0].viewed(arranged(x[0], a, rows, inner)).dense();
  const Tensor right = x[1].viewed(arranged(x[1], b, inner, columns)).dense();
  LG_RETURN_IF_ERROR(left.status());
  LG_RETURN_IF_ERROR(right.status());
  if (left.size() == 0 || right.size() == 0) return absl::OkStatus();
  const int64_t count = product(part_of(target.sizes, 0, batch.size()));
  const int64_t n = product(part_of(target.sizes, batch.size() + rows.size()));
  const int64_t m = target.count() / count / n, k = left.size() / count / m;
  return visit_widened(y[0], [&]<class T>(T) {
    using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    Matrix products(count * m, n);
    for (int64_t i = 0; i < count; ++i) {
      const Eigen::Map<const Matrix> p(left.data<T>().data() + i * m * k, m, k);
      const Eigen::Map<const Matrix> q(right.data<T>().data() + i * k * n, k, n);
      products.middleRows(i * m, m) = p.lazyProduct(q);
    }
    const auto out = y[0].data<T>();
    const T* next = products.data();
    for_each_offset(target, [&](int64_t at) { out[at] = *next++; });
    return absl::OkStatus();
  });
}

constexpr Op kContract = {
    .name = "contract",
    .doc =
        "(internal): A sum of products over labelled axes. Matrix products, einsum and "
        "convolution all come down to it.",
    .operands = 2,
    .attributes = {{{"a", Kind::integers}, {"b", Kind::integers}, {"result", Kind::integers}}},
    .shape = contract_type,
    .kernel = contract_kernel,
    .reverse = [](const Call& c) -> Nodes {
      const auto [a, b, result] = labels_of(c.node);
      return {contract(c.g[0], c.x[1], {result, b, a}), contract(c.g[0], c.x[0], {result, a, b})};
    },
    .batch =
        [](const Call& c) {
          const auto [a, b, result] = labels_of(c.node);
          const Ints batch = {unused_label(c.node)};
          return contract(c.x[0], c.x[1],
                          {c.batched[0] ? joined(batch, a) : a, c.batched[1] ? joined(batch, b) : b,
                           joined(batch, result)});
        },
};

struct Labelled {
  Node x;
  Ints labels;

  Dim size(int64_t label) const { return x.shape()[static_cast<int>(index_of(labels, label))]; }
  void sum_over(int64_t label) {
    const auto axis = static_cast<int>(index_of(labels, label));
    x = size(label) == 1 ? squeeze(x, axis) : cast(reduce_sum(x, axis), x.dtype());
    labels.erase(labels.begin() + axis);
  }
};

// Like contract, but axes of size 1 broadcast when their label is at least `first_broadcast`.
Node contract_broadcast(Labelled a, Labelled b, const Ints& result, int64_t first_broadcast) {
  for (const int64_t label : Ints(a.labels)) {
    if (label < first_broadcast || !has(b.labels, label) || a.size(label) == b.size(label))
      continue;
    if (a.size(label) == 1) {
      a.sum_over(label);
    } else if (b.size(label) == 1) {
      b.sum_over(label);
    }
  }
  for (auto [one, other] : {std::pair{&a, &b}, std::pair{&b, &a}}) {
    for (const int64_t label : Ints(one->labels)) {
      if (!has(other->labels, label) && !has(result, label)) one->sum_over(label);
    }
  }
  return contract(a.x, b.x, {a.labels, b.labels, result});
}

// Labels for `count` leading axes, which line up from the right.
constexpr int64_t kFirstLeading = 128;
Ints leading_labels(int64_t count) {
  return count_up(kFirstLeading + kMaxRank - count, kFirstLeading + kMaxRank);
}

constexpr Op kMatmul = {
    .name = "matmul",
    .doc =
        "matmul(a, b): The matrix product. Leading axes broadcast; a vector may be on either side.",
    .operands = 2,
    .expand = [](const Call& c) -> Nodes {
      const int a = c.x[0].rank(), b = c.x[1].rank();
      if (a == 0 || b == 0) return c.fail("needs at least one axis on each side");
      const Ints row = a > 1 ? Ints{0} : Ints{}, column = b > 1 ? Ints{2} : Ints{};
      return {contract_broadcast({c.x[0], joined(joined(leading_labels(a - 2), row), {1})},
                                 {c.x[1], joined(joined(leading_labels(b - 2), {1}), column)},
                                 joined(joined(leading_labels(std::max(a, b) - 2), row), column),
                                 kFirstLeading)};
    },
};

constexpr Op kLinear = {
    .name = "linear",
    .doc = "linear(x, weight, bias = {}): x times the transpose of weight, plus bias.",
    .operands = kAnyCount,
    .expand = [](const Call& c) -> Nodes {
      if (c.x.size() < 2 || c.x[0].rank() == 0 || c.x[1].rank() != 2) {
        return c.fail("needs x as [..., in] and the weight as [out, in]");
      }
      const Ints rows = count_up(2, c.x[0].rank() + 1);
      const Node y = contract(c.x[0], c.x[1], {joined(rows, {1}), {0, 1}, joined(rows, {0})});
      return {c.x.size() > 2 ? y + c.x[2] : y};
    },
};

// One side of a comma in an equation. `rank` is its operand's, or for the result, what "..." spans.
absl::StatusOr<Ints> parse_term(std::string_view term, int rank, bool is_result) {
  const size_t dots = term.find("...");
  const auto letters = std::ssize(term) - (dots == std::string_view::npos ? 0 : 3);
  Ints labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == dots) {
      labels = joined(labels, leading_labels(is_result ? rank : rank - letters));
      i += 2;
    } else if (const char c = term[i]; (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      labels.push_back(c);
    } else {
      return invalid("cannot read '", term, "'");
    }
  }
  if (!is_result && std::ssize(labels) != rank)
    return invalid("'", term, "' does not fit rank ", rank);
  return labels;
}

// A label repeated within one operand picks its diagonal.
void take_diagonals(Labelled& term) {
  for (int second = static_cast<int>(term.labels.size()) - 1; second > 0; --second) {
    const auto first = static_cast<int>(index_of(term.labels, term.labels[second]));
    if (first == second) continue;
    const Shape square = term.x.shape().with(second, term.x.shape()[first]);
    const Node x = reshape(term.x, square);
    const Node diagonal = where(equal(count_along(x, first), count_along(x, second)), x, 0);
    term.x = cast(reduce_sum(diagonal, second), x.dtype());
    term.labels.erase(term.labels.begin() + second);
  }
}

absl::StatusOr<Node> expand_einsum(std::string equation, const Nodes& operands) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::istringstream inputs(equation.substr(0, arrow) + ",");
  std::vector<Labelled> terms;
  Ints all;
  for (std::string text; std::getline(inputs, text, ',');) {
    if (terms.size() == operands.size()) return invalid("'", equation, "' has too many terms");
    const Node& x = operands[terms.size()];
    LG_ASSIGN_OR_RETURN(const Ints labels, parse_term(text, x.rank(), false));
    all = joined(all, labels);
    take_diagonals(terms.emplace_back(Labelled{x, labels}));
  }
  if (terms.size() != operands.size()) return invalid("'", equation, "' has too few terms");
  Ints result = leading_labels(kMaxRank);
  std::erase_if(result, [&](int64_t label) { return !has(all, label); });
  if (arrow != std::string::npos) {
    LG_ASSIGN_OR_RETURN(
        result, parse_term(equation.substr(arrow + 2), static_cast<int>(result.size()), true));
  }
  for (int64_t label = 0; label < kFirstLeading; ++label) {
    const auto uses = std::count(all.begin(), all.end(), label);
    if (arrow == std::string::npos && uses == 1) result.push_back(label);
    if (std::count(result.begin(), result.end(), label) > std::min<int64_t>(uses, 1)) {
      return invalid("the result's '", static_cast<char>(label), "' is repeated or in no operand");
    }
  }
  Labelled total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Ints needed = result, kept;
    for (size_t j = i + 1; j < terms.size(); ++j) needed = joined(needed, terms[j].labels);
    for (const int64_t label : needed) {
      if ((has(total.labels, label) || has(terms[i].labels, label)) && !has(kept, label))
        kept.push_back(label);
    }
    total = {contract_broadcast(total, terms[i], kept, 0), kept};
  }
  for (const int64_t label : Ints(total.labels)) {
    if (!has(result, label)) total.sum_over(label);
  }
  for (int64_t& label : result) label = index_of(total.labels, label);
  return permute(total.x, result);
}

constexpr Op kEinsum = {
    .name = "einsum",
    .doc = "einsum(equation, operands): NumPy's einsum, multiplied from left to right.",
    .operands = kAnyCount,
    .attributes = {{{"equation", Kind::text}}},
    .expand = [](const Call& c) -> Nodes {
      const absl::StatusOr<Node> result = expand_einsum(c.get<std::string>("equation"), c.x);
      return {result.ok() ? *result : Node(result.status())};
    },
};

}  // namespace

OpList contraction_ops() { return {&kMatmul, &kLinear, &kEinsum, &kContract}; }

Labels labels_of(const NodeData& contract) {
  return {contract.get<Ints>("a"), contract.get<Ints>("b"), contract.get<Ints>("result")};
}

int64_t unused_label(const NodeData& contract) {
  const Ints used = joined(contract.get<Ints>("a"), contract.get<Ints>("b"));
  int64_t label = 0;
  while (has(used, label)) ++label;
  return label;
}

Node contract(const Node& a, const Node& b, const Labels& labels) {
  return make_node(kContract, {a, b}, {labels.a, labels.b, labels.result});
}

Node matmul(const Operand& a, const Operand& b) { return make_node(kMatmul, {a, b}); }

Node linear(const Operand& x, const Operand& weight, const std::optional<Node>& bias) {
  return bias ? make_node(kLinear, {x, weight, *bias}) : make_node(kLinear, {x, weight});
}

Node einsum(std::string equation, const Nodes& operands, Source source) {
  return make_node(kEinsum, to_operands(operands, source), {std::move(equation)});
}

}  // namespace lazygrad
