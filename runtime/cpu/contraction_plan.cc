#include "lazygrad/runtime/cpu/contraction_plan.h"

#include <cmath>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/memory.h"

namespace lazygrad::cpu {
namespace {

using Form = ContractionPlan::Form;

struct Side {
  Ints labels;
  Layout layout;

  bool has(int64_t label) const { return index_of(labels, label) >= 0; }
  int64_t stride(int64_t label) const {
    return has(label) ? layout.strides[index_of(labels, label)] : 0;
  }
  int64_t size(int64_t label) const { return layout.sizes[index_of(labels, label)]; }

  // Those of its labels that `keep` accepts, outermost in memory first.
  template <class F>
  Ints in_memory_order(F keep) const {
    Ints found;
    for (const int64_t axis : memory_order(layout)) {
      if (layout.sizes[axis] > 1 && keep(labels[axis])) found.push_back(labels[axis]);
    }
    return found;
  }

  // Becomes dense with those labels innermost, and gives the order of its axes.
  Ints arrange(const Ints& inner) {
    Ints order = count_up(0, layout.rank());
    std::erase_if(order, [&](int64_t axis) { return index_of(inner, labels[axis]) >= 0; });
    for (const int64_t label : inner) order.push_back(index_of(labels, label));
    layout = layout_in_order(layout.sizes, order);
    return order;
  }
};

AxisGroup group_of(const Ints& labels, const Side& a, const Side& b, const Side& c) {
  std::vector<Layout> layouts(3);
  Ints result_axes;
  for (const int64_t label : labels) {
    result_axes.push_back(index_of(c.labels, label));
    for (int i = 0; const Side* side : {&a, &b, &c}) {
      layouts[i].sizes.push_back((a.has(label) ? a : b).size(label));
      layouts[i++].strides.push_back(side->stride(label));
    }
  }
  merge_axes(layouts);
  return {layouts[0], layouts[1], layouts[2], result_axes};
}

// The costs are rough counts of cycles on a core that starts two multiply-adds in each.
double copy_cycles(int64_t elements, const MatmulKernels& kernels) {
  return 60 + 3.5 * static_cast<double>(elements) / static_cast<double>(kernels.lanes);
}

double price_panels(ContractionPlan& plan, const MatmulKernels& kernels) {
  const int64_t rows = plan.rows.count(), depth = plan.depth.count(), run = plan.columns.run();
  const int64_t stride = plan.columns.b.strides.back(), vectors = divide_up(run, kernels.lanes);
  const int64_t tile_rows = divide_up(rows, divide_up(rows, kMaxTileRows));
  plan.vectors = kMaxTileVectors;
  while (kernels.panel[tile_rows][plan.vectors] == nullptr) --plan.vectors;
  // Rows of b that are far apart, or a power of two apart, fall out of the cache between tiles.
  const int64_t spacing = plan.depth.b.strides.back() / kernels.lanes;
  const bool crowds = spacing > plan.vectors && depth * spacing > 512;
  plan.packs_b = stride != 1 || (crowds && rows > 4 * kMaxTileRows);
  // With few rows, a large b comes straight from memory, which is fastest along a few of its rows.
  if (crowds && !plan.packs_b && plan.columns.count() * depth > 1 << 17) plan.pass_depth = 16;
  const int64_t panels = divide_up(vectors, plan.vectors), tiles = divide_up(rows, tile_rows);
  double packing = plan.packs_b ? 1.5 : 0;
  if (stride != 1 && stride != 0)
    packing = plan.depth.b.strides.back() == 1 ? 3.5 : 1.2 * static_cast<double>(kernels.lanes);
  // The same goes for a, if enough panels share it to pay for the copy.
  const int64_t a_spacing = std::max(plan.rows.a.strides.back(), plan.depth.a.strides.back());
  plan.packs_a = plan.rows.a.rank() == 1 && plan.depth.a.rank() == 1 && panels >= 8 &&
                 depth >= 128 && rows >= 24 &&
                 a_spacing % (plan.rows.a.strides[0] == 1 ? 128 : 1024) == 0;
  const int64_t ragged = run < kernels.lanes ? 2 * run * rows + 3 * depth : 0;
  const int64_t arithmetic = depth * std::max(rows * vectors / 2, 4 * tiles * panels);
  const int64_t per_run = arithmetic + rows * vectors + 20 * tiles * panels + 20 * panels + ragged;
  const int64_t runs = plan.columns.count() / run;
  return (static_cast<double>(per_run) + packing * static_cast<double>(depth * vectors)) *
         static_cast<double>(runs);
}

double price_dots(const ContractionPlan& plan, const MatmulKernels& kernels) {
  const int64_t rows = plan.rows.count(), run = plan.depth.run(), runs = plan.depth.count() / run;
  const int64_t tiles = divide_up(rows, kernels.dot_rows);
  const int64_t steps = runs * (run / kernels.lanes + (run % kernels.lanes == 0 ? 0 : 3));
  const int64_t per_columns =
      steps * std::max(2 * rows, 4 * tiles) * 17 / 16 + 8 * runs * tiles +
      (10 * rows + 10 * tiles + 15) * divide_up(plan.depth.count(), kDotDepth);
  return static_cast<double>(per_columns) *
         static_cast<double>(divide_up(plan.columns.count(), kDotColumns));
}

// The plan in that form, with b copied first or as it is. It costs infinity if it cannot run.
ContractionPlan consider(ContractionPlan plan, bool copies_b, const Side& a, Side b, Side c,
                         bool c_is_fixed, const Ints& taps, const MatmulKernels& kernels) {
  plan.kernels = &kernels;
  const Ints batch = c.in_memory_order([&](int64_t label) { return a.has(label) && b.has(label); });
  const Ints rows = joined(
      a.in_memory_order([&](int64_t label) { return !b.has(label) && index_of(taps, label) < 0; }),
      taps);
  const bool is_dots = plan.form == Form::dots;
  const Ints depth =
      (is_dots || copies_b ? a : b).in_memory_order([&](int64_t label) { return !c.has(label); });
  const Ints columns = (copies_b || c_is_fixed ? c : b).in_memory_order([&](int64_t label) {
    return !a.has(label);
  });
  if (copies_b) {
    plan.b_order = b.arrange(is_dots ? joined(columns, depth) : joined(depth, columns));
    plan.cycles += copy_cycles(b.layout.count(), kernels);
  }
  // What reads a result in another order may have to transpose it.
  if (!is_dots && !c_is_fixed && !columns.empty() && c.stride(columns.back()) != 1) {
    plan.c_order = c.arrange(joined(joined(batch, rows), columns));
    plan.cycles += copy_cycles(c.layout.count(), kernels);
  }
  plan.batch = group_of(batch, a, b, c);
  plan.rows = group_of(rows, a, b, c);
  plan.columns = group_of(columns, a, b, c);
  plan.depth = group_of(depth, a, b, c);
  const AxisGroup& vectors = is_dots ? plan.depth : plan.columns;
  if (is_dots && (vectors.run() < kernels.lanes || vectors.a.strides.back() != 1 ||
                  vectors.b.strides.back() != 1)) {
    plan.cycles = INFINITY;
    return plan;
  }
  if (!is_dots && vectors.c.strides.back() != 1) {  // Then a panel is one column wide.
    for (Layout* layout : {&plan.columns.a, &plan.columns.b, &plan.columns.c}) {
      layout->sizes.push_back(1);
      layout->strides.push_back(1);
    }
  }
  plan.cycles += static_cast<double>(plan.batch.count()) *
                 (is_dots ? price_dots(plan, kernels) : price_panels(plan, kernels));
  return plan;
}

}  // namespace

ContractionPlan plan_contraction(const Labels& labels, const Layout& first, const Layout& second,
                                 const MatmulKernels& kernels, const std::optional<Layout>& c,
                                 int taps) {
  const Side sides[] = {{labels.a, first}, {labels.b, second}};
  Ints sizes;
  for (const int64_t label : labels.result)
    sizes.push_back(sides[sides[0].has(label) ? 0 : 1].size(label));
  const Side result{labels.result, c.value_or(Layout::dense(sizes))};
  const Ints tap_labels = part_of(labels.result, labels.result.size() - taps);
  ContractionPlan best{.cycles = INFINITY};
  for (const bool swapped : {false, true}) {
    const Side &a = sides[swapped ? 1 : 0], &b = sides[swapped ? 0 : 1];
    if (taps > 0 && !a.has(tap_labels[0])) continue;
    for (const Form form : {Form::panels, Form::dots}) {
      for (const bool copies_b : {false, true}) {
        ContractionPlan plan =
            consider({form, swapped}, copies_b, a, b, result, c.has_value(), tap_labels, kernels);
        if (plan.cycles < best.cycles) best = std::move(plan);
      }
    }
  }
  return best;
}

const ContractionPlan& ContractionPlans::of(const Labels& labels, const Layout& first,
                                            const Layout& second, const MatmulKernels& kernels,
                                            const std::optional<Layout>& c) {
  const Ints none;
  Ints key;
  for (const Ints* part : {&labels.a, &labels.b, &labels.result, &first.sizes, &first.strides,
                           &second.sizes, &second.strides, c ? &c->strides : &none}) {
    key.insert(key.end(), part->begin(), part->end());
    key.push_back(std::ssize(*part));
  }
  const auto [found, is_new] = plans_.try_emplace({&kernels, std::move(key)});
  if (is_new) found->second = plan_contraction(labels, first, second, kernels, c);
  return found->second;
}

std::optional<PackedPlan> plan_packed_contraction(const Labels& labels, const Layout& first,
                                                  const Layout& second,
                                                  const MatmulKernels& kernels, const Layout& c,
                                                  bool swapped) {
  const Side sides[] = {{labels.a, first}, {labels.b, second}};
  ContractionPlan plan = consider({Form::panels, swapped}, false, sides[swapped ? 1 : 0],
                                  sides[swapped ? 0 : 1], {labels.result, c}, true, {}, kernels);
  const int64_t width = plan.vectors * kernels.lanes, depth = plan.depth.count(),
                panels = plan.columns.count() / width;
  if (plan.batch.count() > 1 || plan.depth.b.rank() > 1 || plan.columns.b.rank() > 1 ||
      plan.columns.count() % width != 0)
    return std::nullopt;
  const int64_t step = plan.columns.b.strides[0];
  const Layout order = {{panels, depth, width}, {step * width, plan.depth.b.strides[0], step}};
  plan.columns.a = {{panels, width}, {0, 0}};
  plan.columns.b = {{panels, width}, {depth * width, 1}};
  plan.columns.c = {{panels, width}, {width, 1}};
  plan.depth.b.strides = {width};
  plan.packs_b = false;
  plan.streams_b = true;
  plan.pass_depth = kPanelDepth;
  return PackedPlan{plan, order};
}

}  // namespace lazygrad::cpu
