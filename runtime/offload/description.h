// Nodes and functions as the structs of lazygrad/plugin.h.
#pragma once

#include "lazygrad/graph/value_map.h"
#include "lazygrad/plugin.h"

namespace lazygrad {

// Owns all that the structs point to.
class Description {
 public:
  // For `takes`. `is_scalar` says which operands the host will know.
  const lg_node& describe(const NodePtr& node, const std::function<bool(const Value&)>& is_scalar);

  // The last `scalar_count` parameters are scalars. So are the function's constants, which come
  // after those, with the values in `constants()`.
  lg_function& describe(const Region& function, size_t scalar_count);
  const std::vector<lg_scalar>& constants() const { return constants_; }

 private:
  template <class T>
  T* keep(std::vector<T> items) {
    const auto kept = std::make_shared<std::vector<T>>(std::move(items));
    kept_.push_back(kept);
    return kept->data();
  }
  const char* text_of(std::string_view name);
  lg_value& value_of(const Value& value);
  const lg_value* values_of(const Values& values);
  lg_node node_of(const NodePtr& node);

  std::vector<std::shared_ptr<const void>> kept_;
  ValueMap<lg_value> values_;
  std::vector<lg_scalar> constants_;
};

lg_scalar scalar_at(const std::byte* bytes, DType dtype);

}  // namespace lazygrad
