// Runs a plan's stages on the host and its accelerators, and moves values between them.
#pragma once

#include "lazygrad/runtime/device.h"
#include "lazygrad/runtime/offload/places.h"

namespace lazygrad {

// `checks` are computed too, for their failures. Variables stay where they were last updated.
Compiled compile_offloaded(const Part& whole, const Values& checks, Places& places,
                           bool allow_fallback,
                           const std::function<Compiled(const Part&)>& compile_for_host);

}  // namespace lazygrad
