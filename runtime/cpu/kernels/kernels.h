// The inner loops of the CPU device. Each `find` function gives those for this machine's vectors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "lazygrad/graph/dtype.h"
#include "lazygrad/ops/philox.h"

namespace lazygrad::cpu {

// ---- The instructions of a fused loop ----

// Maps work on whole blocks of this many elements, so they need no code for the ends.
inline constexpr int64_t kBlock = 16;

// An operand of an instruction, in bytes. `step` is between elements, or for a map, blocks.
struct Stream {
  int64_t base = 0, offset = 0, row = 0, step = 0;
  std::byte* at(std::byte* const* bases) const { return bases[base] + offset; }
};

struct Instruction;
using InstructionKernel = void (*)(const Instruction& instruction, std::byte* const* bases);

// A map or a copy covers rows by columns; a map's columns are blocks. A reduction takes a dense
// [outer, rows, columns] to a dense [outer, columns].
struct Instruction {
  InstructionKernel run = nullptr;
  int64_t outer = 1, rows = 1, columns = 1;
  Stream out;
  std::array<Stream, 4> in;
  bool is_map = false;
  Stream ahead;  // What a map prefetches as it goes: a part of the next tile.
};

// Maps are named after their op. "add(multiply)" is add(multiply(a, b), c), "subtract(,multiply)"
// is subtract(c, multiply(a, b)), and "where(less)" is where(less(a, b), c, d): inner ops' operands
// come first. `dtype` is that of the last operand. These give null if they have no such kernel.
InstructionKernel find_vector_kernel(std::string_view name, DType dtype);
InstructionKernel find_scalar_kernel(std::string_view name, DType dtype);
InstructionKernel find_cast(DType from, DType to);

inline InstructionKernel find_kernel(std::string_view name, DType dtype) {
  const InstructionKernel vector = find_vector_kernel(name, dtype);
  return vector != nullptr ? vector : find_scalar_kernel(name, dtype);
}

// ---- Matrix products. Offsets count elements. ----

inline constexpr int kMaxTileRows = 6, kMaxTileVectors = 8, kDotColumns = 4;

// The rows of a product's operand a, its result c, and d, which if set is added to it and may be c.
struct JobRows {
  const void *a, *d;
  void* c;
  const int64_t *a_rows, *d_rows, *c_rows;
};

// c[c_rows[i] + j] = d[d_rows[i] + j * d_step] + the sum over k of
// a[a_rows[i] + a_depth[k]] * b[b_depth[k] + j]. d_step is 0 or 1. A panel that is not whole
// vectors wide lets its last vector overlap, and one narrower than a vector needs b padded.
struct PanelJob : JobRows {
  const void* b;
  const int64_t *a_depth, *b_depth;
  int64_t depth, columns, d_step;
  int64_t a_step = 0, b_step = 0;  // If a's is not 0, both lists of the depth go in these steps.
  int64_t ahead = 0;               // If not 0, the first tile prefetches what is that far on in b.
};

// out[k * width + j] = b[b_depth[k] + j * column_stride].
struct PackJob {
  const void* b;
  void* out;
  const int64_t* b_depth;
  int64_t depth, columns, column_stride, width;
  bool is_even;  // Whether b_depth is known to be evenly spaced.
};

// A stretch of the summed axes that is contiguous in both operands, and at least a vector long or
// at the end of one that is.
struct Segment {
  int64_t a, b, length;
};

// c[c_rows[i] + c_columns[j]] = d[d_rows[i] + d_columns[j]] + the dot product of a + a_rows[i]
// and b + b_columns[j].
struct DotJob : JobRows {
  const void* b;
  const int64_t *b_columns, *d_columns, *c_columns;
  const Segment* segments;
  int64_t segment_count, columns;
  bool is_contiguous;  // Whether the columns of both c and d are.
};

// Runs tiles from row `begin` to row `end`.
template <class Job>
using TileKernel = void (*)(const Job& job, int64_t begin, int64_t end);

struct MatmulKernels {
  int64_t lanes = 0, dot_rows = 0;
  // By the rows and vectors of a tile; null where the registers do not hold one.
  std::array<std::array<TileKernel<PanelJob>, kMaxTileVectors + 1>, kMaxTileRows + 1> panel = {};
  std::array<TileKernel<DotJob>, kMaxTileRows + 1> dot = {};
  void (*pack)(const PackJob&) = nullptr;
};
const MatmulKernels& find_matmul_kernels(DType dtype);
// For f32 sums over operands that the map "pair" has made. Null if the CPU cannot multiply bf16.
const MatmulKernels* find_pair_kernels();

// ---- Kernels of single ops ----

struct AdamJob {
  std::array<const void*, 4> in;  // Weight, gradient and the two moments.
  std::array<void*, 3> out;       // Each may be one of those.
  double beta1, beta2, epsilon, rate, correction;
};
using AdamKernel = void (*)(const AdamJob& job, int64_t begin, int64_t end);
AdamKernel find_adam_kernel(DType dtype);

// Makes `columns` draws. Its first three operands are the words of a RandomStream. The fourth is
// never read: how many words it lies after the third is the number of the first draw.
InstructionKernel find_random_kernel(DType dtype);

}  // namespace lazygrad::cpu
