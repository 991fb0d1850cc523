// The instructions that compute one tile of a loop.
#pragma once

#include "lazygrad/runtime/cpu/loop.h"

namespace lazygrad::cpu {

// An instruction's base is the scratch, the constants, or the tile's corner in an array.
inline constexpr int64_t kScratchBase = 0, kConstantBase = 1, kFirstArrayBase = 2;

struct TileCode {
  std::vector<Instruction> instructions;
  std::vector<uint64_t> constants;
  int64_t scratch_bytes = 0;
};

// The arrays are those of the loads and then those of the stores. A reduction covers just the tile.
TileCode compile_tile(const Loop& loop, const Ints& extents);

}  // namespace lazygrad::cpu
