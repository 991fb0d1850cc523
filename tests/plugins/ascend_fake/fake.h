// A strict stand-in for Huawei's ACL and aclnn. It computes real results, but only when a stream is
// waited for, and it answers misuse with an error and a line on standard error.
// FAKE_ASCEND_CHIP names the chip; by default it is a 950.
#pragma once

#include "lazygrad/plugins/npu_sim/arrays.h"

namespace fake {

using namespace lazygrad::plugin;  // NOLINT(google-build-using-namespace)

enum Code {
  ok = 0,
  invalid_parameter = 100000,
  repeated_init = 100002,
  no_context = 107002,
  out_of_memory = 207001,
  bad_operand = 161002
};

struct Tensor {
  void* data;
  lg_dtype dtype;
  Strided layout;
  int64_t bytes;  // Of its storage.

  int64_t rank() const { return std::ssize(layout.sizes); }
};
struct Scalar {
  lg_dtype dtype;
  alignas(8) std::array<std::byte, 8> bytes;
};
using Arrays = const std::vector<Array>&;
struct Executor {
  std::string op;
  std::vector<const Tensor*> tensors;
  std::function<void(Arrays)> compute;
  uint64_t workspace_bytes;
};

// Runs a call of the interface, and turns what it throws into `code`.
int strictly(Code code, const std::function<void()>& call);
bool is_950();
void require_one_set_of_libraries();
lg_dtype dtype_of_code(int code);
Array array_of(const Tensor& tensor);
void enqueue(void* stream, std::vector<const void*> memory, std::function<void()> work);

// Objects that the caller must destroy, once.
void* adopt(const std::shared_ptr<void>& object);
void require_alive(const void* object);
void destroy(const void* object);

// `check` gives the work, which gets the arrays of `tensors`. The one at `output` is written.
int prepare(const char* op, const std::vector<const Tensor*>& tensors, size_t output,
            uint64_t* workspace_bytes, Executor** executor,
            const std::function<std::function<void(Arrays)>()>& check);
int launch(const char* op, void* workspace, uint64_t bytes, Executor* executor, void* stream);

}  // namespace fake

// Defines both calls of an operator. The body follows, with `size` and `executor` as last
// parameters.
#define OPERATOR(name, ...)                                                             \
  extern "C" int aclnn##name(void* workspace, uint64_t bytes, fake::Executor* executor, \
                             void* stream) {                                            \
    return fake::launch(#name, workspace, bytes, executor, stream);                     \
  }                                                                                     \
  extern "C" int aclnn##name##GetWorkspaceSize(__VA_ARGS__, uint64_t* size,             \
                                               fake::Executor** executor)
