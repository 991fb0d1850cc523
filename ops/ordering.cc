#include <bit>
#include <numeric>

#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr AttributeSpec kDescending = {"descending", Kind::integer};

Types running_type(Inference& in) {
  if (!is_float(in.dtype(0)) && in.dtype(0) != DType::i64) return in.fail("needs floats or i64");
  in.has_axis(in.node.get("axis"), in.shape(0).rank());
  return {type_of(in.node.operands[0])};
}

template <auto f>
absl::Status running_kernel(const NodeData& node, In x, Out y) {
  const Around axis(node.shape(), node.axis());
  return visit_widened(y[0], [&]<class T>(T) {
    const auto in = x[0].data<T>();
    const auto out = y[0].data<T>();
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      out[i] = i / axis.inner % axis.size == 0 ? in[i] : f(out[i - axis.inner], in[i]);
    }
    return absl::OkStatus();
  });
}

constexpr Op kCumsum = {
    .name = "cumsum",
    .doc = "cumsum(x, axis = -1): Running sums; i64 for integers.",
    .attributes = {kAxis},
    .shape = running_type,
    .kernel = running_kernel<[](auto a, auto b) { return a + b; }>,
    .reverse = [](const Call& c) -> Nodes {
      return {flip(c.again({flip(c.g[0], c.axis())}), c.axis())};
    },
    .batch = batch_along_axis,
};

constexpr Op kCumprod = {
    .name = "cumprod",
    .doc = "cumprod(x, axis = -1): Running products; i64 for integers.",
    .attributes = {kAxis},
    .shape = running_type,
    .kernel = running_kernel<[](auto a, auto b) { return a * b; }>,
    // A recurrence from the far end, which unlike dividing by x is right at zeros.
    .reverse = [](const Call& c) -> Nodes {
      const Node x = move_axis(c.x[0], c.axis(), 0), y = move_axis(c.y[0], c.axis(), 0);
      const Node zero = broadcast_to(number_like(x, 0), x.shape().part(1, x.rank()));
      const Scanned later = scan(
          [](const Nodes& carry, const Nodes& step) {
            const Node total = step[1] + carry[0];
            return Scanned{{total * step[0]}, {total}};
          },
          {zero}, {x, move_axis(c.g[0], c.axis(), 0)}, {.reverse = true});
      const Node earlier = slice(concat({unsqueeze(zero + 1, 0), y}, 0), 0, 0, x.shape()[0]);
      return {move_axis(earlier * later.ys[0], 0, c.axis())};
    },
    .batch = batch_along_axis,
};

// An integer in the same order, with NaN largest and both zeros equal.
int64_t sort_key(int64_t x) { return x; }
int64_t sort_key(double x) {
  if (std::isnan(x)) return INT64_MAX;
  const auto size = std::bit_cast<int64_t>(std::abs(x));
  return x < 0 ? -size : size;
}

// Stable: by each byte of the keys in which they differ, from the lowest.
using Keyed = std::vector<std::pair<int64_t, int64_t>>;
void sort_by_key(Keyed& items, Keyed& spare) {
  spare.resize(items.size());
  if (items.size() <= 16) {  // Counting what comes before each has no branch to mispredict.
    std::array<uint8_t, 16> places = {};
    for (size_t i = 1; i < items.size(); ++i) {
      for (size_t j = 0; j < i; ++j) ++places[items[j].first <= items[i].first ? i : j];
    }
    for (size_t i = 0; i < items.size(); ++i) spare[places[i]] = items[i];
    return items.swap(spare);
  }
  if (items.size() < 256) return std::sort(items.begin(), items.end());
  for (int shift = 0; shift < 64; shift += 8) {
    const auto digit = [=](int64_t key) { return (key ^ INT64_MIN) >> shift & 255; };
    std::array<size_t, 256> places = {};
    for (const auto& item : items) ++places[digit(item.first)];
    if (places[digit(items[0].first)] == items.size()) continue;
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (const auto& item : items) spare[places[digit(item.first)]++] = item;
    items.swap(spare);
  }
}

constexpr Op kArgsort = {
    .name = "argsort",
    .doc = "argsort(x, axis = -1, {.descending}): The indices that sort x, stably, NaN largest.",
    .attributes = {kAxis, kDescending},
    .shape = [](Inference& in) -> Types {
      in.has_axis(in.node.get("axis"), in.shape(0).rank());
      return {{DType::i64, in.shape(0)}};
    },
    .kernel =
        [](const NodeData& node, In x, Out y) {
          const Around axis(node.shape(), node.axis());
          const bool descending = node.get("descending") != 0;
          const auto out = y[0].data<int64_t>();
          return visit_widened(x[0], [&]<class T>(T) {
            const auto in = x[0].data<T>();
            Keyed line(out.empty() ? 0 : axis.size), spare;
            for (int64_t i = 0; i < axis.outer * axis.inner && !out.empty(); ++i) {
              const int64_t first = i / axis.inner * axis.size * axis.inner + i % axis.inner;
              for (int64_t j = 0; j < axis.size; ++j) {
                const int64_t key = sort_key(in[first + j * axis.inner]);
                line[j] = {descending ? ~key : key, j};
              }
              sort_by_key(line, spare);
              for (int64_t j = 0; j < axis.size; ++j) out[first + j * axis.inner] = line[j].second;
            }
            return absl::OkStatus();
          });
        },
    .batch = batch_along_axis,
};

constexpr Op kSort = {
    .name = "sort",
    .doc = "sort(x, axis = -1, {.descending}): x in order.",
    .attributes = {kAxis, kDescending},
    .moves_data = true,
    .expand = [](const Call& c) -> Nodes {
      return {take_along_axis(c.x[0], make_node(kArgsort, {c.x[0]}, c.node.attributes), c.axis())};
    },
};

constexpr Op kTopK = {
    .name = "top_k",
    .doc = "top_k(x, k, axis = -1): The k largest values, largest first, and their indices.",
    .attributes = {kAxis, {"k", Kind::dim}},
    .moves_data = true,
    .expand = [](const Call& c) -> Nodes {
      const Dim &k = c.get<Dim>("k"), spare = c.x[0].shape()[c.axis()] - k;
      if ((k.is_known() && k.size() < 0) || (spare.is_known() && spare.size() < 0)) {
        return c.fail("k is ", k, ", but the axis has size ", spare + k);
      }
      const Node indices = slice(argsort(c.x[0], c.axis(), {.descending = true}), c.axis(), 0, k);
      return {take_along_axis(c.x[0], indices, c.axis()), indices};
    },
};

}  // namespace

OpList ordering_ops() { return {&kCumsum, &kCumprod, &kArgsort, &kSort, &kTopK}; }

Node cumsum(const Operand& x, int axis) {
  return make_node(kCumsum, {accumulated(x)}, {wrap_axis(axis, x.rank())});
}
Node cumprod(const Operand& x, int axis) {
  return make_node(kCumprod, {accumulated(x)}, {wrap_axis(axis, x.rank())});
}
Node argsort(const Operand& x, int axis, SortOptions options) {
  return make_node(kArgsort, {x}, {wrap_axis(axis, x.rank()), int64_t{options.descending}});
}
Node sort(const Operand& x, int axis, SortOptions options) {
  return make_node(kSort, {x}, {wrap_axis(axis, x.rank()), int64_t{options.descending}});
}
TopK top_k(const Operand& x, Dim k, int axis) {
  const Nodes results = make_nodes(kTopK, {x}, {wrap_axis(axis, x.rank()), std::move(k)});
  return {results.front(), results.back()};
}

}  // namespace lazygrad
