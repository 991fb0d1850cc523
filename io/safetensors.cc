// Safetensors: the length of a JSON header, the header, and the tensors' bytes with no gaps.
#include <cstring>
#include <nlohmann/json.hpp>

#include "lazygrad/io/formats.h"
#include "lazygrad/io/raw_tensor.h"

namespace lazygrad {
namespace {

using Json = nlohmann::json;

constexpr std::array<std::string_view, kDTypeCount> kNames = {"BOOL", "U8",   "I32", "I64",
                                                              "F16",  "BF16", "F32", "F64"};
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr int64_t kMaxBrackets = 3'100'000;
constexpr char kMetadata[] = "__metadata__";

struct Item {
  std::pair<uint64_t, uint64_t> range;
  std::string name, dtype;
  Ints sizes;
};

absl::StatusOr<Tensor> read_item(const Item& item, std::string_view data, const Memory& owner) {
  const auto [begin, end] = item.range;
  if (begin > end || end > data.size())
    return absl::DataLossError("its bytes lie outside the file");
  const std::string_view bytes = data.substr(begin, end - begin);
  if (const auto* known = std::find(kNames.begin(), kNames.end(), item.dtype);
      known != kNames.end()) {
    return tensor_from_bytes({static_cast<DType>(known - kNames.begin()), item.sizes}, bytes,
                             {.owner = owner});
  }
  const std::map<std::string, int> widths = {
      {"I8", 1}, {"I16", 2}, {"U16", 2}, {"U32", 4}, {"U64", 8}};
  if (!widths.contains(item.dtype)) return invalid("the dtype '", item.dtype, "' is not supported");
  return integers_from_bytes(widths.at(item.dtype), item.dtype[0] == 'I', item.sizes, bytes,
                             {.owner = owner});
}

}  // namespace

absl::StatusOr<Tensors> parse_safetensors(const Bytes& file) {
  uint64_t length = UINT64_MAX;
  if (file.size >= sizeof(length)) std::memcpy(&length, file.data(), sizeof(length));
  if (length > kMaxHeaderBytes || length > file.size - sizeof(length)) {
    return absl::DataLossError("it is not a safetensors file, or is cut short");
  }
  const std::string_view text = file.view().substr(sizeof(length), length);
  // Parsed, an empty list or object takes dozens of times its size.
  if (std::ranges::count(text, '[') + std::ranges::count(text, '{') > kMaxBrackets)
    return absl::ResourceExhaustedError("its header has more in it than a million tensors need");
  std::vector<Item> items;
  try {
    const Json header = Json::parse(text);
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      if (name == kMetadata) continue;
      if (!std::ranges::all_of(entry.at("shape"), &Json::is_number_integer))
        return absl::DataLossError(
            str("its header is malformed: the shape of '", name, "' is not whole numbers"));
      items.push_back(
          {entry.at("data_offsets"), name, entry.at("dtype"), entry.at("shape").get<Ints>()});
    }
  } catch (const Json::exception& error) {
    return absl::DataLossError(str("its header is malformed: ", error.what()));
  }
  std::stable_sort(items.begin(), items.end(),
                   [](const Item& a, const Item& b) { return a.range < b.range; });
  const std::string_view data = file.view().substr(sizeof(length) + length);
  Tensors tensors;
  uint64_t used = 0;
  for (const Item& item : items) {
    if (item.range.first != used)
      return absl::DataLossError(str("tensor '", item.name, "' leaves a gap or overlaps another"));
    LG_ASSIGN_OR_RETURN(Tensor tensor, in_context(str("tensor '", item.name, "'"),
                                                  read_item(item, data, file.memory)));
    tensors.set(item.name, std::move(tensor));
    used = item.range.second;
  }
  if (used != data.size())
    return absl::DataLossError(str(data.size() - used, " bytes belong to no tensor"));
  return tensors;
}

absl::Status write_safetensors(const Tensors& tensors, const std::filesystem::path& path) {
  if (tensors.contains(kMetadata)) return invalid("the format reserves the name ", kMetadata);
  Json header = Json::object();
  std::vector<std::string_view> pieces(2);
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", kNames[static_cast<int>(tensor.dtype())]},
                    {"shape", tensor.shape().sizes()},
                    {"data_offsets", {offset, offset + tensor.byte_size()}}};
    offset += tensor.byte_size();
    pieces.push_back(bytes_of(tensor));
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::exception&) {
    return invalid("a tensor's name is not UTF-8");
  }
  const uint64_t length = round_up(std::ssize(text), 8);
  text.resize(length, ' ');
  pieces[0] = {reinterpret_cast<const char*>(&length), sizeof(length)};
  pieces[1] = text;
  return write_file(path, pieces);
}

}  // namespace lazygrad
