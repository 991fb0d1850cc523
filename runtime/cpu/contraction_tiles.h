// Runs a contraction as tiles. Each element of the result is summed by one thread in a fixed order.
#pragma once

#include "lazygrad/runtime/cpu/contraction_plan.h"
#include "lazygrad/runtime/cpu/steps.h"

namespace lazygrad::cpu {

// With `overlap`, it adds to c, in which each that many rows may overlap.
void emit_contraction(const Lowered& op, const ContractionPlan& plan, const Array& c,
                      int64_t overlap = 0);

}  // namespace lazygrad::cpu
