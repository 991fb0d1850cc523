#include <bit>
#include <cstring>

#include "absl/hash/hash.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

constexpr int64_t kComparedBytes = 1 << 16;  // Larger constants are equal only to themselves.

// Equal bytes mean equal attributes. Floats go by their bits, so 0 and -0 stay apart.
std::string fingerprint(const Attributes& attributes) {
  std::string bytes;
  const auto put = [&](const void* data, size_t size) {
    bytes.append(reinterpret_cast<const char*>(&size), sizeof(size));
    if (size > 0) bytes.append(static_cast<const char*>(data), size);
  };
  const auto put_all = [&](const Ints& values) {
    put(values.data(), values.size() * sizeof(int64_t));
  };
  for (const Attribute& attribute : attributes) {
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (std::is_same_v<T, Tensor>) {
            put_all(joined(value.shape().sizes(), {static_cast<int64_t>(value.dtype())}));
            const std::byte* address = value.bytes();
            value.byte_size() <= kComparedBytes
                ? put(address, value.byte_size())
                : put(static_cast<const void*>(&address), sizeof(address));
          } else if constexpr (std::is_same_v<T, Shape>) {
            put_all(value.sizes());
          } else if constexpr (std::is_same_v<T, Dim>) {
            put_all({value.size()});
          } else if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, std::string>) {
            put(value.data(), value.size() * sizeof(value[0]));
          } else {
            put(&value, sizeof(value));
          }
        },
        attribute);
  }
  return bytes;
}

}  // namespace

// Sizes must be known. Random nodes differ in their streams, so they never merge by mistake.
Nodes merge_duplicates(const Graph& graph, const Values& roots) {
  absl::flat_hash_map<std::tuple<const Op*, Values, std::string, int>, NodePtr> first;
  const Rule rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    if (node->op == &kParameter || !node->regions.empty() || node->is("call")) return {};
    NodePtr& known =
        first[{node->op, to_values(operands), fingerprint(node->attributes), node->pin}];
    if (known != nullptr) return to_nodes(graph, results_of(known));
    Nodes results = with_operands(graph, node, operands);
    known = results[0].value().node;
    return results;
  };
  return rewrite(graph, roots, rule, {.into_regions = true});
}

}  // namespace lazygrad
