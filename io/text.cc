#include "lazygrad/io/text.h"

#include <iconv.h>

#include "lazygrad/graph/status.h"

namespace lazygrad {

absl::StatusOr<std::string_view> as_utf8(std::string_view bytes, std::string& storage) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.substr(3);
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return bytes;
  storage.resize(bytes.size() / 2 * 3);
  char *in = const_cast<char*>(bytes.data()), *out = storage.data();
  size_t in_left = bytes.size(), out_left = storage.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) return invalid("it starts as UTF-16 but is not; save it as UTF-8");
  return std::string_view(storage.data(), out);
}

}  // namespace lazygrad
