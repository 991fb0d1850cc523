// The release. The packages read it from here.
#pragma once

namespace lazygrad {

inline constexpr char kVersion[] = "0.2.0";

}  // namespace lazygrad
