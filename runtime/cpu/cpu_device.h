// The fast device: a part becomes one flat list of SIMD kernels over one arena.
#pragma once

#include "lazygrad/graph/thread_pool.h"
#include "lazygrad/runtime/device.h"

namespace lazygrad {

struct CpuOptions {
  bool fuse = true, reuse_buffers = true, mixed_precision = false;
};
std::unique_ptr<Device> make_cpu_device(ThreadPool& pool, CpuOptions options);

}  // namespace lazygrad
