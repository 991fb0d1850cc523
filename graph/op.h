// What an op is, and the nodes that apply one.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "lazygrad/graph/graph.h"
#include "lazygrad/graph/layout.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/graph/tensor.h"

namespace lazygrad {

struct Op;
using Values = std::vector<Value>;

struct Type {
  DType dtype = DType::f32;
  Shape shape;
  int64_t byte_size() const { return shape.count().size() * size_of(dtype); }
  bool operator==(const Type&) const = default;
};
using Types = std::vector<Type>;
std::ostream& operator<<(std::ostream& out, const Type& type);
inline Type type_of(const Value& value) { return {value.dtype(), value.shape()}; }
Types types_of(const Values& values);

// Kind lists Attribute's alternatives in order.
using Attribute = std::variant<int64_t, double, std::string, Ints, Dim, Shape, DType, Tensor>;
enum class Kind { integer, real, text, integers, dim, shape, dtype, tensor };
inline constexpr std::array<std::string_view, 8> kKindNames = {
    "integer", "real", "text", "integers", "dim", "shape", "dtype", "tensor"};
using Attributes = std::vector<Attribute>;
struct AttributeSpec {
  std::string_view name;
  Kind kind;
};

// A closed subgraph: its results depend on nothing outside but its parameters.
struct Region {
  Values parameters, results;
};
using Regions = std::vector<Region>;
inline constexpr int kMaxNesting = 32;
inline constexpr int16_t kNoPin = -1;

// Immutable once built. Operands are older than their node, so a graph has no cycles.
struct NodeData {
  const Op* op = nullptr;
  Values operands;
  Attributes attributes;  // In the order that the op declares them.
  Regions regions;
  Types results;
  std::vector<std::pair<Dim, Dim>> assumed_equal;  // Checked once named sizes have values.
  int64_t id = 0;                                  // Goes up in the order of building.
  int nesting = 0;                                 // The depth of regions in all that it uses.
  // Transforms set these on the nodes that they have just built.
  mutable Source source;
  mutable bool is_backward = false;
  mutable int16_t pin = kNoPin;  // While planning: the place that must compute it.

  ~NodeData();
  bool is(std::string_view op_name) const;
  const Attribute& attribute(std::string_view name) const;
  template <class T = int64_t>
  const T& get(std::string_view name) const {
    return std::get<T>(attribute(name));
  }
  int axis() const { return static_cast<int>(get("axis")); }
  DType dtype() const { return results[0].dtype; }
  const Shape& shape() const { return results[0].shape; }
};
using NodePtr = std::shared_ptr<const NodeData>;

// "model.cc:14: matmul", for the front of a message.
std::string describe(const NodeData& node);

// What a shape rule works with.
class Inference {
 public:
  explicit Inference(NodeData& node) : node(node) {}
  const Shape& shape(int operand) const { return node.operands[operand].shape(); }
  DType dtype(int operand) const { return node.operands[operand].dtype(); }

  // Each of these checks records the first failure.
  bool same(const Dim& a, const Dim& b, std::string_view what);  // Named sizes are checked later.
  bool same(const Shape& a, const Shape& b);
  bool same_dtypes(int first_operand = 0);
  bool same_types(const Values& found, const Values& expected, std::string_view what);
  bool binds(const Region& region, const Types& arguments);
  bool has_axis(int64_t axis, int rank);
  bool has_axes(const Ints& axes, int rank);  // Distinct ones.
  bool is_float(int operand);
  Shape broadcast(const Shape& a, const Shape& b);
  template <class... Parts>
  Types fail(const Parts&... parts) {
    if (failure.empty()) failure = str(parts...);
    return {};
  }

  NodeData& node;
  std::string failure;
};

// What an expansion, a reverse rule or a batching rule works with.
struct Call {
  const NodeData& node;
  Graph graph;
  Nodes x;                         // Operands. For batching, those marked have the batch as axis 0.
  Nodes y = {};                    // Reverse rules: the results,
  Nodes g = {};                    // and their cotangents, with zeros for those unused.
  std::vector<bool> batched = {};  // Batching rules: which operands are,
  Dim batch = 0;                   // and the size of the batch.

  template <class T = int64_t>
  const T& get(std::string_view name) const {
    return node.get<T>(name);
  }
  int axis() const { return node.axis(); }
  // The same op on other operands, with some attributes changed.
  Node again(const Nodes& operands,
             std::initializer_list<std::pair<std::string_view, Attribute>> changes = {}) const;
  template <class... Parts>
  Nodes fail(const Parts&... parts) const {
    return {Node(invalid(parts...))};
  }
};

// Gets dense operands and zeroed results, all widened to f64 or i64.
using ReferenceKernel = absl::Status (*)(const NodeData& node, std::span<const Tensor> x,
                                         std::span<Tensor> y);

inline constexpr int kAnyCount = -1;

// One op. A primitive has a kernel, a view or placements; a composite has an expansion.
struct Op {
  std::string_view name;
  std::string_view doc;  // The call, a colon, and what it gives. The op reference is made of these.
  int operands = 1;
  std::array<AttributeSpec, 6> attributes = {};
  int regions = 0;

  // A composite may leave this out: its results then have the types of its expansion.
  Types (*shape)(Inference& in) = nullptr;
  bool elementwise = false;  // Each result element depends on one of each broadcast operand.
  bool fallible = false;     // Running it can fail.
  bool identity = false;     // The result is operand 0: only transforms tell the difference.
  bool moves_data = false;   // It does no arithmetic, so half types need not be widened.

  ReferenceKernel kernel = nullptr;
  // The result as a view of the operand, where that operand's layout allows one.
  std::optional<Layout> (*view)(const NodeData& node, const Layout& operand) = nullptr;
  // Where each operand is added into a result that starts as zeros.
  std::vector<Layout> (*placements)(const NodeData& node, const Layout& result) = nullptr;
  Nodes (*expand)(const Call& c) = nullptr;

  // The operands' cotangents; unset or missing ones are zero. The driver sums over broadcast axes.
  // A composite without one is differentiated through its expansion, and a primitive is constant.
  Nodes (*reverse)(const Call& c) = nullptr;
  // The result with the batch as axis 0. Without one, vmap loops over a primitive, and goes
  // through the expansion of a composite, whose own reverse rule is then not used.
  Node (*batch)(const Call& c) = nullptr;

  int attribute_count() const;
};
using OpList = std::vector<const Op*>;

inline bool NodeData::is(std::string_view op_name) const { return op->name == op_name; }

}  // namespace lazygrad
