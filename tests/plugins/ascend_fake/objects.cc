// Tensors, scalars, lists and executors.
#include <map>

#include "tests/plugins/ascend_fake/fake.h"

namespace fake {
namespace {

std::pair<lg_dtype, int64_t> dtype_and_width(int code) {
  const std::map<int, std::pair<lg_dtype, int64_t>> known = {
      {0, {LG_F32, 4}}, {1, {LG_F16, 2}},   {3, {LG_I32, 4}},  {4, {LG_U8, 1}},
      {9, {LG_I64, 8}}, {12, {LG_BOOL, 1}}, {27, {LG_BF16, 2}}};
  require(known.contains(code), "the device has no such dtype");
  return known.at(code);
}

template <class F>
void* created(F make) {
  void* object = nullptr;
  strictly(bad_operand, [&] { object = adopt(std::make_shared<decltype(make())>(make())); });
  return object;
}

void require_no_overlap(Strided layout) {
  std::multimap<int64_t, int64_t> by_stride;
  for (size_t i = 0; i < layout.sizes.size(); ++i) {
    if (layout.sizes[i] > 1) by_stride.emplace(layout.strides[i], layout.sizes[i]);
  }
  for (int64_t reach = 0; const auto& [stride, size] : by_stride) {
    require(stride > reach, "an output overlaps itself");
    reach += (size - 1) * stride;
  }
}

}  // namespace

lg_dtype dtype_of_code(int code) { return dtype_and_width(code).first; }

int prepare(const char* op, const std::vector<const Tensor*>& tensors, size_t output,
            uint64_t* workspace_bytes, Executor** executor,
            const std::function<std::function<void(Arrays)>()>& check) {
  return strictly(bad_operand, [&] {
    for (const Tensor* tensor : tensors) {
      require_alive(tensor);
      require(tensor->rank() <= 8, "a tensor has more than 8 axes");
      const bool is_in_place =
          tensor == tensors[output] || (tensor == tensors[0] && std::string_view(op) == "IndexAdd");
      require(is_in_place || tensor->data != tensors[output]->data, "the output is an input too");
    }
    require_no_overlap(tensors[output]->layout);
    // As on the device, strided operands are first made dense there.
    *workspace_bytes = 0;
    for (const Tensor* tensor : tensors)
      *workspace_bytes += tensor->layout.is_dense() ? 0 : 4 * product(tensor->layout.sizes);
    *executor = static_cast<Executor*>(
        adopt(std::make_shared<Executor>(Executor{op, tensors, check(), *workspace_bytes})));
  });
}

int launch(const char* op, void* workspace, uint64_t bytes, Executor* executor, void* stream) {
  return strictly(bad_operand, [&] {
    require_alive(executor);
    const Executor once = *executor;
    destroy(executor);
    require(once.op == op, "the executor is another operator's");
    require(bytes >= once.workspace_bytes, "the workspace is too small");
    if (bytes > 0) array_of({workspace, LG_U8, {}, static_cast<int64_t>(bytes)});
    std::vector<Array> arrays;
    std::vector<const void*> used = {workspace};
    for (const Tensor* tensor : once.tensors) {
      require_alive(tensor);
      arrays.push_back(array_of(*tensor));
      used.push_back(tensor->data);
    }
    enqueue(stream, used, [compute = once.compute, arrays] { compute(arrays); });
  });
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

void* aclCreateTensor(const int64_t* sizes, uint64_t rank, int code, const int64_t* strides,
                      int64_t offset, int format, const int64_t* storage_sizes,
                      uint64_t storage_rank, void* data) {
  return created([&] {
    const auto [dtype, width] = dtype_and_width(code);
    const int64_t stored = product({storage_sizes, storage_rank});
    int64_t last = offset;
    for (uint64_t i = 0; i < rank; ++i) {
      require(strides[i] >= 0 && sizes[i] > 0, "a stride is negative, or an axis is empty");
      last += (sizes[i] - 1) * strides[i];
    }
    require(format == 2, "the format is not ND");
    require(offset >= 0 && last < stored, "a view leaves its storage; strides count elements");
    return Tensor{
        data, dtype, {{sizes, sizes + rank}, {strides, strides + rank}, offset}, stored * width};
  });
}
void* aclCreateScalar(void* value, int code) {
  return created([&] {
    Scalar scalar{dtype_of_code(code), {}};
    std::memcpy(scalar.bytes.data(), value, dtype_and_width(code).second);
    return scalar;
  });
}
void* aclCreateIntArray(const int64_t* values, uint64_t count) {
  return created([&] { return Ints(values, values + count); });
}
int aclDestroyTensor(const void* object) {
  return strictly(bad_operand, [&] { destroy(object); });
}
int aclDestroyScalar(const void* object) { return aclDestroyTensor(object); }
int aclDestroyIntArray(const void* object) { return aclDestroyTensor(object); }
int aclDestroyAclOpExecutor(void* object) { return aclDestroyTensor(object); }
}
// NOLINTEND(readability-identifier-naming)

}  // namespace fake
