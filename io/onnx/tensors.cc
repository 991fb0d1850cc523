#include "absl/strings/numbers.h"
#include "lazygrad/io/onnx/model.h"
#include "lazygrad/io/raw_tensor.h"

namespace lazygrad::onnx {
namespace {

constexpr std::array<int32_t, kDTypeCount> kCodes = {
    TensorProto::BOOL,    TensorProto::UINT8,    TensorProto::INT32, TensorProto::INT64,
    TensorProto::FLOAT16, TensorProto::BFLOAT16, TensorProto::FLOAT, TensorProto::DOUBLE};

template <class T, class List>
Tensor from_list(const Shape& shape, const List& list) {
  return Tensor::of<T>(shape, {list.begin(), list.end()});
}

}  // namespace

absl::StatusOr<DType> dtype_from_code(int64_t code) {
  const auto* const found = std::find(kCodes.begin(), kCodes.end(), code);
  if (found != kCodes.end()) return static_cast<DType>(found - kCodes.begin());
  const bool has_name =
      code == static_cast<int>(code) && TensorProto::DataType_IsValid(static_cast<int>(code));
  return absl::UnimplementedError(
      str("the type ", has_name ? TensorProto::DataType_Name(static_cast<int>(code)) : str(code),
          " is not supported"));
}

int32_t code_of(DType dtype) { return kCodes[static_cast<int>(dtype)]; }

void write_tensor(const Tensor& tensor, TensorProto& out) {
  out.set_data_type(code_of(tensor.dtype()));
  for (const int64_t size : tensor.shape().sizes()) out.add_dims(size);
  out.set_raw_data(tensor.bytes(), tensor.byte_size());
}

absl::StatusOr<std::string_view> TensorReader::external_bytes(const TensorProto& message) {
  std::map<std::string, std::string> fields = {{"offset", "0"}};
  for (const StringStringEntryProto& field : message.external_data())
    fields[field.key()] = field.value();
  const std::string& location = fields["location"];
  // Links are followed first, so that none leads out of the folder.
  std::error_code error;
  const std::filesystem::path path = std::filesystem::weakly_canonical(folder_ / location, error);
  const std::filesystem::path within =
      path.lexically_relative(std::filesystem::weakly_canonical(folder_, error));
  if (error || within.empty() || *within.begin() == ".." ||
      location.find('\0') != std::string::npos) {
    return absl::PermissionDeniedError(
        str("its data, '", location, "', is outside the model's folder"));
  }
  if (!files_.contains(path)) {
    LG_ASSIGN_OR_RETURN(Bytes file, in_context(location, read_file(path)));
    files_[path] = std::move(file);
  }
  const std::string_view all = files_[path].view();
  size_t offset = 0, length = std::string_view::npos;
  if (!absl::SimpleAtoi(fields["offset"], &offset) || offset > all.size() ||
      (fields.contains("length") && !absl::SimpleAtoi(fields["length"], &length))) {
    return absl::DataLossError(
        str("its place in '", location, "' is wrong, or that file is cut short"));
  }
  return all.substr(offset, length);
}

absl::StatusOr<Tensor> TensorReader::read(const TensorProto& message) {
  LG_ASSIGN_OR_RETURN(const DType dtype, dtype_from_code(message.data_type()));
  const Shape shape = Ints(message.dims().begin(), message.dims().end());
  if (message.data_location() == TensorProto::EXTERNAL) {
    LG_ASSIGN_OR_RETURN(const std::string_view bytes, external_bytes(message));
    return tensor_from_bytes({dtype, shape}, bytes);
  }
  if (message.has_raw_data()) return tensor_from_bytes({dtype, shape}, message.raw_data());
  if (is_half(dtype)) {  // Their bits, each in 32.
    const std::vector<uint16_t> bits(message.int32_data().begin(), message.int32_data().end());
    return tensor_from_bytes({dtype, shape},
                             {reinterpret_cast<const char*>(bits.data()), 2 * bits.size()});
  }
  Tensor listed = from_list<int32_t>(shape, message.int32_data()).to(dtype);
  if (dtype == DType::f32) listed = from_list<float>(shape, message.float_data());
  if (dtype == DType::f64) listed = from_list<double>(shape, message.double_data());
  if (dtype == DType::i64) listed = from_list<int64_t>(shape, message.int64_data());
  LG_RETURN_IF_ERROR(listed.status());
  return listed;
}

}  // namespace lazygrad::onnx
