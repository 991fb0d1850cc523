// What the plugins share: errors across the C interface, and reading nodes.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "lazygrad/plugin.h"

namespace lazygrad::plugin {

using Ints = std::vector<int64_t>;

// Plugins throw within themselves, and each function of the table ends in this.
template <class F>
lg_error guarded(F&& f) {
  thread_local std::string message;
  try {
    f();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

inline void require(bool holds, const std::string& reason) {
  if (!holds) throw std::runtime_error(reason);
}

inline bool is_float(lg_dtype dtype) { return dtype >= LG_F16; }
inline int64_t product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}
inline Ints sizes_of(const lg_value& value) { return {value.sizes, value.sizes + value.rank}; }

inline std::vector<lg_value> values_of(const lg_node& node) {
  std::vector<lg_value> values(node.operands, node.operands + node.operand_count);
  values.insert(values.end(), node.results, node.results + node.result_count);
  return values;
}

inline Ints integers(const lg_node& node, std::string_view name) {
  for (const lg_attribute& attribute : std::span(node.attributes, node.attribute_count)) {
    if (attribute.name == name) return {attribute.integers, attribute.integers + attribute.count};
  }
  throw std::runtime_error("no attribute is named " + std::string(name));
}

struct Strided {
  Ints sizes, strides;
  int64_t offset = 0;

  static Strided dense(Ints sizes) {
    Ints strides(sizes.size());
    std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), int64_t{1},
                        std::multiplies());
    return {std::move(sizes), std::move(strides)};
  }
  static Strided of(const lg_layout& layout) {
    return {{layout.sizes, layout.sizes + layout.rank},
            {layout.strides, layout.strides + layout.rank},
            layout.offset};
  }
  Strided broadcast(const Ints& to) const {
    Strided wide{to, Ints(to.size()), offset};
    for (size_t i = 0; i < sizes.size(); ++i)
      wide.strides[to.size() - sizes.size() + i] = sizes[i] == 1 ? 0 : strides[i];
    return wide;
  }
  bool is_dense() const {
    return broadcast(sizes).strides == dense(sizes).broadcast(sizes).strides;
  }
};

// A `contract` as a product of [batch, rows, depth] and [batch, depth, columns].
struct Contraction {
  explicit Contraction(const lg_node& node) {
    const Ints in_a = integers(node, "a"), in_b = integers(node, "b"),
               in_result = integers(node, "result");
    const auto has = [](const Ints& labels, int64_t label) {
      return std::ranges::count(labels, label) > 0;
    };
    Ints shared, own_a, own_b, summed;
    for (const int64_t label : in_result)
      (!has(in_b, label) ? own_a : (has(in_a, label) ? shared : own_b)).push_back(label);
    std::ranges::copy_if(in_a, std::back_inserter(summed),
                         [&](int64_t label) { return !has(in_result, label); });
    const auto arrange = [](const lg_value& value, const Ints& labels,
                            const std::vector<Ints>& groups, Ints& counts) {
      const Strided dense = Strided::dense(sizes_of(value));
      Strided layout;
      for (const Ints& group : groups) {
        counts.push_back(1);
        for (const int64_t label : group) {
          const auto axis = std::ranges::find(labels, label) - labels.begin();
          counts.back() *= layout.sizes.emplace_back(dense.sizes[axis]);
          layout.strides.push_back(dense.strides[axis]);
        }
      }
      return layout;
    };
    a = arrange(node.operands[0], in_a, {shared, own_a, summed}, a_sizes);
    b = arrange(node.operands[1], in_b, {shared, summed, own_b}, b_sizes);
    result = arrange(node.results[0], in_result, {shared, own_a, own_b}, result_sizes);
  }

  Strided a, b, result;                 // Their elements in that order,
  Ints a_sizes, b_sizes, result_sizes;  // and the three sizes of each.
};

// A `gather` or `index_add` as picks[batch, count] along axis 2 of x[batch, outer, size, inner].
struct Picks {
  explicit Picks(const lg_node& node) {
    const std::span x(node.operands[0].sizes, node.operands[0].rank);
    const int64_t axis = integers(node, "axis")[0], shared = integers(node, "batch_rank")[0];
    batch = product(x.first(shared));
    outer = product(x.first(axis)) / batch;
    size = x[axis];
    inner = product(x.subspan(axis + 1));
    count = product(sizes_of(node.operands[1])) / batch;
  }

  int64_t batch, outer, size, inner, count;
};

}  // namespace lazygrad::plugin
