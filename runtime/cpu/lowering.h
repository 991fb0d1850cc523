// Orders a part's nodes, and decides where each value lives.
#pragma once

#include "lazygrad/runtime/cpu/program.h"

namespace lazygrad::cpu {

// The part's elementwise ops and reductions must be fused already.
void lower(const Part& part, ProgramBuilder& program);

}  // namespace lazygrad::cpu
