// Our ops in ONNX's. A composite that is not here goes as its expansion.
#include <numbers>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/io/onnx/builder.h"
#include "lazygrad/io/onnx/same_ops.h"
#include "lazygrad/ops/internal.h"

namespace lazygrad::onnx {
namespace {

struct Translation {
  std::string number(double value) const {
    return b.constant(Tensor::scalar(value).to(node.dtype()));
  }
  Names one(const std::string& op, const NamedAttributes& attributes = {}) const {
    return {b.add(op, x, attributes)};
  }
  Names one(const std::string& op, const Names& inputs, const NamedAttributes& attributes) const {
    return {b.add(op, inputs, attributes)};
  }
  const Ints& list(const char* name) const { return node.get<Ints>(name); }
  Ints both_sides(const char* name) const { return joined(list(name), list(name)); }

  Builder& b;
  const NodeData& node;
  const Names& x;
};

Names translate_contract(const Translation& t) {
  const Labels labels = labels_of(t.node);
  std::map<int64_t, char> letters;
  const auto spelled = [&](const Ints& term) {
    std::string text;
    for (const int64_t label : term)
      text += letters.try_emplace(label, static_cast<char>('a' + letters.size())).first->second;
    return text;
  };
  const std::string first = spelled(labels.a), second = spelled(labels.b);
  if (letters.size() > 26) return {};
  return t.one("Einsum", {{"equation", first + "," + second + "->" + spelled(labels.result)}});
}

Names translate_linear(const Translation& t) {
  if (t.node.shape().rank() == 2 && t.node.operands[0].shape().rank() == 2)
    return t.one("Gemm", {{"transB", 1}});
  const std::string product = t.b.add("MatMul", {t.x[0], t.b.add("Transpose", {t.x[1]})});
  return {t.x.size() > 2 ? t.b.add("Add", {product, t.x[2]}) : product};
}

Names translate_convolution(const Translation& t) {
  NamedAttributes attributes = {{"strides", t.list("stride")},
                                {"pads", t.both_sides("padding")},
                                {"dilations", t.list("dilation")},
                                {"group", t.node.get("groups")}};
  if (!t.node.op->name.starts_with("conv_transpose")) return t.one("Conv", attributes);
  attributes.emplace_back("output_padding", t.list("output_padding"));
  return t.one("ConvTranspose", attributes);
}

Names translate_pool(const Translation& t) {
  const Ints& size = t.list("size");
  const bool is_max = t.node.op->name.starts_with("max");
  if (t.node.shape().rank() != std::ssize(size) + 2 ||
      (!is_max && t.list("dilation") != Ints(size.size(), 1)))
    return {};
  NamedAttributes attributes = {
      {"kernel_shape", size}, {"strides", t.list("stride")}, {"pads", t.both_sides("padding")}};
  attributes.emplace_back(is_max ? "dilations" : "count_include_pad",
                          t.node.attribute(is_max ? "dilation" : "count_padding"));
  return t.one(is_max ? "MaxPool" : "AveragePool", attributes);
}

Names translate_reduction(const Translation& t, const std::string& op) {
  const Ints& axes = t.list("axes");
  const NamedAttributes keep = {{"keepdims", t.node.get("keep_dims")}};
  if (axes.empty()) return t.x;
  if (op == "ReduceSum") return t.one(op, {t.x[0], t.b.integers(axes)}, keep);
  return t.one(op,
               joined(keep, {op.starts_with("Arg") ? NamedAttributes::value_type{"axis", axes[0]}
                                                   : NamedAttributes::value_type{"axes", axes}}));
}

Names translate_slice(const Translation& t) {
  const Shape &begins = t.node.get<Shape>("begins"), &shape = t.node.shape(),
              &whole = t.node.operands[0].shape();
  std::vector<Dim> starts, ends;
  Ints axes, steps;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t stride = t.list("strides")[axis];
    if (stride == 1 && shape[axis] == whole[axis]) continue;
    // Going backwards, it may stop before index 0, which only a count from the end can say.
    Dim end = begins[axis] + shape[axis] * stride;
    if (stride < 0 && !end.is_known())
      end = end - whole[axis];
    else if (stride < 0 && end.size() < 0)
      end = -INT32_MAX;
    starts.push_back(begins[axis]);
    ends.push_back(end);
    axes.push_back(axis);
    steps.push_back(stride);
  }
  return t.one(
      "Slice",
      {t.x[0], t.b.sizes(starts), t.b.sizes(ends), t.b.integers(axes), t.b.integers(steps)}, {});
}

// Adds index i along `axis` into place targets[i] of `size`, by gathering each place's sources. A
// row of zeros stands in where a place has fewer than others.
std::string collect(Builder& b, const std::string& x, int64_t rank, int64_t axis,
                    const Ints& targets, int64_t size) {
  std::vector<Ints> sources(size);
  size_t most = 1;
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    sources[targets[i]].push_back(i);
    most = std::max(most, sources[targets[i]].size());
  }
  Ints table, pads(2 * rank);
  for (Ints& row : sources) {
    row.resize(most, std::ssize(targets));
    table = joined(std::move(table), row);
  }
  pads[rank + axis] = 1;
  const std::string rows = b.add(
      "Gather", {b.add("Pad", {x, b.integers(pads)}), b.constant(Tensor::of({size, most}, table))},
      {{"axis", axis}});
  return b.add("ReduceSum", {rows, b.integers({axis + 1})}, {{"keepdims", 0}});
}

Names translate_unslice(const Translation& t) {
  const Shape &begins = t.node.get<Shape>("begins"), &part = t.node.operands[0].shape();
  std::string x = t.x[0];
  std::vector<Dim> before(part.rank(), 0), after = before;
  for (int axis = 0; axis < part.rank(); ++axis) {
    const Dim size = t.node.shape()[axis];
    if (const int64_t stride = t.list("strides")[axis]; stride == 1) {
      before[axis] = begins[axis];
      after[axis] = size - begins[axis] - part[axis];
    } else if (size.is_known() && t.node.dtype() != DType::boolean) {
      x = collect(t.b, x, part.rank(), axis,
                  Layout{{part[axis].size()}, {stride}, begins[axis].size()}.offsets(),
                  size.size());
    } else {
      return {};
    }
  }
  return t.one("Pad", {x, t.b.sizes(joined(before, after))}, {});
}

// Windows along known sizes, with each axis of taps right after the axis that it runs along.
struct InterleavedWindows {
  InterleavedWindows(const Translation& t, const Shape& windowed) {
    const Ints& axes = t.list("axes");
    const int rank = windowed.rank() - static_cast<int>(axes.size());
    for (int axis = 0; axis < rank; ++axis) {
      order.push_back(axis);
      const int64_t i = index_of(axes, axis);
      merged.push_back(i < 0 ? windowed[axis] : windowed[axis] * t.list("sizes")[i]);
      if (i < 0) continue;
      order.push_back(rank + i);
      are_known = are_known && windowed[axis].is_known();
      places[axis] = {{windowed[axis].size(), t.list("sizes")[i]},
                      {t.list("strides")[i], t.list("dilations")[i]}};
    }
  }

  Ints order;               // Of the windowed value's axes.
  std::vector<Dim> merged;  // Its shape with each such pair as one axis.
  std::map<int64_t, Layout, std::greater<>> places;
  bool are_known = true;
};

Names translate_windows(const Translation& t) {
  const InterleavedWindows windows(t, t.node.shape());
  if (!windows.are_known) return {};
  std::string x = t.x[0];
  for (const auto& [axis, places] : windows.places)
    x = t.b.add("Gather", {x, t.b.constant(Tensor::of(places.sizes, places.offsets()))},
                {{"axis", axis}});
  return t.one("Transpose", {x}, {{"perm", inverse_order(windows.order)}});
}

Names translate_fold_windows(const Translation& t) {
  const InterleavedWindows windows(t, t.node.operands[0].shape());
  if (!windows.are_known) return {};
  std::string x = t.b.add(
      "Reshape", {t.one("Transpose", {{"perm", windows.order}})[0], t.b.sizes(windows.merged)});
  const Shape& shape = t.node.shape();
  for (const auto& [axis, places] : windows.places)
    x = collect(t.b, x, shape.rank(), axis, places.offsets(), shape.dims()[axis].size());
  return {x};
}

// The general case is along axis 2 of [shared, outer, size, inner], with the indices spread out.
Names translate_gather(const Translation& t) {
  const Shape &x = t.node.operands[0].shape(), &indices = t.node.operands[1].shape();
  const int shared = static_cast<int>(t.node.get("batch_rank")), axis = t.node.axis();
  const bool is_gather = t.node.is("gather"),
             is_along_last = shared == x.rank() - 1 && indices.rank() == x.rank();
  const auto apply = [&](const Names& inputs, int64_t along) {
    return is_gather ? t.b.add("GatherElements", inputs, {{"axis", along}})
                     : t.b.add("ScatterElements", inputs,
                               {{"axis", along}, {"reduction", std::string("add")}});
  };
  if (is_gather && shared == 0) return t.one("Gather", {{"axis", axis}});
  if (is_along_last) return {apply(t.x, axis)};
  const Dim batch = x.part(0, shared).count(), picks = indices.part(shared, indices.rank()).count();
  const Shape picked = {batch, x.part(shared, axis).count(), picks,
                        x.part(axis + 1, x.rank()).count()};
  const auto as = [&](const std::string& value, const Shape& shape) {
    return t.b.add("Reshape", {value, t.b.sizes(shape)}, {{"allowzero", 1}});
  };
  Names inputs = {as(t.x[0], picked.with(2, x[axis])),
                  t.b.add("Expand", {as(t.x[1], {batch, 1, picks, 1}), t.b.sizes(picked)})};
  if (!is_gather) inputs.push_back(as(t.x[2], picked));
  return {as(apply(inputs, 2), t.node.shape())};
}

Names translate_argsort(const Translation& t) {
  const Names inputs = {t.x[0], t.b.sizes({t.node.shape()[t.node.axis()]})};
  return {t.b.add_node("TopK", inputs,
                       {{"axis", t.node.get("axis")}, {"largest", t.node.get("descending")}}, 2)
              .output(1)};
}

Names translate_division(const Translation& t) {
  const bool is_real = is_float(t.node.dtype());
  const std::string quotient =
      is_real ? t.b.add("Floor", t.one("Div"))
              : t.b.add("Div", {t.b.add("Sub", {t.x[0], t.one("Mod")[0]}), t.x[1]});
  return {t.node.is("floor_divide") ? quotient
                                    : t.b.add("Sub", {t.x[0], t.b.add("Mul", {quotient, t.x[1]})})};
}

Names translate_scan(const Translation& t) {
  const ScanParts parts(t.node);
  const size_t inputs = parts.carries + parts.sequences, ys = t.node.results.size() - parts.carries;
  NamedAttributes attributes = {{"num_scan_inputs", parts.sequences}};
  if (parts.reverse) attributes.emplace_back("scan_input_directions", Ints(parts.sequences, 1));
  if (parts.reverse && ys > 0) attributes.emplace_back("scan_output_directions", Ints(ys, 1));
  NodeProto& scan =
      t.b.add_node("Scan", part_of(t.x, 0, inputs), attributes, t.node.results.size());
  t.b.add_subgraph(scan, "body", t.node.regions[0], joined(Names(inputs), parts.captures(t.x)));
  return {scan.output().begin(), scan.output().end()};
}

Names translate_cond(const Translation& t) {
  NodeProto& branch = t.b.add_node("If", {t.x[0]}, {}, t.node.results.size());
  t.b.add_subgraph(branch, "then_branch", t.node.regions[0], part_of(t.x, 1));
  t.b.add_subgraph(branch, "else_branch", t.node.regions[1], part_of(t.x, 1));
  return {branch.output().begin(), branch.output().end()};
}

Names translate_cast(const Translation& t) {
  return t.one("Cast", {{"to", code_of(t.node.dtype())}});
}

Names translate_extreme(const Translation& t) {
  const bool is_max = t.node.is("maximum");
  if (t.node.dtype() == DType::boolean) return t.one(is_max ? "Or" : "And");
  return t.one(is_max ? "Max" : "Min");
}

Names translate_batch_norm(const Translation& t) {
  const Tensor* is_training = constant_of(t.node.operands[5]);
  const auto is_vector = [](const Value& x) { return x.shape().rank() == 1; };
  if (is_training == nullptr || is_training->item<bool>() ||
      !std::ranges::all_of(part_of(t.node.operands, 1, 5), is_vector))
    return {};
  const NamedAttributes attributes = {{"epsilon", t.node.get<double>("epsilon")},
                                      {"momentum", 1 - t.node.get<double>("momentum")}};
  return t.one("BatchNormalization", part_of(t.x, 0, 5), attributes);
}

using Translate = std::function<Names(const Translation&)>;

std::map<std::string_view, Translate> translations() {
  const auto renamed = [](const char* op) {
    return [=](const Translation& t) { return t.one(op); };
  };
  const auto on_axis = [](const char* op) {
    return [=](const Translation& t) { return t.one(op, {{"axis", t.node.get("axis")}}); };
  };
  const auto reduced = [](const char* op) {
    return [=](const Translation& t) { return translate_reduction(t, op); };
  };
  const auto logarithm = [](double base) {
    return
        [=](const Translation& t) { return t.one("Div", {t.one("Log")[0], t.number(base)}, {}); };
  };
  std::map<std::string_view, Translate> table = {
      {"constant",
       [](const Translation& t) -> Names { return {t.b.constant(t.node.get<Tensor>("value"))}; }},
      {"size", [](const Translation& t) -> Names { return {t.b.size(t.node.get<Dim>("size"))}; }},
      {"arange",
       [](const Translation& t) {
         return t.one("Range", {t.b.size(0), t.b.size(t.node.shape()[0]), t.b.size(1)}, {});
       }},
      {"cast", translate_cast},
      {"divide", renamed("Div")},
      {"pow", renamed("Pow")},
      {"floor_divide", translate_division},
      {"remainder", translate_division},
      {"maximum", translate_extreme},
      {"minimum", translate_extreme},
      {"expm1",
       [](const Translation& t) { return t.one("Sub", {t.one("Exp")[0], t.number(1)}, {}); }},
      {"log1p",
       [](const Translation& t) {
         return t.one("Log", {t.b.add("Add", {t.x[0], t.number(1)})}, {});
       }},
      {"log2", logarithm(std::numbers::ln2)},
      {"log10", logarithm(std::numbers::ln10)},
      {"reduce_sum", reduced("ReduceSum")},
      {"reduce_prod", reduced("ReduceProd")},
      {"reduce_mean", reduced("ReduceMean")},
      {"reduce_max", reduced("ReduceMax")},
      {"reduce_min", reduced("ReduceMin")},
      {"argmax", reduced("ArgMax")},
      {"argmin", reduced("ArgMin")},
      {"softmax", on_axis("Softmax")},
      {"log_softmax", on_axis("LogSoftmax")},
      {"concat", on_axis("Concat")},
      {"cumsum",
       [](const Translation& t) { return t.one("CumSum", {t.x[0], t.b.size(t.node.axis())}, {}); }},
      {"argsort", translate_argsort},
      {"reshape",
       [](const Translation& t) {
         return t.one("Reshape", {t.x[0], t.b.sizes(t.node.shape())}, {{"allowzero", 1}});
       }},
      {"broadcast_to",
       [](const Translation& t) {
         return t.one("Expand", {t.x[0], t.b.sizes(t.node.shape())}, {});
       }},
      {"transpose",
       [](const Translation& t) { return t.one("Transpose", {{"perm", t.list("order")}}); }},
      {"slice", translate_slice},
      {"unslice", translate_unslice},
      {"windows", translate_windows},
      {"fold_windows", translate_fold_windows},
      {"gather", translate_gather},
      {"index_add", translate_gather},
      {"contract", translate_contract},
      {"linear", translate_linear},
      {"batch_norm", translate_batch_norm},
      {"scan", translate_scan},
      {"cond", translate_cond},
  };
  for (const char* op : {"conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"})
    table[op] = translate_convolution;
  for (const char* op : {"max_pool1d", "max_pool2d", "avg_pool1d", "avg_pool2d"})
    table[op] = translate_pool;
  for (const auto& [theirs, ours] : kSameOps) table[ours] = renamed(theirs.data());
  return table;
}

}  // namespace

Names translate(Builder& b, const NodeData& node, const Names& x) {
  static const std::map<std::string_view, Translate> table = translations();
  const auto found = table.find(node.op->name);
  return found != table.end() ? found->second({b, node, x}) : Names();
}

}  // namespace lazygrad::onnx
