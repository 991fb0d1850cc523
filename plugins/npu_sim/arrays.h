// Plain arithmetic for simulated devices: read into a vector of float or int64_t, compute, write.
#pragma once

#include <Eigen/Core>

#include "lazygrad/graph/element.h"
#include "lazygrad/plugins/support.h"

namespace lazygrad::plugin {

// Calls f(index, offset) for each element, in row-major order.
template <class F>
void for_each_element(const Strided& layout, F f) {
  const int64_t count = product(layout.sizes), last = std::ssize(layout.sizes) - 1;
  const bool is_one_run = layout.is_dense();
  const int64_t run = is_one_run ? count : layout.sizes[last],
                step = is_one_run ? 1 : layout.strides[last];
  for (int64_t first = 0; first < count; first += run) {
    int64_t offset = layout.offset;
    for (int64_t axis = last - 1, rest = first / run; rest > 0; rest /= layout.sizes[axis--])
      offset += rest % layout.sizes[axis] * layout.strides[axis];
    for (int64_t i = 0; i < run; ++i) f(first + i, offset + i * step);
  }
}

struct Array {
  std::byte* data;
  lg_dtype dtype;
  Strided layout;

  Array through(Strided other) const { return {data, dtype, std::move(other)}; }
  Array broadcast(const Ints& sizes) const { return through(layout.broadcast(sizes)); }

  template <class T>
  std::vector<T> read() const {
    std::vector<T> values(product(layout.sizes));
    visit_dtype(static_cast<DType>(dtype), [&]<class Stored>(Stored) {
      const auto* const stored = reinterpret_cast<const Stored*>(data);
      for_each_element(layout, [&](int64_t i, int64_t at) { values[i] = convert<T>(stored[at]); });
    });
    return values;
  }

  template <class T>
  void write(const std::vector<T>& values) const {
    visit_dtype(static_cast<DType>(dtype), [&]<class Stored>(Stored) {
      auto* const stored = reinterpret_cast<Stored*>(data);
      for_each_element(layout,
                       [&](int64_t i, int64_t at) { stored[at] = convert<Stored>(values[i]); });
    });
  }

  // Calls f with a zero of the type that it computes in.
  template <class F>
  void visit(F f) const {
    is_float(dtype) ? f(float{}) : f(int64_t{});
  }
};

inline void copy(const Array& from, const Array& to) {
  from.visit([&]<class T>(T) { to.write(from.broadcast(to.layout.sizes).read<T>()); });
}

inline void map_elements(const Array& x, const Array& y, float (*f)(float)) {
  std::vector<float> values = x.read<float>();
  std::ranges::transform(values, values.begin(), f);
  y.write(values);
}

template <class F>
void map_elements(const Array& a, const Array& b, const Array& y, F f) {
  a.visit([&]<class T>(T) {
    std::vector<T> values = a.broadcast(y.layout.sizes).read<T>();
    std::ranges::transform(values, b.broadcast(y.layout.sizes).read<T>(), values.begin(), f);
    y.write(values);
  });
}

inline void select(const Array& condition, const Array& a, const Array& b, const Array& y) {
  y.visit([&]<class T>(T) {
    const Ints holds = condition.broadcast(y.layout.sizes).read<int64_t>();
    const std::vector<T> chosen = a.broadcast(y.layout.sizes).read<T>();
    std::vector<T> values = b.broadcast(y.layout.sizes).read<T>();
    for (size_t i = 0; i < values.size(); ++i) values[i] = holds[i] != 0 ? chosen[i] : values[i];
    y.write(values);
  });
}

inline constexpr auto kLarger = [](auto a, auto b) { return a > b || std::isnan(a) ? a : b; };
inline constexpr auto kSmaller = [](auto a, auto b) { return a < b || std::isnan(a) ? a : b; };

// Along the axes where y has the size 1.
template <class F>
void reduce(const Array& x, const Array& y, F f) {
  x.visit([&]<class T>(T) {
    const std::vector<T> values = x.read<T>();
    std::vector<std::conditional_t<std::is_integral_v<T>, T, double>> totals(
        product(y.layout.sizes));
    int64_t started = 0;
    for_each_element(Strided::dense(y.layout.sizes).broadcast(x.layout.sizes),
                     [&](int64_t i, int64_t at) {
                       totals[at] = at == started ? (++started, values[i])
                                                  : f(totals[at], decltype(+totals[0]){values[i]});
                     });
    y.write(std::vector<T>(totals.begin(), totals.end()));
  });
}

// The arrays' elements, in order, are those of `batch` matrices each.
inline void multiply_matrices(const Array& a, const Array& b, const Array& y, int64_t batch,
                              int64_t depth) {
  using Matrix = Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;
  std::vector<float> left = a.read<float>(), right = b.read<float>(), out(product(y.layout.sizes));
  const int64_t rows = std::ssize(left) / batch / depth,
                columns = std::ssize(right) / batch / depth;
  for (int64_t i = 0; i < batch; ++i) {
    Matrix(&out[i * rows * columns], rows, columns).noalias() =
        Matrix(&left[i * rows * depth], rows, depth) *
        Matrix(&right[i * depth * columns], depth, columns);
  }
  y.write(out);
}

inline void running_sum(const Array& x, int64_t axis, const Array& y) {
  const int64_t size = x.layout.sizes[axis],
                inner = product(std::span(x.layout.sizes).subspan(axis + 1));
  y.visit([&]<class T>(T) {
    std::vector<T> values = x.read<T>();
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] += i / inner % size > 0 ? values[i - inner] : 0;
    y.write(values);
  });
}

// `rows` number the stretches of `inner` elements in x.
inline void take_rows(const Array& x, const Ints& rows, int64_t inner, const Array& y) {
  x.visit([&]<class T>(T) {
    const std::vector<T> all = x.read<T>();
    std::vector<T> taken;
    for (const int64_t row : rows)
      taken.insert(taken.end(), &all.at(row * inner), &all[row * inner] + inner);
    y.write(taken);
  });
}

inline void add_rows(const Array& x, const Ints& rows, int64_t inner, const Array& updates,
                     const Array& y) {
  x.visit([&]<class T>(T) {
    std::vector<T> sums = x.read<T>();
    const std::vector<T> added = updates.read<T>();
    for (int64_t i = 0; i < std::ssize(added); ++i)
      sums.at(rows[i / inner] * inner + i % inner) += added[i];
    y.write(sums);
  });
}

}  // namespace lazygrad::plugin
