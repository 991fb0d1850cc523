// NumPy's .npy: a magic string, a version, a Python dictionary, and the data.
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "lazygrad/io/formats.h"
#include "lazygrad/io/raw_tensor.h"

namespace lazygrad {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::array<std::string_view, kDTypeCount> kCodes = {"b1", "u1", "i4", "i8",
                                                              "f2", "",   "f4", "f8"};

// What follows a key of the dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start =
      header.find_first_not_of(" :'\"", std::min(header.find(key), header.size()) + key.size());
  return header.substr(std::min(start, header.size()));
}

absl::StatusOr<Ints> parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == std::string_view::npos)
    return invalid("its header has no shape");
  Ints sizes;
  const std::string list(text.substr(1, text.find(')') - 1));
  for (const absl::string_view size :
       absl::StrSplit(list, absl::ByAnyChar(", L"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(size, &sizes.emplace_back()))
      return invalid("its shape has the size '", size, "'");
  }
  return sizes;
}

absl::StatusOr<Tensor> parse_data(std::string_view descr, const Ints& sizes, std::string_view data,
                                  const Memory& owner) {
  const RawOptions options{.big_endian = descr.starts_with('>'), .owner = owner};
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  if (code.size() == 2 && (code[0] == 'i' || code[0] == 'u'))
    return integers_from_bytes(code[1] - '0', code[0] == 'i', sizes, data, options);
  const auto* const known = std::find(kCodes.begin(), kCodes.end(), code);
  if (known == kCodes.end() || code.empty()) {
    return invalid(
        descr.starts_with('[') ? "structured arrays are" : str("NumPy's type '", descr, "' is"),
        " not supported; only booleans, integers and real floats are");
  }
  return tensor_from_bytes({static_cast<DType>(known - kCodes.begin()), sizes}, data, options);
}

}  // namespace

absl::StatusOr<Tensor> parse_npy(const Bytes& file) {
  std::string_view rest = file.view();
  if (rest.size() < kMagic.size() + 6 || !rest.starts_with(kMagic))
    return invalid("it is not a .npy file");
  const int version = static_cast<uint8_t>(rest[kMagic.size()]);
  if (version < 1 || version > 3)
    return invalid("its .npy version, ", version, ", is not 1, 2 or 3");
  rest.remove_prefix(kMagic.size() + 2);
  uint32_t length = 0;
  const size_t length_bytes = version == 1 ? 2 : 4;
  std::memcpy(&length, rest.data(), length_bytes);
  if (length > rest.size() - length_bytes) return absl::DataLossError("its header is cut short");
  const std::string_view header = rest.substr(length_bytes, length),
                         descr = value_of(header, "descr");
  LG_ASSIGN_OR_RETURN(Ints sizes, parse_shape(value_of(header, "shape")));
  const std::string_view order = value_of(header, "fortran_order");
  const bool is_column_major = order.starts_with("True");
  if (!is_column_major && !order.starts_with("False"))
    return invalid("its header has no fortran_order");
  if (is_column_major) std::reverse(sizes.begin(), sizes.end());
  LG_ASSIGN_OR_RETURN(Tensor tensor, parse_data(descr.substr(0, descr.find_first_of("'\"")), sizes,
                                                rest.substr(length_bytes + length), file.memory));
  if (!is_column_major) return tensor;
  const Ints axes = count_up(0, std::ssize(sizes));
  tensor = tensor.viewed(tensor.layout().permute({axes.rbegin(), axes.rend()})).dense();
  LG_RETURN_IF_ERROR(tensor.status());
  return tensor;
}

absl::StatusOr<std::string> npy_header(const Tensor& tensor) {
  const std::string_view code = kCodes[static_cast<int>(tensor.dtype())];
  if (code.empty())
    return invalid("NumPy has no ", tensor.dtype(),
                   "; convert it with Tensor::to, or use .safetensors");
  std::string sizes;
  for (const int64_t size : tensor.shape().sizes()) sizes += str(sizes.empty() ? "" : ", ", size);
  std::string header = str("{'descr': '", size_of(tensor.dtype()) == 1 ? '|' : '<', code,
                           "', 'fortran_order': False, 'shape': (", sizes,
                           tensor.shape().rank() == 1 ? "," : "", "), }");
  constexpr int64_t kPrefix = kMagic.size() + 4;
  header.resize(round_up(kPrefix + std::ssize(header) + 1, kAlignment) - kPrefix, ' ');
  header.back() = '\n';
  return str(kMagic, '\1', '\0', static_cast<char>(header.size()),
             static_cast<char>(header.size() >> 8), header);
}

}  // namespace lazygrad
