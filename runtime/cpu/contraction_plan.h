// Chooses how to run a contraction on the matrix kernels.
#pragma once

#include "lazygrad/ops/internal.h"
#include "lazygrad/runtime/cpu/kernels/kernels.h"
#include "lazygrad/runtime/cpu/program.h"

namespace lazygrad::cpu {

inline constexpr int64_t kPanelDepth = 288, kDotDepth = 1024;  // Per pass, to stay in the cache.

// Some of a contraction's axes, as they lie in its operands a and b and in its result c.
struct AxisGroup {
  Layout a, b, c;
  Ints result_axes = {};  // Before any were merged.
  int64_t count() const { return a.count(); }
  int64_t run() const { return a.sizes.back(); }  // The size of the innermost.
};

struct ContractionPlan {
  // Panels multiply elements of a by vectors along b's columns. Dots run vectors along the depth.
  enum class Form { panels, dots };
  Form form = Form::panels;
  bool swapped = false;  // Whether a is the second operand.
  const MatmulKernels* kernels = nullptr;
  Ints b_order = {};  // If set, b is first copied into this order.
  Ints c_order = {};  // Empty for row-major.
  AxisGroup batch = {}, rows = {}, columns = {}, depth = {};
  bool packs_a = false, packs_b = false;  // Whether each block or panel is copied before use.
  bool streams_b = false;  // Whether each panel is one stretch of memory, to fetch ahead.
  int64_t vectors = 1;     // In a whole panel.
  int64_t pass_depth = kPanelDepth;
  double cycles = 0;
};

// `c` is the result's layout if it must have one. With `taps`, the result's last axes overlap
// others in memory, and that many of them are kept as the innermost rows.
ContractionPlan plan_contraction(const Labels& labels, const Layout& first, const Layout& second,
                                 const MatmulKernels& kernels, const std::optional<Layout>& c,
                                 int taps = 0);

// Plans each kind of product once, since an unrolled model repeats a few of them many times.
class ContractionPlans {
 public:
  const ContractionPlan& of(const Labels& labels, const Layout& first, const Layout& second,
                            const MatmulKernels& kernels, const std::optional<Layout>& c);

 private:
  std::map<std::pair<const MatmulKernels*, Ints>, ContractionPlan> plans_;
};

// The same as panels, for a copy of b with its elements in `order`, where that fills whole panels.
struct PackedPlan {
  ContractionPlan plan;
  Layout order;
};
std::optional<PackedPlan> plan_packed_contraction(const Labels& labels, const Layout& first,
                                                  const Layout& second,
                                                  const MatmulKernels& kernels, const Layout& c,
                                                  bool swapped);

}  // namespace lazygrad::cpu
