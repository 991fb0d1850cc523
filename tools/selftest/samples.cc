#include "lazygrad/tools/selftest/samples.h"

#include <cmath>
#include <random>

#include "lazygrad/graph/status.h"

namespace lazygrad {
namespace {

// A sample whose results are these expressions of x.
#define OF(...) [](const Nodes& x) -> Nodes { return {__VA_ARGS__}; }

using Samples = std::vector<Sample>;

Dim n() { return "n"; }
Dim rows(const Nodes& x) { return x[0].shape()[0]; }
Argument positive(const Shape& shape) { return {shape, 0.2, 3}; }
Argument fraction(const Shape& shape) { return {shape, 0.05, 0.95}; }
Argument indices(const Shape& shape, double low, double high) {
  return {shape, low, high, DType::i64};
}
Argument mask(const Shape& shape) { return {shape, 0, 2, DType::boolean}; }

void add_elementwise(Samples& samples) {
  const Argument any{{n(), 3}}, above_zero = positive({n(), 3}), unit{{n(), 3}, -0.9, 0.9};
  const auto unary = [&](const char* name, const Argument& argument, Node (*op)(const Operand&)) {
    samples.push_back({name, {argument}, [op](const Nodes& x) { return Nodes{op(x[0])}; }});
  };
  const std::vector<std::pair<const char*, Node (*)(const Operand&)>> anywhere = {
      {"negative", negative},
      {"square", square},
      {"abs", abs},
      {"sign", sign},
      {"floor", floor},
      {"ceil", ceil},
      {"round", round},
      {"trunc", trunc},
      {"exp", exp},
      {"expm1", expm1},
      {"sin", sin},
      {"cos", cos},
      {"atan", atan},
      {"sinh", sinh},
      {"cosh", cosh},
      {"tanh", tanh},
      {"asinh", asinh},
      {"erf", erf},
      {"relu", relu},
      {"step", step},
      {"selu", selu},
      {"sigmoid", sigmoid},
      {"log_sigmoid", log_sigmoid},
      {"softplus", softplus},
      {"softsign", softsign},
      {"silu", silu},
      {"mish", mish}};
  for (const auto& [name, op] : anywhere) unary(name, any, op);
  unary("reciprocal", above_zero, reciprocal);
  unary("sqrt", above_zero, sqrt);
  unary("rsqrt", above_zero, rsqrt);
  unary("log", above_zero, log);
  unary("log1p", above_zero, log1p);
  unary("log2", above_zero, log2);
  unary("log10", above_zero, log10);
  unary("tan", unit, tan);
  unary("asin", unit, asin);
  unary("acos", unit, acos);
  unary("atanh", unit, atanh);
  unary("acosh", {{n(), 3}, 1.2, 4}, acosh);
  unary("hard_sigmoid", {{n(), 3}, -5, 5}, hard_sigmoid);
  unary("hard_swish", {{n(), 3}, -5, 5}, hard_swish);
  const std::vector<std::pair<const char*, Node (*)(const Operand&, const Operand&)>> binary = {
      {"add", add},
      {"subtract", subtract},
      {"multiply", multiply},
      {"divide", divide},
      {"floor_divide", floor_divide},
      {"remainder", remainder},
      {"maximum", maximum},
      {"minimum", minimum},
      {"atan2", atan2},
      {"equal", equal},
      {"not_equal", not_equal},
      {"less", less},
      {"less_equal", less_equal},
      {"greater", greater},
      {"greater_equal", greater_equal}};
  for (const auto& [name, op] : binary) {
    samples.push_back({name, {{{n(), 1, 3}, -5, 5}, {{2, 1}, 1, 4}}, [op = op](const Nodes& x) {
                         return Nodes{op(x[0], x[1])};
                       }});
  }
  samples.insert(
      samples.end(),
      {
          {"pow",
           {above_zero, positive({3})},
           OF(pow(x[0], x[1]), pow(x[0], 2), pow(x[0], 3), pow(2, x[1]))},
          {"clip", {any, {{3}, -1, 0}, {{}, 1, 1.5}}, OF(clip(x[0], x[1], x[2]))},
          {"leaky_relu", {any}, OF(leaky_relu(x[0], 0.2))},
          {"elu", {any}, OF(elu(x[0], 0.7))},
          {"gelu", {any}, OF(gelu(x[0]), gelu(x[0], {.tanh_approximation = true}))},
          {"is_close", {any, {{3}}}, OF(is_close(x[0], x[1], 0.5))},
          {"is_finite", {any}, OF(is_nan(log(x[0])), is_inf(1 / relu(x[0])), is_finite(log(x[0])))},
          {"logic",
           {mask({n(), 3}), mask({3})},
           OF(logical_and(x[0], x[1]), logical_or(x[0], x[1]), logical_xor(x[0], x[1]),
              logical_not(x[0]))},
          {"where",
           {mask({n(), 1}), any, {{3}}},
           OF(where(x[0], x[1], x[2]), where(x[1] < x[2], x[1], 1))},
          {"cast",
           {{{n(), 3}, 0, 100}},
           OF(cast(x[0], DType::f64), cast(x[0], DType::i32), cast(x[0], DType::u8),
              cast(x[0], DType::i64), cast(x[0], DType::boolean))},
          {"arithmetic_chain",
           {any, any, {{3}}},
           OF(x[0] * x[1] + x[2], x[2] - x[0] * x[0], (x[0] - x[1]) * x[2],
              (x[0] + x[2]) * x[1] - x[0], x[1] + x[0] + x[1])},
      });
}

Samples creation_and_random() {
  const Argument any{{n(), 3}};
  return {
      {"full",
       {any},
       OF(x[0] + full_like(x[0], 2), zeros(x[0].graph(), {rows(x)}), ones(x[0].graph(), {2}))},
      {"arange", {any}, OF(arange(x[0].graph(), rows(x) * 2), x[0] * rows(x))},
      {"linspace", {any}, OF(linspace(x[0].graph(), -1, 2, 7))},
      {"eye", {any}, OF(eye(x[0].graph(), rows(x)))},
      {"one_hot", {indices({n()}, 0, 4)}, OF(one_hot(x[0], 4))},
      {"random",
       {any},
       OF(x[0] * random_uniform(x[0].graph(), {rows(x), 3}, -1, 3),
          random_normal(x[0].graph(), {rows(x)}, 1, 2),
          random_integers(x[0].graph(), {rows(x)}, -3, 9))},
      {"random_choice", {fraction({n(), 3})}, OF(random_bernoulli(x[0]), random_categorical(x[0]))},
      {"random_dropout", {any}, OF(dropout(x[0], 0.3))},
      {"random_dropout_with_mask",
       {any},
       [](const Nodes& x) {
         const Dropped dropped = dropout_with_mask(x[0], 0.4, 7, 8);
         return Nodes{dropped.y, dropped.mask};
       }},
  };
}

void add_reductions(Samples& samples) {
  const std::vector<std::pair<const char*, Node (*)(const Operand&, const Axes&, ReduceOptions)>>
      reductions = {{"reduce_sum", reduce_sum},
                    {"reduce_prod", reduce_prod},
                    {"reduce_mean", reduce_mean},
                    {"reduce_max", reduce_max},
                    {"reduce_min", reduce_min},
                    {"reduce_any", reduce_any},
                    {"reduce_all", reduce_all},
                    {"norm1", norm1},
                    {"norm2", norm2},
                    {"norm_max", norm_max},
                    {"logsumexp", logsumexp}};
  const Argument block{{2, n(), 5}, -1.5, 1.5};
  for (const auto& [name, op] : reductions) {
    samples.push_back({name, {block}, [op = op](const Nodes& x) {
                         return Nodes{op(x[0], -1, {}), op(x[0], {0, 2}, {.keep_dims = true}),
                                      op(x[0], 0, {})};
                       }});
  }
  samples.insert(
      samples.end(),
      {
          {"reduce_all_axes", {block}, OF(reduce_sum(x[0]), reduce_sum(x[0], 1))},
          {"argmax", {block}, OF(argmax(x[0]), argmin(x[0], 0, {.keep_dims = true}))},
          {"variance", {block}, OF(variance(x[0], 2), stddev(x[0], {0, 2}, {.correction = 1}))},
          {"moments",
           {block, {{n()}}},
           [](const Nodes& x) {
             const Moments plain = moments(x[0], {0, 2}),
                           shifted = moments(x[0], {0, 2}, {.keep_dims = true, .shift = x[1]});
             return Nodes{plain.mean, plain.variance, shifted.mean, shifted.variance};
           }},
          {"cumsum", {block}, OF(cumsum(x[0]), cumsum(x[0], 1))},
          {"cumprod", {block}, OF(cumprod(x[0]), cumprod(x[0], 0))},
          {"sort", {block}, OF(sort(x[0]), sort(x[0], 1, {.descending = true}), argsort(x[0], 0))},
          {"top_k", {block}, OF(top_k(x[0], 2).values, top_k(x[0], 3).indices)},
      });
}

Samples shapes_and_indexing() {
  const Argument block{{n(), 4, 3}};
  return {
      {"reshape",
       {block},
       OF(reshape(x[0], {-1, 6}), flatten(x[0], 1), squeeze(unsqueeze(x[0], {0, -1}), 0))},
      {"transpose",
       {block},
       OF(transpose(x[0], {2, 0, 1}), flatten(swap_axes(x[0], 1, 2)), move_axis(x[0], 0, -1))},
      {"broadcast_to", {{{n(), 1}}}, OF(broadcast_to(x[0], {2, rows(x), 3}))},
      {"slice",
       {block},
       OF(slice(x[0], 1, 1, 9, 2), slice(x[0], -1, -1, -kToEnd, -2), select(x[0], 1, -1),
          flip(x[0], {0, 2}))},
      {"update_slice",
       {block, {{n(), 2, 3}}, indices({}, 0, 3)},
       OF(update_slice(x[0], x[1], 1, x[2]))},
      {"concat",
       {block, block},
       OF(concat({x[0], x[1], x[0]}, 0), concat({x[0] * x[1], x[1]}, -1), stack(x, 1))},
      {"split", {block}, OF(split(x[0], 2, 1)[1], split(x[0], Shape{1, 2}, -1)[0])},
      {"tile", {block}, OF(tile(x[0], {2, 1, 3}))},
      {"pad",
       {block},
       OF(pad(x[0], {{1, 0}, {2, 1}}), pad(x[0], {{0, 2}}, {.value = 1}),
          pad(x[0], {{2, 1}}, {.mode = PadMode::reflect}),
          pad(x[0], {{2, 1}}, {.mode = PadMode::edge}),
          pad(x[0], {{2, 1}}, {.mode = PadMode::wrap}))},
      {"tril", {block}, OF(tril(x[0]), triu(x[0], 1), tril(x[0], -1))},
      {"gather",
       {{{2, 4, 17}}, indices({n(), 2}, -4, 4)},
       OF(gather(x[0], x[1], 1), gather(x[0], x[1], -1))},
      {"index_add",
       {{{4, 17}}, indices({n()}, 0, 4), {{n(), 17}}},
       OF(index_add(x[0], x[1], x[2]))},
      {"take_along_axis", {block, indices({n(), 2, 3}, 0, 4)}, OF(take_along_axis(x[0], x[1], 1))},
      {"scatter_add",
       {block, indices({n(), 2, 3}, 0, 4), {{n(), 2, 3}}},
       OF(scatter_add(x[0], x[1], x[2], 1))},
  };
}

// Symmetric, and far from singular.
Node well_conditioned(const Node& x) {
  return matmul(x, swap_axes(x, -1, -2)) + cast(eye(x.graph(), 3), x.dtype()) * 4;
}

Samples products() {
  const Argument image{{n(), 4, 7, 6}}, line{{n(), 4, 9}};
  return {
      {"matmul",
       {{{n(), 9}}, {{9, 5}}, {{9}}},
       OF(matmul(x[0], x[1]), matmul(x[0], x[2]), matmul(x[2], x[1]), matmul(x[2], x[2]))},
      {"matmul_batched", {{{n(), 1, 2, 3}}, {{4, 3, 2}}}, OF(matmul(x[0], x[1]))},
      {"linear", {{{2, n(), 11}}, {{4, 11}}, {{4}}}, OF(linear(x[0], x[1], x[2]))},
      {"einsum",
       {{{n(), 3, 4}}, {{4, 2}}, {{3, 3}}},
       OF(einsum("...ij,jk,il->...lk", x), einsum("ii", {x[2]}), einsum("ii->i", {x[2]}),
          einsum("bij,jk->k", {x[0], x[1]}), einsum("ja,bc", {x[1], x[2]}))},
      {"linalg_cholesky", {{{n(), 3, 3}, -1, 1}}, OF(cholesky(well_conditioned(x[0])))},
      {"linalg_solve",
       {{{n(), 3, 3}, -1, 1}, {{3, 2}}, {{3}}},
       OF(solve(well_conditioned(x[0]) + x[0], x[1]), solve(well_conditioned(x[0]), x[2]),
          inverse(well_conditioned(x[0])))},
      {"linalg_log_determinant",
       {{{n(), 3, 3}, -1, 1}},
       OF(log_determinant(x[0] - well_conditioned(x[0])))},
      {"conv1d",
       {line, {{6, 2, 3}}, {{6}}},
       OF(conv1d(x[0], x[1],
                 {.stride = 2, .padding = 1, .dilation = 2, .groups = 2, .bias = x[2]}))},
      {"conv2d",
       {image, {{3, 4, 3, 2}}, {{3}}},
       OF(conv2d(x[0], x[1], {.bias = x[2]}),
          conv2d(x[0], x[1], {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}}))},
      {"conv2d_depthwise",
       {image, {{4, 1, 3, 3}}},
       OF(conv2d(x[0], x[1], {.padding = 1, .groups = 4}))},
      {"conv_transpose1d",
       {line, {{4, 2, 3}}},
       OF(conv_transpose1d(x[0], x[1],
                           {.stride = 3, .padding = 1, .groups = 2, .output_padding = 2}))},
      {"conv_transpose2d",
       {{{n(), 2, 3, 4}}, {{2, 3, 3, 2}}, {{3}}},
       OF(conv_transpose2d(x[0], x[1],
                           {.stride = 2, .padding = {1, 0}, .dilation = {2, 1}, .bias = x[2]}))},
  };
}

Samples pools_and_norms() {
  const Argument image{{n(), 2, 7, 6}}, line{{n(), 2, 9}}, block{{n(), 3, 6}};
  return {
      {"max_pool",
       {image, line},
       OF(max_pool2d(x[0], 2), max_pool2d(x[0], {3, 2}, {.stride = 1, .padding = 1}),
          max_pool1d(x[1], 3, {.stride = 2, .dilation = 2}))},
      {"avg_pool",
       {image, line},
       OF(avg_pool2d(x[0], 2),
          avg_pool2d(x[0], 3, {.stride = 2, .padding = 1, .count_padding = false}),
          avg_pool1d(x[1], 4, {.stride = 1, .padding = 2}))},
      {"adaptive_pool",
       {image, line},
       OF(adaptive_avg_pool2d(x[0], {3, 2}), adaptive_max_pool2d(x[0], {2, 4}),
          adaptive_avg_pool1d(x[1], 1), adaptive_max_pool1d(x[1], 3))},
      {"resize",
       {image},
       OF(resize(x[0], {14, 4}), resize(x[0], {5, 9}, {.mode = Interpolation::linear}),
          resize(x[0], {9, 4}, {.mode = Interpolation::linear, .align_corners = true}))},
      {"layer_norm",
       {block, {{6}}, {{6}}, {{3, 6}}},
       OF(layer_norm(x[0], {x[1], x[2]}), layer_norm(x[0], {.weight = x[3]}))},
      {"rms_norm", {block, {{6}}}, OF(rms_norm(x[0], {.weight = x[1]}))},
      {"group_norm", {{{n(), 4, 3}}, {{4}}, {{4}}}, OF(group_norm(x[0], 2, {x[1], x[2]}))},
      {"batch_norm",
       {block, {{3}}, {{3}}, {{3}}, positive({3})},
       OF(batch_norm(x[0], x[3], x[4], {x[1], x[2]}),
          with_mode(batch_norm(x[0], x[3], x[4], {x[1], x[2]}), Mode::inference))},
      {"standardize", {{{5, n()}}}, OF(standardize(x[0]))},
      {"softmax",
       {block},
       OF(softmax(x[0]), softmax(x[0], 1), log_softmax(x[0]), log_softmax(x[0], 0))},
      {"masked_softmax", {block, mask({3, 6})}, OF(masked_softmax(x[0], x[1]))},
      {"attention",
       {{{n(), 2, 3, 4}}, {{n(), 2, 5, 4}}, {{n(), 2, 5, 2}}, mask({3, 5}), {{3, 5}}},
       OF(attention(x[0], x[1], x[2], {.causal = true}),
          attention(x[0], x[1], x[2], {.mask = x[3]}),
          attention(x[0], x[1], x[2], {.mask = x[4]}))},
  };
}

Samples losses() {
  const Argument scores{{n(), 4}}, labels = indices({n()}, 0, 4), shares = fraction({n(), 4});
  return {
      {"cross_entropy",
       {scores, labels, shares},
       OF(nn::cross_entropy(x[0], x[1]), nn::cross_entropy(x[0], x[2], {.label_smoothing = 0.2}))},
      {"cross_entropy_weighted",
       {scores, indices({n()}, 1, 4)},
       [](const Nodes& x) {
         const Node weights = cast(x[0].graph().constant({4}, {0.5, 1, 2, 3}), x[0].dtype());
         const Node with_ignored = concat({x[1], x[1] * 0 - 100}, 0);
         return Nodes{nn::cross_entropy(
             concat({x[0], x[0]}, 0), with_ignored,
             {.label_smoothing = 0.1, .class_weights = weights, .ignore_index = -100})};
       }},
      {"binary_cross_entropy",
       {shares, shares, scores},
       OF(nn::binary_cross_entropy(x[0], x[1]), nn::binary_cross_entropy_with_logits(x[2], x[1]))},
      {"kl_divergence", {scores, shares}, OF(nn::kl_divergence(x[0], x[1]))},
      {"l2_loss",
       {scores, scores, {{4}}},
       OF(nn::l2_loss(x[0], x[1]), nn::l2_loss(x[0], x[1], x[2]))},
      {"l1_loss",
       {scores, scores},
       OF(nn::l1_loss(x[0], x[1]), nn::huber_loss(x[0], x[1], 0.8), nn::l1_regularizer(x[0]))},
      {"accuracy",
       {scores, labels, shares},
       OF(nn::accuracy(x[0], x[1]), nn::classification_error(x[0], x[2]))},
  };
}

Nodes recurrence(const Nodes& x, bool reverse) {
  const auto body = [&](const Nodes& carry, const Nodes& step) {
    const Node h = tanh(linear(carry[0], x[2]) + matmul(step[0], x[3]));
    return Scanned{{h, carry[1] + reduce_sum(h * carry[0])}, {h * 2, matmul(h, x[2])}};
  };
  const Scanned run = scan(body, {x[1], reduce_sum(x[1])}, {x[0]}, {.reverse = reverse});
  return {run.carry[0], run.carry[1], run.ys[0], run.ys[1]};
}

Samples control() {
  const std::vector<Argument> cell = {
      {{n(), 2, 4}}, {{2, 3}}, {{3, 3}, -0.5, 0.5}, {{4, 3}, -0.5, 0.5}};
  return {
      {"scan", cell, [](const Nodes& x) { return recurrence(x, false); }},
      {"scan_reversed", cell, [](const Nodes& x) { return recurrence(x, true); }},
      {"scan_nested",
       {{{n(), 3, 2}}, {{2}, -1, 1}},
       [](const Nodes& x) {
         const auto inner = [&](const Nodes& carry, const Nodes& step) {
           return Scanned{{sin(carry[0] * x[1] + step[0])}, {}};
         };
         return scan(
                    [&](const Nodes& carry, const Nodes& step) { return scan(inner, carry, step); },
                    {x[1]}, {x[0]})
             .carry;
       }},
      {"cond",
       {{{n(), 3}}, {{3}}},
       [](const Nodes& x) {
         const auto first = [&] { return Nodes{sin(x[0]) * x[1]}; };
         const auto second = [&] { return Nodes{square(x[0])}; };
         return Nodes{cond(select(x[1], 0, 0) > 0, first, second)[0],
                      cond(select(x[1], 0, 0) <= 0, first, second)[0]};
       }},
      {"custom_gradient",
       {{{n(), 3}}},
       OF(custom_gradient(sin(x[0]), x, [&](const Node& g) { return Nodes{g * cos(x[0])}; }))},
      {"check",
       {{{n(), 3}}},
       OF(check(x[0], x[0] < 100, "too large"), where(is_training(x[0].graph()), x[0], 1),
          x[0] + (stop_gradient(x[0]) - stop_gradient(x[0])))},
  };
}

}  // namespace

Tensor random_tensor(const Shape& shape, int seed, DType dtype, double low, double high) {
  std::mt19937_64 engine(seed);
  std::vector<double> values(shape.count().size());
  for (double& value : values) {
    value = low + (high - low) * static_cast<double>(engine() >> 11) * 0x1p-53;
    if (!is_float(dtype)) value = std::floor(value);
  }
  return Tensor::of(shape, values).to(dtype);
}

Nodes Sample::add_inputs(const Graph& graph, DType dtype) const {
  Nodes inputs;
  for (const Argument& argument : arguments)
    inputs.push_back(
        graph.input(str(inputs.size()), argument.dtype.value_or(dtype), argument.shape));
  return inputs;
}

Tensors Sample::feeds(DType dtype, int64_t n, int seed) const {
  Tensors tensors;
  for (const auto& [shape, low, high, fixed] : arguments) {
    const int index = static_cast<int>(tensors.size());
    tensors.set(str(index), random_tensor(shape.substitute({{"n", n}}), 16 * seed + index,
                                          fixed.value_or(dtype), low, high));
  }
  return tensors;
}

const std::vector<Sample>& op_samples() {
  static const Samples samples = [] {
    Samples all;
    add_elementwise(all);
    add_reductions(all);
    for (const auto family :
         {creation_and_random, shapes_and_indexing, products, pools_and_norms, losses, control}) {
      for (Sample& sample : family()) all.push_back(std::move(sample));
    }
    return all;
  }();
  return samples;
}

NamedNodes results_and_gradients(const Sample& sample, const Nodes& inputs) {
  NamedNodes named;
  Nodes ys, cotangents, xs;
  for (const Node& y : sample.build(inputs)) {
    named.emplace_back(str("y", named.size()), y);
    if (!y.ok() || !is_float(y.dtype())) continue;
    ys.push_back(y);
    cotangents.push_back(
        cast(cos(cast(reshape(arange(y.graph(), y.shape().count()), y.shape()), DType::f64)),
             y.dtype()));
  }
  std::copy_if(inputs.begin(), inputs.end(), std::back_inserter(xs),
               [](const Node& x) { return is_float(x.dtype()); });
  const Nodes slopes = vjp(ys, xs, cotangents);
  for (size_t i = 0; i < xs.size(); ++i) named.emplace_back(str("g", i), slopes[i]);
  return named;
}

}  // namespace lazygrad
