// The operators of libopapi_nn.
#include "tests/plugins/ascend_fake/fake.h"

namespace fake {
namespace {

using T = const Tensor*;
using Work = std::function<void(Arrays)>;

void require_rows(T table, int64_t axis, T index, T rows) {
  require(axis == 0 && table->rank() == 2, "the fake picks only the rows of a matrix");
  require(index->rank() == 1 && (index->dtype == LG_I32 || index->dtype == LG_I64),
          "the index is no vector of integers");
  require(rows->dtype == table->dtype &&
              rows->layout.sizes == Ints{index->layout.sizes[0], table->layout.sizes[1]},
          "the rows do not match the index");
  require(index->layout.is_dense() && rows->layout.is_dense(), "only the table may be strided");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
OPERATOR(Sigmoid, T x, T out) {
  return prepare("Sigmoid", {x, out}, 1, size, executor, [&]() -> Work {
    require(is_float(x->dtype) && x->layout.sizes == out->layout.sizes,
            "the operator needs floats of one shape");
    return [](Arrays a) {
      map_elements(a[0], a[1], [](float value) { return 1 / (1 + expf(-value)); });
    };
  });
}
OPERATOR(BatchMatMul, T a, T b, T out, int8_t cube_math_type) {
  return prepare("BatchMatMul", {a, b, out}, 2, size, executor, [&]() -> Work {
    require(cube_math_type == 0, "any cubeMathType but 0 loses precision");
    require(a->rank() == 3 && b->rank() == 3 && is_float(a->dtype) && a->dtype == b->dtype,
            "the operands are not stacks of float matrices");
    const Ints &left = a->layout.sizes, &right = b->layout.sizes;
    require(left[0] == right[0] && left[2] == right[1] &&
                out->layout.sizes == Ints{left[0], left[1], right[2]},
            "the sizes do not match");
    require(out->layout.is_dense(), "the output is strided");
    return [left](Arrays x) { multiply_matrices(x[0], x[1], x[2], left[0], left[2]); };
  });
}
OPERATOR(IndexSelect, T x, int64_t axis, T index, T out) {
  return prepare("IndexSelect", {x, index, out}, 2, size, executor, [&]() -> Work {
    require_rows(x, axis, index, out);
    return [](Arrays a) { take_rows(a[0], a[1].read<int64_t>(), a[0].layout.sizes[1], a[2]); };
  });
}
OPERATOR(IndexAdd, T x, int64_t axis, T index, T source, const Scalar* alpha, T out) {
  return prepare("IndexAdd", {x, index, source, out}, 3, size, executor, [&]() -> Work {
    require_alive(alpha);
    require_rows(x, axis, index, source);
    require(out->layout.sizes == x->layout.sizes, "the output does not have the table's shape");
    return [](Arrays a) {  // The real one adds in place too, and copies that.
      add_rows(a[0], a[1].read<int64_t>(), a[0].layout.sizes[1], a[2], a[0]);
      copy(a[0], a[3]);
    };
  });
}
// NOLINTEND(readability-identifier-naming)

}  // namespace fake
