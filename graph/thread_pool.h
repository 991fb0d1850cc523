// Threads that share the tasks of one job.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

namespace lazygrad {

// The cores that this process may use, by its affinity mask and its container's quota. The ranks
// that mpirun starts on one machine share them.
int available_cores(const std::filesystem::path& cgroup = "/sys/fs/cgroup");

// Workers start with the first job, spin briefly between jobs, and then sleep.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }
  bool is_busy() const;  // If so, a job would run on its caller alone.

  // Calls task(index, thread) for each index, and waits. The caller takes part as thread 0, and
  // works alone while another caller has the workers, or after a fork. Workers treat denormal
  // numbers as the caller does.
  template <class F>
  void run(int64_t count, const F& task) {
    run(count, &task, [](const void* f, int64_t index, int thread) {
      (*static_cast<const F*>(f))(index, thread);
    });
  }

 private:
  struct Workers;
  using Call = void (*)(const void* task, int64_t index, int thread);
  void run(int64_t count, const void* task, Call call);

  int threads_;
  std::unique_ptr<Workers> workers_;
};

// Makes this thread treat denormal numbers, which are slow, as zero, until the end of the scope.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace lazygrad
