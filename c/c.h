// A C interface, for embedding a saved graph in any language. docs/install.md has examples.
#ifndef LAZYGRAD_C_H_
#define LAZYGRAD_C_H_

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#include "lazygrad/plugin.h"  // For lg_dtype and lg_error.

#ifdef __cplusplus
extern "C" {
#endif

// A call that can fail gives null, or a message that lives until the thread's next failure.

// Dense and row-major.
typedef struct {
  const char* name;
  lg_dtype dtype;
  int32_t rank;
  const int64_t* sizes;
  const void* data;
} lg_tensor;

typedef struct {
  int32_t count;
  const lg_tensor* tensors;
} lg_outputs;

// Any number of threads may use one.
typedef struct lg_session lg_session;

const char* lg_version(void);

// From .lgraph, .txtpb or .onnx. A null device is the CPU, and 0 threads are all the cores.
lg_error lg_load(const char* path, const char* device, int32_t threads, lg_session** session);
lg_error lg_save(const lg_session* session, const char* path);  // With its trained values.
void lg_close(lg_session* session);

// The outputs are the caller's, until lg_free_outputs. On failure they are null.
lg_error lg_run(lg_session* session, const char* entry, const lg_tensor* feeds, int32_t feed_count,
                const lg_outputs** outputs);
void lg_free_outputs(const lg_outputs* outputs);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)

#endif  // LAZYGRAD_C_H_
