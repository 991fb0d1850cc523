#include "lazygrad/graph/thread_pool.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <thread>
#include <vector>

#include "lazygrad/graph/memory.h"

namespace lazygrad {
namespace {

// Longer than the serial stretches of a training step, and short enough to cost nothing when idle.
constexpr std::chrono::microseconds kSpin(300);

#ifdef __x86_64__
constexpr uint64_t kFlushBits = 0x8040;  // MXCSR: FTZ and DAZ.
uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
void relax() { __builtin_ia32_pause(); }
#else
constexpr uint64_t kFlushBits = 1 << 24;  // FPCR: FZ.
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
#endif

// Spins until `done`, or gives up after a while.
template <class F>
bool spin_until(F done) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  do {
    for (int i = 0; i < 64; ++i, relax()) {
      if (done()) return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

int available_cores(const std::filesystem::path& cgroup) {
  cpu_set_t mask;
  const bool has_mask = sched_getaffinity(0, sizeof(mask), &mask) == 0;
  const int64_t machine = std::thread::hardware_concurrency(),
                cores = has_mask ? CPU_COUNT(&mask) : machine;
  const char* const neighbours = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  const int ranks = neighbours != nullptr ? std::max(std::atoi(neighbours), 1) : 1;
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(cgroup / "cpu.max") >> quota >> period)) {  // Version 2, else version 1.
    std::ifstream(cgroup / "cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu/cpu.cfs_period_us") >> period;
  }
  const int64_t allowed = quota > 0 && period > 0 ? divide_up(quota, period) : machine;
  return static_cast<int>(std::max<int64_t>(std::min(cores, allowed / ranks), 1));
}

struct ThreadPool::Workers {
  // Each thread starts on its own stretch of the tasks, so that it meets the same data in one
  // kernel after another, and then helps with the others.
  struct alignas(kAlignment) Stretch {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  explicit Workers(int count) : stretches(count) {}

  void take_tasks(int thread) {
    for (size_t i = 0; i < stretches.size(); ++i) {
      Stretch& stretch = stretches[(thread + i) % stretches.size()];
      for (int64_t index = 0; (index = stretch.next++) < stretch.end;) call(task, index, thread);
    }
  }

  void serve(int thread) {
    for (uint32_t seen = 0; !stopping;) {
      if (!spin_until([&] { return jobs != seen; })) jobs.wait(seen);
      seen = jobs;
      ++busy;
      if (is_open) {
        if (((float_mode() ^ mode) & kFlushBits) != 0) set_float_mode(mode);
        take_tasks(thread);
      }
      --busy;
    }
  }

  const pid_t process = getpid();
  std::atomic<bool> in_use = false;
  std::vector<std::thread> threads;
  std::vector<Stretch> stretches;
  const void* task = nullptr;
  Call call = nullptr;
  uint64_t mode = 0;  // The caller's.
  std::atomic<uint32_t> jobs = 0;
  std::atomic<int> busy = 0;
  std::atomic<bool> is_open = false, stopping = false;
};

ThreadPool::ThreadPool(int threads)
    : threads_(threads), workers_(std::make_unique<Workers>(threads)) {}

ThreadPool::~ThreadPool() {
  if (workers_->process != getpid()) {
    std::ignore = workers_.release();  // A forked child has no threads to join.
    return;
  }
  workers_->stopping = true;
  ++workers_->jobs;
  workers_->jobs.notify_all();
  for (std::thread& thread : workers_->threads) thread.join();
}

bool ThreadPool::is_busy() const { return workers_->in_use; }

void ThreadPool::run(int64_t count, const void* task, Call call) {
  Workers& w = *workers_;
  if (count < 2 || threads_ < 2 || w.process != getpid() || w.in_use.exchange(true)) {
    for (int64_t index = 0; index < count; ++index) call(task, index, 0);
    return;
  }
  while (std::ssize(w.threads) + 1 < threads_) {
    w.threads.emplace_back(&Workers::serve, &w, static_cast<int>(w.threads.size()) + 1);
  }
  w.task = task;
  w.call = call;
  w.mode = float_mode();
  for (int i = 0; i < threads_; ++i) {
    w.stretches[i].next = count * i / threads_;
    w.stretches[i].end = count * (i + 1) / threads_;
  }
  w.is_open = true;
  ++w.jobs;
  w.jobs.notify_all();
  w.take_tasks(0);
  w.is_open = false;
  while (!spin_until([&] { return w.busy == 0; })) std::this_thread::yield();
  w.in_use = false;
}

// Writing the register is slow, so nested scopes only read it.
FlushDenormals::FlushDenormals() : saved_(float_mode()) {
  if ((saved_ & kFlushBits) != kFlushBits) set_float_mode(saved_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() {
  if ((saved_ & kFlushBits) != kFlushBits) set_float_mode(saved_);
}

}  // namespace lazygrad
