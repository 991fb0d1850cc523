#include "lazygrad/graph/op.h"

#include <algorithm>

namespace lazygrad {
namespace {

void release_operands(NodeData& node, std::vector<NodePtr>& pending) {
  const auto release = [&](Values& values) {
    for (Value& value : values) {
      NodePtr operand = std::move(value.node);
      if (operand.use_count() == 1) pending.push_back(std::move(operand));
    }
  };
  release(node.operands);
  for (Region& region : node.regions) release(region.results);
}

}  // namespace

// Takes apart what only this node refers to in a loop, since a chain may be a million nodes long.
NodeData::~NodeData() {
  std::vector<NodePtr> pending;
  release_operands(*this, pending);
  while (!pending.empty()) {
    const NodePtr last_reference = std::move(pending.back());
    pending.pop_back();
    release_operands(const_cast<NodeData&>(*last_reference), pending);
  }
}

const Attribute& NodeData::attribute(std::string_view name) const {
  size_t index = 0;
  while (index < attributes.size() && op->attributes[index].name != name) ++index;
  return attributes.at(index);
}

int Op::attribute_count() const {
  return static_cast<int>(std::count_if(attributes.begin(), attributes.end(),
                                        [](const AttributeSpec& a) { return !a.name.empty(); }));
}

Types types_of(const Values& values) {
  Types types;
  for (const Value& value : values) types.push_back(type_of(value));
  return types;
}

std::string describe(const NodeData& node) {
  return str(node.source, node.source.file != nullptr ? ": " : "", node.op->name,
             node.is_backward ? " (in the backward pass)" : "");
}

std::ostream& operator<<(std::ostream& out, const Type& type) {
  return out << type.dtype << type.shape;
}

bool Inference::same(const Dim& a, const Dim& b, std::string_view what) {
  if (a == b) return true;
  if (!(a - b).is_known()) {
    node.assumed_equal.emplace_back(a, b);
    return true;
  }
  fail(what, " ", a, " and ", b, " differ");
  return false;
}

bool Inference::same(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) fail("shapes ", a, " and ", b, " differ");
  for (int axis = 0; axis < a.rank() && failure.empty(); ++axis) same(a[axis], b[axis], "sizes");
  return failure.empty();
}

bool Inference::same_dtypes(int first_operand) {
  for (int i = first_operand + 1; i < std::ssize(node.operands); ++i) {
    if (dtype(i) != dtype(first_operand)) {
      fail("dtypes ", dtype(first_operand), " and ", dtype(i), " do not mix; cast one of them");
    }
  }
  return failure.empty();
}

bool Inference::same_types(const Values& found, const Values& expected, std::string_view what) {
  if (found.size() != expected.size()) fail("got ", found.size(), " values for ", expected.size());
  for (size_t i = 0; i < found.size() && failure.empty(); ++i) {
    if (found[i].dtype() != expected[i].dtype() || !same(found[i].shape(), expected[i].shape())) {
      failure = str(what, " is ", type_of(found[i]), ", not ", type_of(expected[i]));
    }
  }
  return failure.empty();
}

bool Inference::binds(const Region& region, const Types& arguments) {
  if (region.parameters.size() != arguments.size()) fail("its region takes other parameters");
  for (size_t i = 0; i < arguments.size() && failure.empty(); ++i) {
    if (region.parameters[i].dtype() != arguments[i].dtype) fail("its region takes other dtypes");
    same(region.parameters[i].shape(), arguments[i].shape);
  }
  return failure.empty();
}

bool Inference::has_axis(int64_t axis, int rank) {
  if (axis < 0 || axis >= rank) fail("axis ", axis, " is out of range for rank ", rank);
  return failure.empty();
}

bool Inference::has_axes(const Ints& axes, int rank) {
  for (auto axis = axes.begin(); axis != axes.end() && has_axis(*axis, rank); ++axis) {
    if (std::find(axes.begin(), axis, *axis) != axis) fail("axis ", *axis, " is given twice");
  }
  return failure.empty();
}

bool Inference::is_float(int operand) {
  if (!lazygrad::is_float(dtype(operand)))
    fail("needs floats, not ", dtype(operand), "; cast first");
  return failure.empty();
}

Shape Inference::broadcast(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return broadcast(b, a);
  if (b.rank() == 0 || a == b) return a;
  std::vector<Dim> dims = a.dims();
  for (int axis = -b.rank(); axis < 0; ++axis) {
    Dim& size = dims[a.rank() + axis];
    const Dim other = b[axis];
    if (other == 1) continue;
    if (size == 1 || (same(size, other, "sizes") && other.is_known())) size = other;
  }
  return dims;
}

}  // namespace lazygrad
