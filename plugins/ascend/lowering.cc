#include "lazygrad/plugins/ascend/lowering.h"

#include <map>

#include "lazygrad/ops/dropout_bits.h"

namespace lazygrad::ascend {
namespace {

using plugin::integers, plugin::is_float, plugin::product, plugin::require;

constexpr Number kOne = {{.integer = 1}};

void drop_out(Device& device, const std::vector<View>& x, double p, int64_t seed, int64_t offset) {
  require(p >= 0 && p <= 1, "dropout_with_mask: p must be from 0 to 1");
  require(offset >= 0 && offset % 4 == 0,
          "dropout_with_mask: offset must be a non-negative multiple of 4");
  const View &y = x[4], &mask = x[5];
  // At 0 and 1, the operator's documents and its code disagree on the mask.
  if (device.is_950 && p > 0 && p < 1)
    return device.run(device.acl.dropout, x[0], nullptr, p, seed, offset, y, mask);
  const int64_t count = product(y.layout.sizes);
  const auto bits = std::make_unique<bool[]>(count);
  DropoutBits{p, static_cast<uint64_t>(seed), static_cast<uint64_t>(offset), count,
              y.dtype == LG_F32 ? 4 : 2}
      .fill(0, count, bits.get());
  std::vector<uint8_t> packed(mask.layout.sizes[0]);
  for (int64_t i = 0; i < count; ++i) packed[i / 8] |= bits[i] << (i % 8);
  device.transfer(device.address(mask), packed.data(), std::ssize(packed), Direction::to_device);
  device.wait();
  device.run(device.acl.apply_mask, x[0], mask, p, y);
}

class Lowering {
 public:
  Lowering(const Device& device, const lg_function& function)
      : acl_(device.acl),
        is_950_(device.is_950),
        function_(function),
        program_{.workspace_bytes = function.workspace_bytes} {}

  Program run() && {
    for (const lg_value& scalar : std::span(function_.scalars, function_.scalar_count)) {
      if (scalar.dtype == LG_F64) continue;  // Only operators' own arguments are.
      program_.calls.emplace_back([scalar](Device& device) {
        device.run(device.acl.fill, View::of(scalar),
                   Number{device.scalars[scalar.scalar], is_float(scalar.dtype)});
      });
    }
    for (const lg_node& node : std::span(function_.nodes, function_.node_count)) {
      next_spare_ = function_.workspace_bytes;
      std::vector<View> x;
      std::ranges::transform(plugin::values_of(node), std::back_inserter(x), View::of);
      lower_node(node, x);
    }
    return std::move(program_);
  }

 private:
  template <class... Parameters, class... Arguments>
  void emit(const Operator<Parameters...>& op, const Arguments&... arguments) {
    if (op.launch.address == nullptr) throw_missing(op.launch.name);
    (require_usable(arguments), ...);
    program_.calls.emplace_back(
        [&op, arguments...](Device& device) { device.run(op, arguments...); });
  }

  static void require_usable(const auto& /*plain*/) {}
  static void require_usable(const View& view) {
    require(view.dtype != LG_F64, "it has no f64");
    require(view.layout.sizes.size() <= kMaxRank, "its operators take at most 8 axes");
    require(std::ranges::none_of(view.layout.strides, [](int64_t stride) { return stride < 0; }),
            "its operators cannot go backwards along an axis");
  }

  // Room for one node's own use. Kernels may write 32 bytes past the end of a value.
  View spare(lg_dtype dtype, const Ints& sizes) {
    const int64_t bytes = product(sizes) * (dtype == LG_I64 ? 8 : 4);
    const int64_t offset = std::exchange(next_spare_, next_spare_ + (bytes + 127) / 64 * 64);
    program_.workspace_bytes = std::max(program_.workspace_bytes, next_spare_);
    return {function_.parameter_count + function_.result_count, offset, dtype,
            Strided::dense(sizes)};
  }

  void lower_node(const lg_node& node, const std::vector<View>& x) {
    const std::string_view op = node.op;
    if (node.kind == LG_VIEW)
      return emit(acl_.copy, x[1], x[0].through(Strided::of(node.layouts[0])));
    if (node.kind == LG_PLACEMENT) return place(node, x);
    if (node.kind == LG_ELEMENTWISE) return map_elements(op, x);
    if (op == "reduce_sum") return sum(integers(node, "axes"), x[0], x[1]);
    if (op == "reduce_max" || op == "reduce_min") {
      const Ints axes = integers(node, "axes");
      return axes.empty()
                 ? emit(acl_.copy, x[1], x[0])
                 : emit(op == "reduce_max" ? acl_.largest : acl_.smallest, x[0], axes, true, x[1]);
    }
    if (op == "cumsum" && x[0].dtype != LG_BOOL)
      return emit(acl_.cumsum, x[0], integers(node, "axis")[0], acl_dtype(x[1].dtype), x[1]);
    if (op == "contract") return contract(plugin::Contraction(node), x);
    if (op == "gather" || op == "index_add") return pick(plugin::Picks(node), x);
    require(op == "dropout_with_mask", "the plugin has no operator for it");
    dropout(node, x);
  }

  void map_elements(std::string_view op, const std::vector<View>& x) {
    static const std::map<std::string_view, Operator<Acl::T, Acl::T> Acl::*> unary = {
        {"negative", &Acl::negative}, {"abs", &Acl::abs},     {"floor", &Acl::floor},
        {"round", &Acl::round},       {"sqrt", &Acl::sqrt},   {"exp", &Acl::exp},
        {"expm1", &Acl::expm1},       {"log", &Acl::log},     {"log1p", &Acl::log1p},
        {"log2", &Acl::log2},         {"log10", &Acl::log10}, {"sin", &Acl::sin},
        {"cos", &Acl::cos},           {"tanh", &Acl::tanh},   {"erf", &Acl::erf},
        {"sigmoid", &Acl::sigmoid}};
    static const std::map<std::string_view, Operator<Acl::T, Acl::T, Acl::T> Acl::*> binary = {
        {"multiply", &Acl::multiply}, {"divide", &Acl::divide},        {"pow", &Acl::pow},
        {"maximum", &Acl::maximum},   {"minimum", &Acl::minimum},      {"equal", &Acl::equal},
        {"less", &Acl::less},         {"less_equal", &Acl::less_equal}};
    if (unary.contains(op)) {
      require(x[0].dtype > LG_U8, "it has that op for signed numbers only");
      require(op != "cos" || !is_950_, "the Ascend 950 has no cosine");
      require(op != "erf" || x[0].dtype != LG_BF16, "it has no erf in bf16");
      const Ints flat = {
          product(x[0].layout.sizes)};  // Short last axes make some of these very slow.
      return emit(acl_.*unary.at(op), x[0].as(flat), x[1].as(flat));
    }
    if (binary.contains(op)) return emit(acl_.*binary.at(op), x[0], x[1], x[2]);
    if (op == "add" || op == "subtract")
      return emit(op == "add" ? acl_.add : acl_.subtract, x[0], x[1], kOne, x[2]);
    if (op == "where") return emit(acl_.where, x[0], x[1], x[2], x[3]);
    require(op == "cast", "the plugin has no operator for it");

    emit(acl_.cast, x[0], acl_dtype(x[1].dtype), x[1]);
  }

  void place(const lg_node& node, const std::vector<View>& x) {
    const View& y = x.back();
    if (std::string_view(node.op) == "fold_windows") return fold(node, x[0], y);
    emit(acl_.zero, y);
    for (int i = 0; i < node.operand_count; ++i)
      emit(acl_.copy, y.through(Strided::of(node.layouts[i])), x[i]);
  }

  // Windows overlap, but one tap of each does not.
  void fold(const lg_node& node, const View& x, const View& y) {
    require(y.dtype == LG_F32, "it would not add windows in f32");
    const Ints taps = integers(node, "sizes");
    emit(acl_.zero, y);
    for (int64_t tap = 0; tap < product(taps); ++tap) {
      const auto at_tap = [&](Strided layout) {
        for (int64_t i = std::ssize(taps), rest = tap; i-- > 0; rest /= taps[i]) {
          layout.offset += rest % taps[i] * layout.strides.back();
          layout.sizes.pop_back();
          layout.strides.pop_back();
        }
        return layout;
      };
      emit(acl_.add_to, y.through(at_tap(Strided::of(node.layouts[0]))),
           x.through(at_tap(x.layout)), kOne);
    }
  }

  void sum(const Ints& axes, const View& x, const View& y) {
    if (axes.empty()) return emit(acl_.copy, y, x);  // To the operator, no axes means all.
    const bool is_half = y.dtype == LG_F16 || y.dtype == LG_BF16;
    const View total = is_half ? spare(LG_F32, y.layout.sizes) : y;
    emit(acl_.sum, x, axes, true, acl_dtype(total.dtype), total);
    if (is_half) emit(acl_.cast, total, acl_dtype(y.dtype), y);
  }

  void contract(const plugin::Contraction& c, const std::vector<View>& x) {
    require(is_float(x[0].dtype), "it multiplies matrices of floats only");
    const auto arranged = [&](const View& whole, const Strided& order) {
      if (order.is_dense()) return whole;
      const View copy = spare(whole.dtype, order.sizes);
      emit(acl_.copy, copy, whole.through(order));
      return copy;
    };
    const View a = arranged(x[0], c.a), b = arranged(x[1], c.b);
    const View y = c.result.is_dense() ? x[2] : spare(x[2].dtype, c.result.sizes);
    emit(acl_.batch_matmul, a.as(c.a_sizes), b.as(c.b_sizes), y.as(c.result_sizes), kKeepDType);
    if (!c.result.is_dense()) emit(acl_.copy, x[2].through(c.result), y);
  }

  // By the rows of one table, since not every chip has the operator that gathers along an axis.
  void pick(const plugin::Picks& p, const std::vector<View>& x) {
    const int64_t tables = p.batch * p.outer;
    const View sizes = spare(LG_I64, {tables}), ends = spare(LG_I64, {tables}),
               starts = spare(LG_I64, {tables});
    const View rows = spare(LG_I64, {p.batch, p.outer, p.count});
    emit(acl_.fill, sizes, Number{{.integer = p.size}});
    emit(acl_.cumsum, sizes, int64_t{0}, AclDType::i64, ends);
    emit(acl_.subtract, ends, sizes, kOne, starts);
    emit(acl_.add, starts.as({p.batch, p.outer, 1}), x[1].as({p.batch, 1, p.count}), kOne, rows);
    const Ints table = {tables * p.size, p.inner}, picked = {tables * p.count, p.inner};
    if (x.size() == 3)
      return emit(acl_.index_select, x[0].as(table), int64_t{0}, rows.as({picked[0]}),
                  x[2].as(picked));
    require(x[0].dtype != LG_F16 && x[0].dtype != LG_BF16, "it would not add rows in f32");
    emit(acl_.copy, x[3], x[0]);
    emit(acl_.index_add, x[3].as(table), int64_t{0}, rows.as({picked[0]}), x[2].as(picked), kOne,
         x[3].as(table));
  }

  void dropout(const lg_node& node, const std::vector<View>& x) {
    const int32_t p = node.operands[1].scalar, seed = node.operands[2].scalar,
                  offset = node.operands[3].scalar;
    require(p >= 0 && seed >= 0 && offset >= 0, "p, seed and offset must be known on the host");
    require(is_950_ || x[0].dtype == LG_F32, "this chip would round p to a half type");
    require_usable(x[0]);
    program_.calls.emplace_back([=](Device& device) {
      drop_out(device, x, device.scalars[p].real, device.scalars[seed].integer,
               device.scalars[offset].integer);
    });
  }

  const Acl& acl_;
  bool is_950_;
  const lg_function& function_;
  Program program_;
  int64_t next_spare_ = 0;
};

}  // namespace

Program lower(const Device& device, const lg_function& function) {
  return Lowering(device, function).run();
}

}  // namespace lazygrad::ascend
