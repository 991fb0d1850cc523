#include "tests/random/generator.h"

#include <cmath>
#include <random>

#include "lazygrad/graph/build.h"
#include "lazygrad/tools/selftest/samples.h"

namespace lazygrad {
namespace {

class Generator {
 public:
  explicit Generator(const Recipe& recipe)
      : recipe_(recipe),
        random_(recipe.seed),
        made_{Graph({.default_dtype = recipe.dtype, .seed = recipe.seed})} {}

  RandomGraph run() {
    // Sizes around the vector widths, and for large graphs beyond a tile and one thread's share.
    const Ints small = {1, 2, 3, 4, 5, 7, 8, 9, 16, 17}, large = {31, 48, 64, 65, 100, 130, 257};
    sizes_ = {pick(recipe_.is_large ? large : small), pick(recipe_.is_large ? large : small),
              pick(Ints{2, 3, 6})};
    n_ = pick(Ints{1, 2, 3, 5, 9});
    add_leaf({"n", sizes_[2]});  // So that a feed always gives n.
    for (int i = 0; i < 2; ++i) add_leaf(any_shape());
    for (const uint64_t seed : recipe_.steps) {
      random_.seed(seed);
      for (const Node& y : step()) {
        if (!y.ok() || count(y.shape()) == 0 ||
            count(y.shape()) > (recipe_.is_large ? 300'000 : 4'000))
          continue;
        pool_.push_back(y.dtype() == recipe_.dtype ? y : cast(y, recipe_.dtype));
        if (y.name().empty()) made_.made.push_back(y.named(str("n", made_.made.size())));
      }
    }
    random_.seed(~recipe_.seed);
    add_entry();
    return made_;
  }

 private:
  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  template <class T>
  T pick(const std::vector<T>& options) {
    return options[below(std::ssize(options))];
  }
  int64_t count(const Shape& shape) const { return shape.count().substitute({{"n", n_}}).size(); }
  int axis_of(const Node& x) { return static_cast<int>(below(x.rank())); }

  // Recent values most often, which makes chains; the rest makes shared subexpressions.
  Node any() { return below(2) == 0 ? pool_.back() : pick(pool_); }
  Node with_axes() {
    const Node x = any();
    return x.rank() > 0 ? x : unsqueeze(x, 0);
  }

  Shape any_shape() {
    std::vector<Dim> dims = {sizes_[0], sizes_[1], below(2) == 0 ? Dim("n") : Dim(sizes_[2])};
    std::ranges::shuffle(dims, random_);
    dims.resize(pick(Ints{1, 2, 2, 2, 3, 3}), 1);
    return dims;
  }

  Node add_leaf(const Shape& shape) {
    const Shape known = shape.substitute({{"n", n_}});
    std::vector<double> values =
        random_tensor(known, static_cast<int>(below(1 << 30)), DType::f64, -2, 2)
            .to_vector<double>();
    if (recipe_.has_special_values)
      values[below(std::ssize(values))] =
          pick<double>({NAN, INFINITY, -INFINITY, 0, -0.0, 1, values[0]});
    const Tensor data = Tensor::of(known, values).to(recipe_.dtype);
    const std::string name = str("leaf", made_.leaves.size());
    const Graph& g = made_.graph;
    const bool is_fed = !shape.is_known() || below(2) == 0;
    if (is_fed) made_.feeds.set(name, data);
    made_.leaves.push_back(is_fed ? g.input(name, recipe_.dtype, shape)
                                  : g.variable(name, g.constant(data)));
    return pool_.emplace_back(made_.leaves.back());
  }

  // Some value with that shape: one that has it, a new leaf, or another's elements laid out anew.
  Node shaped(const Shape& shape) {
    Nodes same;
    std::ranges::copy_if(pool_, std::back_inserter(same),
                         [&](const Node& x) { return x.shape() == shape; });
    if (!same.empty() && below(4) != 0) return pick(same);
    if (below(3) == 0) return add_leaf(shape);
    const Node flat = flatten(any());
    const int64_t repeats = (count(shape) + count(flat.shape()) - 1) / count(flat.shape());
    const Node laid_out = reshape(slice(tile(flat, {repeats}), 0, 0, shape.count()), shape);
    return repeats == 1 && laid_out.ok() ? laid_out : add_leaf(shape);  // Repeats would tie.
  }

  Node partner_of(const Node& x) {
    Shape shape =
        x.shape().part(below(3) == 0 ? static_cast<int>(below(x.rank() + 1)) : 0, x.rank());
    if (shape.rank() > 0 && below(3) == 0)
      shape = shape.with(static_cast<int>(below(shape.rank())), 1);
    return shaped(shape);
  }

  Nodes from_the_table() {
    const Sample& sample = op_samples()[below(std::ssize(op_samples()))];
    Nodes arguments;
    for (const auto& [shape, low, high, dtype] : sample.arguments) {
      Node x = shaped(shape);
      if (dtype || low != -2 || high != 2) x = (sin(x) * 0.499 + 0.5) * (high - low) + low;
      // A NaN would be out of any range.
      arguments.push_back(dtype ? cast(floor(where(is_nan(x), low, x)), *dtype) : x);
    }
    const Nodes results = sample.build(arguments);
    return {pick(results), pick(results)};
  }

  Node elementwise(const Node& x, const Node& y) {
    using Binary = Node (*)(const Operand&, const Operand&);
    using Unary = Node (*)(const Operand&);
    switch (below(6)) {
      case 0:
        return pick<Unary>({tanh, sigmoid, relu, negative, square, abs, sin, softplus, silu})(x);
      case 1:
        return pick<Binary>({add, multiply, subtract, divide})(x, pick<double>({0, 1, -1, 2, 0.5}));
      case 2:
        return where(x < y, x * y, below(2) == 0 ? Operand(0) : Operand(y));
      default:
        return pick<Binary>({add, add, subtract, multiply, multiply, maximum, minimum})(x, y);
    }
  }

  Node view(const Node& x) {
    const int axis = axis_of(x);
    switch (below(6)) {
      case 0:
        return swap_axes(x, axis, axis_of(x));
      case 1:
        return slice(x, axis, below(2), kToEnd, 1 + below(2));
      case 2:
        return flip(x, axis);
      case 3:
        return flatten(x, axis);
      case 4:
        return broadcast_to(x, join({sizes_[2]}, x.shape()));
      default:
        return concat({x, shaped(x.shape())}, axis);
    }
  }

  Node reduction(const Node& x) {
    using Reduce = Node (*)(const Operand&, const Axes&, ReduceOptions);
    const Axes axes = below(4) == 0
                          ? all_axes
                          : (x.rank() > 2 && below(2) == 0 ? Axes({0, -1}) : Axes(axis_of(x)));
    if (below(4) == 0)
      return below(2) == 0 ? softmax(x, axis_of(x)) : x - reduce_mean(x, axes, {.keep_dims = true});
    return pick<Reduce>({reduce_sum, reduce_mean, reduce_max, reduce_min, logsumexp})(
        x, axes, {.keep_dims = below(2) == 0});
  }

  Node product(const Node& x) {
    const Dim depth = x.shape()[-1], width = pick(sizes_);
    const Node y = below(2) == 0 ? matmul(x, shaped({depth, width}))
                                 : linear(x, shaped({width, depth}), shaped({width}));
    return y / std::sqrt(count({depth}));
  }

  // Rows of a table that is small beside the number of lookups, times a matrix. Both are finite,
  // since project_tables may make an infinity of a gradient's NaN otherwise.
  Node projected_rows(const Node& x) {
    const auto tame = [](const Node& y) { return sin(where(is_finite(y), y, 0)); };
    const int64_t rows = 1 + below(3);
    const Node indices = cast(floor(tame(x) * (rows - 0.01)), DType::i64);
    const Node found = swap_axes(gather(tame(shaped({rows, 16})), indices), 0, axis_of(x));
    return linear(found, tame(shaped({sizes_[2], 16})), shaped({sizes_[2]})) / 4;
  }

  Node derivative_of(const Node& y) {
    const Node x = pick(pool_);
    return vjp({y}, {x}, {shaped(y.shape())})[0];
  }

  Nodes loop(const Node& xs) {
    const Shape row = xs.shape().part(1, xs.rank());
    if (count({xs.shape()[0]}) > 20) return {};
    const Node start = shaped(row), captured = partner_of(start);
    const Node weight =
        row.rank() > 0 ? shaped({row[-1], row[-1]}) / std::sqrt(count({row[-1]})) : Node();
    const auto body = [&](const Nodes& carry, const Nodes& x) {
      const Node mixed = weight.is_set() && below(2) == 0 ? matmul(carry[0], weight) : carry[0];
      const Node next = tanh(elementwise(mixed, x[0]) + elementwise(x[0], captured));
      return Scanned{{next}, {below(2) == 0 ? next : elementwise(next, carry[0])}};
    };
    const Scanned done = scan(body, {start}, {xs}, {.reverse = below(2) == 0});
    return {done.carry[0], done.ys[0]};
  }

  Nodes step() {
    const int64_t kind = below(22);
    if (kind < 5) return from_the_table();
    const Node x = with_axes();
    if (kind < 11) return {elementwise(x, partner_of(x))};
    if (kind < 14) return {view(x)};
    if (kind < 17) return {reduction(x)};
    if (kind < 19) return {product(x)};
    if (kind < 21) return {kind == 19 ? projected_rows(x) : derivative_of(x)};
    return loop(x);
  }

  void add_entry() {
    Entry entry{.mode = Mode::training};
    made_.loss = zeros(made_.graph, {});
    for (const Node& y : {pool_.back(), pick(pool_), pick(pool_)}) {
      entry.outputs.emplace_back(str("y", entry.outputs.size()), y);
      made_.loss += reduce_mean(
          y * cos(cast(reshape(arange(made_.graph, y.shape().count()), y.shape()), y.dtype())));
    }
    const Nodes slopes = vjp({made_.loss}, made_.leaves, {ones_like(made_.loss)});
    for (size_t i = 0; i < slopes.size(); ++i) {
      const Node leaf = made_.leaves[i];
      if (below(3) != 0) entry.outputs.emplace_back(str("g", i), slopes[i]);
      if (made_.feeds.contains(leaf.name()) || below(4) == 0) continue;
      Nodes values = {leaf - slopes[i] * 0.125, flip(leaf, all_axes),
                      flip(leaf, all_axes) * 0.5 + 1};
      std::ranges::copy_if(pool_, std::back_inserter(values),
                           [&](const Node& x) { return x.shape() == leaf.shape(); });
      entry.updates.push_back({leaf, pick(values)});
    }
    made_.graph.add_entry("step", entry);
  }

  const Recipe& recipe_;
  std::mt19937_64 random_;
  RandomGraph made_;
  Nodes pool_;
  Ints sizes_;
  int64_t n_ = 0;
};

}  // namespace

Recipe Recipe::draw(uint64_t seed) {
  std::mt19937_64 random(seed);
  Recipe recipe{random(), random() % 2 == 0 ? DType::f32 : DType::f64, random() % 4 == 0,
                random() % 64 == 0};
  recipe.steps.resize(1 + random() % 10);
  std::ranges::generate(recipe.steps, random);
  return recipe;
}

RandomGraph build(const Recipe& recipe) { return Generator(recipe).run(); }

Recipe shrink(Recipe recipe, const std::function<bool(const Recipe&)>& fails) {
  for (size_t before = SIZE_MAX;
       std::exchange(before, recipe.steps.size()) > recipe.steps.size();) {
    for (size_t i = recipe.steps.size(); i-- > 0;) {
      Recipe smaller = recipe;
      smaller.steps.erase(smaller.steps.begin() + i);
      if (fails(smaller)) recipe = smaller;
    }
  }
  return recipe;
}

}  // namespace lazygrad
