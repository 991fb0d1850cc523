// The operators of libopapi_math.
#include "lazygrad/ops/dropout_bits.h"
#include "tests/plugins/ascend_fake/fake.h"

namespace fake {
namespace {

using T = const Tensor*;
using Work = std::function<void(Arrays)>;

void require_broadcast(const std::vector<T>& inputs, T out) {
  Ints sizes(out->rank(), 1);
  for (const T input : inputs) {
    require(input->rank() <= out->rank(), "an input has more axes than the output");
    for (int64_t i = 1; i <= input->rank(); ++i) {
      const int64_t size = input->layout.sizes.end()[-i];
      require(size == 1 || size == out->layout.sizes.end()[-i], "the shapes do not broadcast");
      sizes.end()[-i] = std::max(sizes.end()[-i], size);
    }
  }
  require(sizes == out->layout.sizes, "the output does not have the broadcast shape");
}

void require_one(const Scalar* alpha) {
  require_alive(alpha);
  Scalar copy = *alpha;
  require(Array{copy.bytes.data(), copy.dtype, {}}.read<float>()[0] == 1,
          "the fake has only alpha = 1");
}

Work unary(T x, T out, float (*f)(float)) {
  require_broadcast({x}, out);
  require(is_float(x->dtype) && out->dtype == x->dtype, "the operator needs floats of one dtype");
  return [=](Arrays a) { map_elements(a[0], a[1], f); };
}

template <class F>
Work unary_signed(T x, T out, F f) {
  require_broadcast({x}, out);
  require(x->dtype > LG_U8 && out->dtype == x->dtype,
          "the operator needs signed numbers of one dtype");
  return
      [=](Arrays a) { map_elements(a[0], a[0], a[1], [=](auto value, auto) { return f(value); }); };
}

template <class F>
Work binary(T a, T b, T out, F f) {
  require_broadcast({a, b}, out);
  require(a->dtype == b->dtype, "the fake does not promote dtypes");
  return [=](Arrays x) { map_elements(x[0], x[1], x.back(), f); };
}

template <class F>
Work reduction(T x, const Ints* axes, bool keeps, T out, F f) {
  require_alive(axes);
  Ints sizes = axes->empty() ? Ints(x->rank(), 1) : x->layout.sizes;
  for (const int64_t axis : *axes) sizes.at(axis) = 1;
  require(keeps && sizes == out->layout.sizes, "the output does not have the reduced shape");
  return [=](Arrays a) { reduce(a[0], a[1], f); };
}

void require_mask(T x, T mask, double p, T out) {
  require_broadcast({x}, out);
  require(is_float(x->dtype) && p >= 0 && p <= 1, "dropout needs floats, and p from 0 to 1");
  require(mask->dtype == LG_U8 &&
              mask->layout.sizes == Ints{(product(x->layout.sizes) + 127) / 128 * 16},
          "the mask is not 16 bytes for each 128 elements");
}

void apply_mask(const Array& x, const Array& mask, double p, const Array& out) {
  std::vector<float> values = x.read<float>();
  const Ints bytes = mask.read<int64_t>();
  for (size_t i = 0; i < values.size(); ++i)
    values[i] *= p < 1 && (bytes[i / 8] >> i % 8 & 1) != 0 ? static_cast<float>(1 / (1 - p)) : 0;
  out.write(values);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#define UNARY(name, kind, f)                                                             \
  OPERATOR(name, T x, T out) {                                                           \
    return prepare(#name, {x, out}, 1, size, executor, [&] { return kind(x, out, f); }); \
  }
#define BINARY(name, f)                                                                          \
  OPERATOR(name, T a, T b, T out) {                                                              \
    return prepare(#name, {a, b, out}, 2, size, executor, [&] { return binary(a, b, out, f); }); \
  }
#define SCALED(name, f)                                         \
  OPERATOR(name, T a, T b, const Scalar* alpha, T out) {        \
    return prepare(#name, {a, b, out}, 2, size, executor, [&] { \
      require_one(alpha);                                       \
      return binary(a, b, out, f);                              \
    });                                                         \
  }
#define EXTREME(name, f)                                               \
  OPERATOR(name, T x, const Ints* axes, bool keeps, T out) {           \
    return prepare(#name, {x, out}, 1, size, executor,                 \
                   [&] { return reduction(x, axes, keeps, out, f); }); \
  }

UNARY(Neg, unary_signed, std::negate())
UNARY(Abs, unary_signed, [](auto x) { return std::abs(x); })
UNARY(Floor, unary_signed, [](auto x) { return std::floor(x); })
UNARY(Round, unary_signed, [](auto x) { return std::nearbyint(x); })
UNARY(Sqrt, unary, sqrtf)
UNARY(Exp, unary, expf)
UNARY(Expm1, unary, expm1f)
UNARY(Log, unary, logf)
UNARY(Log1p, unary, log1pf)
UNARY(Log2, unary, log2f)
UNARY(Log10, unary, log10f)
UNARY(Sin, unary, sinf)
UNARY(Cos, unary, (require(!is_950(), "the 950 has no cosine"), cosf))
UNARY(Tanh, unary, tanhf)
UNARY(Erf, unary, erff)
BINARY(Mul, std::multiplies())
BINARY(Div, (require(is_float(a->dtype), "the fake divides floats only"), std::divides()))
BINARY(PowTensorTensor, powf)
BINARY(Maximum, kLarger)
BINARY(Minimum, kSmaller)
BINARY(EqTensor, std::equal_to())
BINARY(LtTensor, std::less())
BINARY(LeTensor, std::less_equal())
SCALED(Add, std::plus())
SCALED(Sub, std::minus())
EXTREME(Amax, kLarger)
EXTREME(Amin, kSmaller)

OPERATOR(InplaceZero, T self) {
  return prepare("InplaceZero", {self}, 0, size, executor, [&]() -> Work {
    return [](Arrays a) { a[0].write(Ints(product(a[0].layout.sizes))); };
  });
}
OPERATOR(InplaceFillScalar, T self, const Scalar* value) {
  return prepare("InplaceFillScalar", {self}, 0, size, executor, [&]() -> Work {
    require_alive(value);
    return [scalar = *value](Arrays a) mutable {
      copy({scalar.bytes.data(), scalar.dtype, {}}, a[0]);
    };
  });
}
OPERATOR(InplaceCopy, T self, T source) {
  return prepare("InplaceCopy", {self, source}, 0, size, executor, [&]() -> Work {
    require_broadcast({self, source}, self);
    return [](Arrays a) { copy(a[1], a[0]); };
  });
}
OPERATOR(InplaceAdd, T self, T other, const Scalar* alpha) {
  return prepare("InplaceAdd", {self, other, self}, 0, size, executor, [&] {
    require_one(alpha);
    return binary(self, other, self, std::plus());
  });
}
OPERATOR(Cast, T x, int dtype, T out) {
  return prepare("Cast", {x, out}, 1, size, executor, [&]() -> Work {
    require(x->layout.sizes == out->layout.sizes && out->dtype == dtype_of_code(dtype),
            "the output is not of that type");
    return [](Arrays a) { copy(a[0], a[1]); };
  });
}
OPERATOR(SWhere, T condition, T a, T b, T out) {
  return prepare("SWhere", {condition, a, b, out}, 3, size, executor, [&]() -> Work {
    require_broadcast({condition, a, b}, out);
    require(condition->dtype <= LG_U8, "the condition is not bool");
    return [](Arrays x) { select(x[0], x[1], x[2], x[3]); };
  });
}
OPERATOR(ReduceSum, T x, const Ints* axes, bool keeps, int dtype, T out) {
  return prepare("ReduceSum", {x, out}, 1, size, executor, [&] {
    require(out->dtype == dtype_of_code(dtype), "the output is not of that dtype");
    return reduction(x, axes, keeps, out, std::plus());
  });
}
OPERATOR(Cumsum, T x, int64_t axis, int dtype, T out) {
  return prepare("Cumsum", {x, out}, 1, size, executor, [&]() -> Work {
    require(x->layout.sizes == out->layout.sizes && out->dtype == dtype_of_code(dtype),
            "the output is not of that type");
    require(x->dtype != LG_BOOL && axis >= 0 && axis < x->rank(),
            "the operator needs numbers, and an axis of them");
    return [=](Arrays a) { running_sum(a[0], axis, a[1]); };
  });
}
OPERATOR(DropoutDoMask, T x, T mask, double p, T out) {
  return prepare("DropoutDoMask", {x, mask, out}, 2, size, executor, [&]() -> Work {
    require_mask(x, mask, p, out);
    return [=](Arrays a) { apply_mask(a[0], a[1], p, a[2]); };
  });
}
OPERATOR(DropoutV3, T x, T noise_shape, double p, int64_t seed, int64_t offset, T out, T mask) {
  return prepare("DropoutV3", {x, mask, out}, 2, size, executor, [&]() -> Work {
    require_mask(x, mask, p, out);
    require(is_950(), "DropoutV3 is on the 950 only");
    require(noise_shape == nullptr && offset >= 0 && offset % 4 == 0,
            "noise_shape must be null, and offset a multiple of 4");
    return [=](Arrays a) {
      const lazygrad::DropoutBits draws{p, static_cast<uint64_t>(seed),
                                        static_cast<uint64_t>(offset), product(a[0].layout.sizes),
                                        a[0].dtype == LG_F32 ? 4 : 2};
      const auto bits = std::make_unique<bool[]>(draws.count);
      draws.fill(0, draws.count, bits.get());
      Ints bytes(a[1].layout.sizes[0]);
      for (int64_t i = 0; i < draws.count; ++i) bytes[i / 8] += bits[i] ? 1 << i % 8 : 0;
      if (p > 0 && p < 1) a[1].write(bytes);  // Otherwise, the documents say, it is left alone.
      apply_mask(a[0], a[1], p, a[2]);
    };
  });
}
// NOLINTEND(readability-identifier-naming)

}  // namespace fake
