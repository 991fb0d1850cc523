// The calls of Huawei's ACL and aclnn that the plugin makes, found at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace lazygrad::ascend {

struct AclTensor;
struct AclScalar;
struct AclIntArray;
struct AclExecutor;
using Context = void*;
using Stream = void*;
using Code = int32_t;  // 0 is success.

enum class AclDType : int {
  f32 = 0,
  f16 = 1,
  i32 = 3,
  u8 = 4,
  i64 = 9,
  f64 = 11,
  boolean = 12,
  bf16 = 27
};
enum class Direction : int { to_device = 1, to_host = 2 };
inline constexpr int kHugePagesFirst = 0, kHighBandwidthMemory = 1, kFormatNd = 2, kMaxRank = 8;
inline constexpr int8_t kKeepDType = 0;  // As cubeMathType: f32 products stay f32.

// Either the libraries of new releases, or those of old ones. They must not be mixed.
class Libraries {
 public:
  enum Part { runtime, objects, math, nn };
  Libraries();
  void* find(Part part, const std::string& name) const;  // Null if it is not there.

 private:
  void* handles_[4] = {};
};

template <class Signature>
struct Function;
template <class Result, class... Parameters>
struct Function<Result(Parameters...)> {
  Function(const Libraries& libraries, Libraries::Part part, std::string name)
      : name(std::move(name)),
        address(reinterpret_cast<Result (*)(Parameters...)>(libraries.find(part, this->name))) {}
  Result operator()(Parameters... arguments) const;

  std::string name;
  Result (*address)(Parameters...);
};

[[noreturn]] void throw_missing(const std::string& name);

template <class Result, class... Parameters>
Result Function<Result(Parameters...)>::operator()(Parameters... arguments) const {
  if (address == nullptr) throw_missing(name);
  return address(arguments...);
}

// An operator is two calls: the first gives an executor, which is good for one launch.
template <class... Parameters>
struct Operator {
  Operator(const Libraries& libraries, Libraries::Part part, const std::string& name)
      : prepare(libraries, part, "aclnn" + name + "GetWorkspaceSize"),
        launch(libraries, part, "aclnn" + name) {}

  Function<Code(Parameters..., uint64_t* workspace_bytes, AclExecutor**)> prepare;
  Function<Code(void* workspace, uint64_t bytes, AclExecutor*, Stream)> launch;
};

struct Acl {
  using T = AclTensor*;
  using S = AclScalar*;
  using A = AclIntArray*;
  using enum Libraries::Part;

  // Throws why not, if the libraries are missing. ACL is never finalized: others may be using it.
  static const Acl& get();
  std::string chip() const;
  void check(Code code, const std::string& call) const;
  template <class... Parameters, class... Arguments>
  void call(const Function<Code(Parameters...)>& function, Arguments... arguments) const {
    check(function(arguments...), function.name);
  }

  Libraries in = {};

  Function<Code(const char* config)> init{in, runtime, "aclInit"};
  Function<const char*()> recent_error{in, runtime, "aclGetRecentErrMsg"};
  Function<const char*()> soc_name{in, runtime, "aclrtGetSocName"};
  Function<Code(uint32_t*)> device_count{in, runtime, "aclrtGetDeviceCount"};
  Function<Code(Context*)> get_context{in, runtime, "aclrtGetCurrentContext"};
  Function<Code(Context)> set_context{in, runtime, "aclrtSetCurrentContext"};
  Function<Code(int32_t)> set_device{in, runtime, "aclrtSetDevice"},
      reset_device{in, runtime, "aclrtResetDevice"};
  Function<Code(int kind, size_t* free, size_t* total)> memory_info{in, runtime, "aclrtGetMemInfo"};
  Function<Code(Stream*)> create_stream{in, runtime, "aclrtCreateStream"};
  Function<Code(Stream)> destroy_stream{in, runtime, "aclrtDestroyStream"},
      synchronize{in, runtime, "aclrtSynchronizeStream"};
  Function<Code(void**, size_t, int policy)> allocate{in, runtime, "aclrtMalloc"};
  Function<Code(void*)> free{in, runtime, "aclrtFree"};
  Function<Code(void* to, size_t room, const void* from, size_t bytes, Direction, Stream)> transfer{
      in, runtime, "aclrtMemcpyAsync"};

  Function<T(const int64_t* sizes, uint64_t rank, AclDType, const int64_t* strides, int64_t offset,
             int format, const int64_t* storage_sizes, uint64_t storage_rank, void* data)>
      create_tensor{in, objects, "aclCreateTensor"};
  Function<S(void* value, AclDType)> create_scalar{in, objects, "aclCreateScalar"};
  Function<A(const int64_t*, uint64_t count)> create_ints{in, objects, "aclCreateIntArray"};
  Function<Code(T)> destroy_tensor{in, objects, "aclDestroyTensor"};
  Function<Code(S)> destroy_scalar{in, objects, "aclDestroyScalar"};
  Function<Code(A)> destroy_ints{in, objects, "aclDestroyIntArray"};
  Function<Code(AclExecutor*)> destroy_executor{in, objects, "aclDestroyAclOpExecutor"};

  // These write their first tensor, and all the others their last.
  Operator<T> zero{in, math, "InplaceZero"};
  Operator<T, S> fill{in, math, "InplaceFillScalar"};
  Operator<T, T> copy{in, math, "InplaceCopy"};
  Operator<T, T, S> add_to{in, math, "InplaceAdd"};

  Operator<T, T> negative{in, math, "Neg"}, abs{in, math, "Abs"}, floor{in, math, "Floor"},
      round{in, math, "Round"}, sqrt{in, math, "Sqrt"}, exp{in, math, "Exp"},
      expm1{in, math, "Expm1"}, log{in, math, "Log"}, log1p{in, math, "Log1p"},
      log2{in, math, "Log2"}, log10{in, math, "Log10"}, sin{in, math, "Sin"}, cos{in, math, "Cos"},
      tanh{in, math, "Tanh"}, erf{in, math, "Erf"}, sigmoid{in, nn, "Sigmoid"};
  Operator<T, T, T> multiply{in, math, "Mul"}, divide{in, math, "Div"},
      pow{in, math, "PowTensorTensor"}, maximum{in, math, "Maximum"}, minimum{in, math, "Minimum"},
      equal{in, math, "EqTensor"}, less{in, math, "LtTensor"}, less_equal{in, math, "LeTensor"};
  Operator<T, T, S, T> add{in, math, "Add"}, subtract{in, math, "Sub"};
  Operator<T, AclDType, T> cast{in, math, "Cast"};
  Operator<T, T, T, T> where{in, math, "SWhere"};
  Operator<T, A, bool, AclDType, T> sum{in, math, "ReduceSum"};
  Operator<T, A, bool, T> largest{in, math, "Amax"}, smallest{in, math, "Amin"};
  Operator<T, int64_t, AclDType, T> cumsum{in, math, "Cumsum"};
  Operator<T, T, T, int8_t> batch_matmul{in, nn, "BatchMatMul"};
  Operator<T, int64_t, T, T> index_select{in, nn, "IndexSelect"};
  Operator<T, int64_t, T, T, S, T> index_add{in, nn, "IndexAdd"};  // It writes its first too.
  // x, noise_shape, p, seed, offset, y and the mask.
  Operator<T, T, double, int64_t, int64_t, T, T> dropout{in, math, "DropoutV3"};
  Operator<T, T, double, T> apply_mask{in, math, "DropoutDoMask"};
};

}  // namespace lazygrad::ascend
