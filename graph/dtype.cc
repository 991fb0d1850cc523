#include "lazygrad/graph/dtype.h"

#include <array>
#include <ostream>

namespace lazygrad {
namespace {

struct Traits {
  std::string_view name;
  int64_t bytes;
};
constexpr std::array<Traits, kDTypeCount> kTraits = {{{"bool", 1},
                                                      {"u8", 1},
                                                      {"i32", 4},
                                                      {"i64", 8},
                                                      {"f16", 2},
                                                      {"bf16", 2},
                                                      {"f32", 4},
                                                      {"f64", 8}}};

}  // namespace

int64_t size_of(DType dtype) { return kTraits[static_cast<int>(dtype)].bytes; }

std::string_view name_of(DType dtype) { return kTraits[static_cast<int>(dtype)].name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

}  // namespace lazygrad
