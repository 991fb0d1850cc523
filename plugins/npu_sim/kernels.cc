#include "lazygrad/plugins/npu_sim/kernels.h"

#include <map>

#include "lazygrad/ops/philox.h"

namespace lazygrad::plugin {
namespace {

using Arrays = const std::vector<Array>&;

Kernel unary(float (*f)(float)) {
  return [=](const lg_node&, Arrays x) { map_elements(x[0], x[1], f); };
}
Kernel binary(auto f) {
  return [=](const lg_node&, Arrays x) { map_elements(x[0], x[1], x[2], f); };
}
Kernel with_itself(auto f) {  // A unary op that integers have too.
  return [=](const lg_node&, Arrays x) {
    map_elements(x[0], x[0], x[1], [=](auto a, auto) { return f(a); });
  };
}
Kernel reduction(auto f) {
  return [=](const lg_node&, Arrays x) { reduce(x[0], x[1], f); };
}

void view(const lg_node& node, Arrays x) { copy(x[0].through(Strided::of(node.layouts[0])), x[1]); }

void place(const lg_node& node, Arrays x) {
  x[0].visit([&]<class T>(T) {
    std::vector<T> sums(product(x.back().layout.sizes));
    for (int i = 0; i < node.operand_count; ++i) {
      const std::vector<T> part = x[i].read<T>();
      for_each_element(Strided::of(node.layouts[i]),
                       [&](int64_t from, int64_t to) { sums[to] += part[from]; });
    }
    x.back().write(sums);
  });
}

void contract(const lg_node& node, Arrays x) {
  const Contraction c(node);
  multiply_matrices(x[0].through(c.a), x[1].through(c.b), x[2].through(c.result), c.a_sizes[0],
                    c.a_sizes[2]);
}

void pick(const lg_node& node, Arrays x) {
  const Picks picks(node);
  const Ints indices = x[1].read<int64_t>();
  Ints rows;
  for (int64_t i = 0; i < picks.batch * picks.outer; ++i) {
    for (int64_t j = 0; j < picks.count; ++j)
      rows.push_back(i * picks.size + indices[i / picks.outer * picks.count + j]);
  }
  x.size() == 3 ? take_rows(x[0], rows, picks.inner, x[2])
                : add_rows(x[0], rows, picks.inner, x[2], x[3]);
}

void draw(const lg_node& node, Arrays x) {
  const int64_t count = product(integers(node, "shape"));
  std::vector<float> values;
  for (const uint64_t run : x[0].read<int64_t>()) {
    const RandomStream stream{static_cast<uint64_t>(integers(node, "seed")[0]),
                              static_cast<uint32_t>(integers(node, "stream")[0]), run};
    for (int64_t i = 0; i < count; ++i) values.push_back(unit_float(stream.block(i / 4)[i % 4]));
  }
  x[1].write(values);
}

const std::map<std::string_view, Kernel>& kernels() {
  static const std::map<std::string_view, Kernel> table = {
      {"cast", [](const lg_node&, Arrays x) { copy(x[0], x[1]); }},
      {"where", [](const lg_node&, Arrays x) { select(x[0], x[1], x[2], x[3]); }},
      {"add", binary(std::plus())},
      {"subtract", binary(std::minus())},
      {"multiply", binary(std::multiplies())},
      {"divide", binary(std::divides())},
      {"pow", binary(powf)},
      {"maximum", binary(kLarger)},
      {"minimum", binary(kSmaller)},
      {"equal", binary(std::equal_to())},
      {"less", binary(std::less())},
      {"less_equal", binary(std::less_equal())},
      {"negative", with_itself(std::negate())},
      {"abs", with_itself([](auto a) { return std::abs(a); })},
      {"floor", unary(floorf)},
      {"sqrt", unary(sqrtf)},
      {"exp", unary(expf)},
      {"expm1", unary(expm1f)},
      {"log", unary(logf)},
      {"log1p", unary(log1pf)},
      {"sin", unary(sinf)},
      {"cos", unary(cosf)},
      {"tanh", unary(tanhf)},
      {"erf", unary(erff)},
      {"sigmoid", unary([](float a) { return 1 / (1 + expf(-a)); })},
      {"reduce_sum", reduction(std::plus())},
      {"reduce_max", reduction(kLarger)},
      {"reduce_min", reduction(kSmaller)},
      {"cumsum",
       [](const lg_node& node, Arrays x) { running_sum(x[0], integers(node, "axis")[0], x[1]); }},
      {"contract", contract},
      {"gather", pick},
      {"index_add", pick},
      {"random_unit", draw},
  };
  return table;
}

}  // namespace

Kernel kernel_for(const lg_node& node) {
  for (const lg_value& value : values_of(node)) {
    require(value.dtype != LG_F64, "it has no f64");
    require(value.dtype != LG_BF16, "it has no bf16");
  }
  if (node.kind == LG_VIEW) return view;
  if (node.kind == LG_PLACEMENT) return place;
  const std::string_view op = node.op;
  require(kernels().contains(op), "it has no kernel for that op");
  require(is_float(node.results[0].dtype) || (op != "contract" && op != "floor"),
          "it has that op for floats only");
  return kernels().at(op);
}

}  // namespace lazygrad::plugin
