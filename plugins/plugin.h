// The C interface of device plugins. docs/plugins.md explains it, and plugins/npu_sim/ is an
// example.
//
// A plugin is a shared library that exports `lazygrad_plugin`. It needs nothing else of lazygrad.
// What lazygrad passes lives until the call returns, unless it says otherwise here.
#ifndef LAZYGRAD_PLUGIN_H_
#define LAZYGRAD_PLUGIN_H_

// NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C.
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LG_PLUGIN_VERSION 1

// Null for success. Otherwise why not, in text that lives until the thread's next call of the
// plugin.
typedef const char* lg_error;

// An LG_BOOL is one byte, 0 or 1.
typedef enum { LG_BOOL, LG_U8, LG_I32, LG_I64, LG_F16, LG_BF16, LG_F32, LG_F64 } lg_dtype;

// A number that the host knows at launch: `real` for a float dtype, and otherwise `integer`.
typedef struct {
  double real;
  int64_t integer;
} lg_scalar;

// An array, dense and row-major. It is never empty.
typedef struct {
  lg_dtype dtype;
  int32_t rank;
  const int64_t* sizes;
  int64_t bytes;
  // Where it lies in a launch. The offset is a multiple of 64. Not set for `takes`.
  int32_t buffer;
  int64_t offset;
  // Its place among the launch's scalars, or -1. `takes` sees 0 or -1.
  int32_t scalar;
} lg_value;

// Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ..., counted in elements.
// Strides may be zero or negative.
typedef struct {
  int32_t rank;
  const int64_t* sizes;
  const int64_t* strides;
  int64_t offset;
} lg_layout;

// The fields that its kind does not use are zero.
typedef struct {
  const char* name;
  int32_t count;  // An integer, a size or a dtype is a list of one.
  const int64_t* integers;
  double real;
  const char* text;
} lg_attribute;

typedef enum {
  LG_PLAIN,
  LG_ELEMENTWISE,  // Operands broadcast, as in NumPy.
  LG_VIEW,         // The result is the operand, read through layouts[0].
  LG_PLACEMENT,    // The result is zeros, plus each operand i added through layouts[i].
  LG_COMPOSITE     // A device that refuses it gets its expansion instead.
} lg_node_kind;

typedef struct {
  const char* op;  // As in docs/ops.md.
  lg_node_kind kind;
  int32_t operand_count, result_count, attribute_count;
  const lg_value* operands;
  const lg_value* results;
  const lg_attribute* attributes;
  const lg_layout* layouts;
} lg_node;

// A launch has these buffers: the parameters, then the results, then the workspace.
// A function lives, with all that it points to, until its program is released.
typedef struct {
  int32_t parameter_count, result_count, scalar_count, node_count;
  const lg_value* parameters;  // Never written.
  const lg_value* results;     // Each is a result of a node, and no two are the same.
  // Each has a place in the workspace, for the device to fill if its kernels need it there.
  const lg_value* scalars;
  const lg_node* nodes;     // In an order that can run. A result never overlaps its operands.
  int64_t workspace_bytes;  // Holds the scalars, and the nodes' other results.
  // In it, each value is followed by at least 32 bytes that nothing uses.
  // For a plugin that asks for it, the same as an ONNX model. Its inputs are "parameter0"... and,
  // unless they are constants, "scalar0"...; its outputs are "result0"...
  const char* onnx;
  int64_t onnx_bytes;
} lg_function;

typedef struct {
  const char* instance;     // What follows the colon in the device's name.
  const char* description;  // One line.
  int64_t memory_bytes;     // In all, and for one allocation. 0: no stated limit.
  int64_t max_allocation_bytes;
  const char* precision;    // Null, or what it narrows, as in "computes f32 in f16".
  const char* unavailable;  // Null, or why it cannot be opened.
} lg_device_info;

typedef struct {
  const char* name;
  const char* value;
} lg_setting;

typedef struct lg_device lg_device;  // The plugin defines these two.
typedef struct lg_program lg_program;

// One thread at a time calls an open device, and not always the same one. A device can be open
// several times at once.
typedef struct {
  int32_t version;     // LG_PLUGIN_VERSION. It comes first in every version.
  int32_t wants_onnx;  // If so, it is offered only nodes that have an ONNX form.

  // Calls `found` for each device. The first is the one meant by a name without an instance.
  lg_error (*list)(void (*found)(void* context, const lg_device_info* info), void* context);
  // An unknown setting is an error.
  lg_error (*open)(const char* instance, const lg_setting* settings, int32_t setting_count,
                   lg_device** device);
  void (*close)(lg_device* device);  // After all is freed and released.

  // At least one byte, aligned to 64. The host only ever passes the address back.
  lg_error (*allocate)(lg_device* device, int64_t bytes, void** memory);
  void (*free)(lg_device* device, void* memory);  // When no queued work uses it.

  lg_error (*takes)(lg_device* device, const lg_node* node);
  // `workspace_bytes` starts as the function's. A program that needs more or less changes it.
  lg_error (*compile)(lg_device* device, const lg_function* function, lg_program** program,
                      int64_t* workspace_bytes);
  void (*release)(lg_device* device, lg_program* program);  // When no queued work uses it.

  // These three join one queue, and may return at once. `host` lives until the next wait.
  lg_error (*upload)(lg_device* device, void* memory, const void* host, int64_t bytes);
  lg_error (*download)(lg_device* device, void* host, const void* memory, int64_t bytes);
  lg_error (*launch)(lg_device* device, lg_program* program, void* const* buffers,
                     const lg_scalar* scalars);
  // Empties the queue, and gives the first failure in it. The device stays usable after one.
  lg_error (*wait)(lg_device* device);
} lg_plugin;

__attribute__((visibility("default"))) const lg_plugin* lazygrad_plugin(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size)

#endif  // LAZYGRAD_PLUGIN_H_
