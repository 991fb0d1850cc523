// A compiled part: steps that work on strided arrays in numbered buffers.
#pragma once

#include <functional>

#include "lazygrad/graph/thread_pool.h"
#include "lazygrad/runtime/cpu/cpu_device.h"
#include "lazygrad/runtime/memory_plan.h"

namespace lazygrad::cpu {

struct Array {
  size_t buffer = 0;
  DType dtype = DType::f32;
  Layout layout;

  Array with(Layout other) const { return {buffer, dtype, std::move(other)}; }
  bool operator==(const Array&) const = default;
};

// An array's first element, which is all that a step needs of it as it runs.
struct Address {
  Address(const Array& array)
      : buffer(array.buffer), bytes(array.layout.offset * size_of(array.dtype)) {}
  size_t buffer;
  int64_t bytes;
};

// Where a buffer is: one of the caller's, a constant, or in the arena.
struct Home {
  int64_t external = -1;
  std::byte* constant = nullptr;
  int64_t offset = 0;
};

// The memory of one launch.
struct Frame {
  template <class T = std::byte>
  T* at(const Address& address) const {
    const Home& home = homes[address.buffer];
    std::byte* const own = home.constant != nullptr ? home.constant : arena + home.offset;
    return reinterpret_cast<T*>((home.external >= 0 ? external[home.external] : own) +
                                address.bytes);
  }
  std::byte* scratch(int thread) const { return arena + arena_bytes + thread * scratch_bytes; }

  // Calls f(begin, end, thread) on ranges that cover `count` items, with several threads if
  // `cycles`, a rough cost of all the work, is worth waking them for.
  template <class F>
  void share(int64_t count, int64_t cycles, const F& f) const {
    // Less than this takes longer to move between the cores' caches than to compute.
    constexpr int64_t kCyclesPerTask = 10000, kTasksPerThread = 4;
    const int64_t tasks = std::min({count, cycles / kCyclesPerTask, kTasksPerThread * threads});
    if (tasks < 2 || threads == 1 || pool.is_busy()) return f(int64_t{0}, count, 0);
    pool.run(tasks, [&](int64_t task, int thread) {
      f(count * task / tasks, count * (task + 1) / tasks, thread);
    });
  }

  const Home* homes;
  std::byte* const* external;
  std::byte* arena;
  int64_t arena_bytes, scratch_bytes;
  ThreadPool& pool;
  int threads;  // That have scratch memory.
};

using Step = std::function<absl::Status(const Frame& frame)>;

class ProgramBuilder {
 public:
  ProgramBuilder(ThreadPool& pool, CpuOptions options, const Part& part)
      : options(options),
        pool_(pool),
        threads_(part.is_serial ? 1 : pool.threads()),
        log_(part.log) {}

  Array external(int64_t index, const Type& type);
  Array constant(const Tensor& value);
  // Dense, with its axes in memory in that order, or row-major.
  Array temporary(DType dtype, const Ints& sizes, const Ints& order = {});

  void emit(std::string_view kernel, const std::vector<Array>& uses, Step step,
            int64_t scratch_bytes = 0);
  std::unique_ptr<Executable> finish() &&;

  const CpuOptions options;
  NodePtr node;  // What the next steps are for.

 private:
  struct Program;
  size_t add_buffer(Home home, int64_t bytes = 0);

  ThreadPool& pool_;
  int threads_;
  KernelLog* log_;
  std::vector<Home> homes_;
  std::vector<Lifetime> lifetimes_;
  std::vector<Tensor> constants_;
  std::vector<std::pair<Step, KernelRecord*>> steps_;
  int64_t scratch_bytes_ = 0;
};

// Dense, with its axes in memory in that order, outermost first.
Layout layout_in_order(const Ints& sizes, const Ints& order);
// The axes from the largest stride to the smallest.
Ints memory_order(const Layout& layout);

}  // namespace lazygrad::cpu
