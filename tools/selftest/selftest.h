// The conformance suite: one device against `reference`, with fallback off.
#pragma once

#include <iosfwd>

#include "lazygrad/runtime/session.h"

namespace lazygrad {

// Reports to `out`. A refusal is no failure; a wrong value or an error is.
absl::Status selftest(SessionOptions options, std::ostream& out);

}  // namespace lazygrad
