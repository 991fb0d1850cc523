#include "lazygrad/graph/duplicates.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"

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
  const auto put_shape = [&](const Shape& shape) {
    put_all(shape.sizes());
    for (const Dim& dim : shape.dims()) {
      if (dim.is_known()) continue;
      const std::string text = str(dim);
      put(text.data(), text.size());
    }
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
            put_shape(value);
          } else if constexpr (std::is_same_v<T, Dim>) {
            put_shape({value});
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

// Random nodes differ in their streams, so they never match by mistake.
NodePtr* Duplicates::first_like(const NodeData& node, Values operands) {
  if (node.op == &kParameter || node.op == &kInput || node.op == &kVariable ||
      !node.regions.empty() || node.is("call"))
    return nullptr;
  if (node.is("add") || node.is("multiply"))
    std::ranges::sort(operands, {}, [](const Value& x) { return std::pair(x.node->id, x.index); });
  return &first_[{node.op, std::move(operands), fingerprint(node.attributes), node.pin}];
}

}  // namespace lazygrad
