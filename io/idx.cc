// IDX, the format of MNIST: two zero bytes, a type, a rank, the sizes, and big-endian data.
#include <arpa/inet.h>
#include <zlib.h>

#include "absl/cleanup/cleanup.h"
#include "lazygrad/io/formats.h"
#include "lazygrad/io/raw_tensor.h"

namespace lazygrad {
namespace {

enum Code : uint8_t { kU8 = 0x08, kI8, kI16 = 0x0B, kI32, kF32, kF64 };

}  // namespace

absl::StatusOr<Tensor> read_idx(const std::filesystem::path& path) {
  std::error_code error;
  const auto file_bytes = static_cast<int64_t>(std::filesystem::file_size(path, error));
  gzFile file = error ? nullptr : gzopen(path.c_str(), "rbe");  // It reads plain files too.
  if (file == nullptr) return absl::ErrnoToStatus(error ? error.value() : errno, "cannot open");
  const absl::Cleanup closer = [=] { gzclose(file); };
  const std::map<uint8_t, int64_t> widths = {{kU8, 1},  {kI8, 1},  {kI16, 2},
                                             {kI32, 4}, {kF32, 4}, {kF64, 8}};
  uint8_t header[4] = {};
  if (gzfread(header, 1, 4, file) != 4 || header[0] != 0 || header[1] != 0 ||
      !widths.contains(header[2])) {
    return invalid("it is not an IDX file");
  }
  const absl::Status cut_short =
      absl::DataLossError("it is damaged, or its size is not what its header says");
  Ints sizes;
  for (uint32_t size = 0; sizes.size() < header[3]; sizes.push_back(ntohl(size))) {
    if (gzfread(&size, 1, 4, file) != 4) return cut_short;
  }
  if (const std::string fault = fault_of(sizes); !fault.empty()) return invalid(fault);
  const int64_t width = widths.at(header[2]), size = product(sizes) * width;
  if (size / kMaxExpansion > file_bytes) return cut_short;
  LG_ASSIGN_OR_RETURN(const Bytes data, Bytes::uninitialized(size));
  int gzip_error = Z_OK;
  const bool is_whole = gzfread(data.data(), 1, data.size, file) == data.size && gzgetc(file) == -1;
  gzerror(file, &gzip_error);
  if (!is_whole || gzip_error != Z_OK) return cut_short;
  const RawOptions options{.big_endian = true, .owner = data.memory};
  if (header[2] < kF32)
    return integers_from_bytes(width, header[2] != kU8, sizes, data.view(), options);
  return tensor_from_bytes({header[2] == kF32 ? DType::f32 : DType::f64, sizes}, data.view(),
                           options);
}

absl::Status write_idx(const Tensor& tensor, const std::filesystem::path& path) {
  const std::map<DType, Code> codes = {
      {DType::u8, kU8}, {DType::i32, kI32}, {DType::f32, kF32}, {DType::f64, kF64}};
  if (!codes.contains(tensor.dtype()))
    return invalid("IDX holds u8, i32, f32 or f64, not ", tensor.dtype());
  if (extension_of(path) == ".gz")
    return invalid("IDX is written without compression; drop the .gz");
  std::string header = {0, 0, static_cast<char>(codes.at(tensor.dtype())),
                        static_cast<char>(tensor.shape().rank())};
  for (const int64_t size : tensor.shape().sizes()) {
    if (size > UINT32_MAX) return invalid("IDX sizes have 32 bits");
    const uint32_t big_endian = htonl(size);
    header.append(reinterpret_cast<const char*>(&big_endian), 4);
  }
  const Tensor swapped = tensor.clone();
  LG_RETURN_IF_ERROR(swapped.status());
  swap_bytes(swapped);
  return write_file(path, std::array<std::string_view, 2>{header, bytes_of(swapped)});
}

}  // namespace lazygrad
