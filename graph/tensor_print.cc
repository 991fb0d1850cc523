// Prints tensors in the form of NumPy's str(array).
#include <charconv>
#include <cmath>
#include <ostream>

#include "lazygrad/graph/layout.h"
#include "lazygrad/graph/tensor.h"

namespace lazygrad {
namespace {

constexpr int64_t kSummaryThreshold = 1000, kEdgeItems = 3, kLineWidth = 75, kPrecision = 8;
constexpr int64_t kGap = -1;  // Stands for the indices that a summary leaves out.

// The fewest digits that tell x from its neighbours in dtype.
std::string shortest_digits(double x, DType dtype, std::chars_format format) {
  char text[512];
  if (dtype == DType::f64) return {text, std::to_chars(text, std::end(text), x, format).ptr};
  if (dtype == DType::f32) {
    return {text, std::to_chars(text, std::end(text), static_cast<float>(x), format).ptr};
  }
  for (int digits = 0;; ++digits) {
    char* const end = std::to_chars(text, std::end(text), x, format, digits).ptr;
    double parsed = 0;
    std::from_chars(text, end, parsed);
    if (Tensor::scalar(parsed).to(dtype).item<double>() == x) return {text, end};
  }
}

struct FloatText {
  std::string whole, fraction, exponent;
};

FloatText split_float(double x, DType dtype, std::chars_format format) {
  const auto split = [](const std::string& text) {
    const size_t e = std::min(text.find('e'), text.size()), point = std::min(text.find('.'), e);
    std::string fraction = text.substr(point, e - point);
    fraction.erase(fraction.find_last_not_of('0') + 1);
    return FloatText{text.substr(0, point), fraction.empty() ? "." : fraction, text.substr(e)};
  };
  FloatText parts = split(shortest_digits(x, dtype, format));
  if (std::ssize(parts.fraction) <= kPrecision + 1) return parts;
  char text[64];
  return split({text, std::to_chars(text, std::end(text), x, format, kPrecision).ptr});
}

std::string non_finite_text(double x) {
  if (std::isnan(x)) return "nan";
  return x > 0 ? "inf" : "-inf";
}

std::vector<std::string> format_floats(const std::vector<double>& values, DType dtype) {
  double low = INFINITY, high = 0;
  for (const double x : values) {
    if (!std::isfinite(x) || x == 0) continue;
    low = std::min(low, std::abs(x));
    high = std::max(high, std::abs(x));
  }
  const bool scientific = high >= 1e8 || low < 1e-4 || high / low > 1000;
  std::vector<FloatText> parts(values.size());
  size_t width = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    parts[i] = split_float(values[i], dtype,
                           scientific ? std::chars_format::scientific : std::chars_format::fixed);
    width = std::max(width, parts[i].fraction.size());
  }
  std::vector<std::string> texts;
  for (size_t i = 0; i < values.size(); ++i) {
    auto& [whole, fraction, exponent] = parts[i];
    fraction.resize(width, scientific ? '0' : ' ');
    texts.push_back(std::isfinite(values[i]) ? whole.append(fraction).append(exponent)
                                             : non_finite_text(values[i]));
  }
  return texts;
}

std::vector<std::string> format_all(const Tensor& tensor) {
  if (is_float(tensor.dtype())) return format_floats(tensor.to_vector<double>(), tensor.dtype());
  std::vector<std::string> texts;
  for (const int64_t x : tensor.to_vector<int64_t>()) {
    if (tensor.dtype() == DType::boolean) {
      texts.emplace_back(x != 0 ? " True" : "False");
    } else {
      texts.push_back(std::to_string(x));
    }
  }
  return texts;
}

std::string format_scalar(const Tensor& tensor) {
  if (tensor.dtype() == DType::boolean) return tensor.item<bool>() ? "True" : "False";
  if (!is_float(tensor.dtype())) return std::to_string(tensor.item<int64_t>());
  const double x = tensor.item<double>();
  if (!std::isfinite(x)) return non_finite_text(x);
  if (x != 0 && (std::abs(x) < 1e-4 || std::abs(x) >= 1e16)) {
    return shortest_digits(x, tensor.dtype(), std::chars_format::scientific);
  }
  const std::string text = shortest_digits(x, tensor.dtype(), std::chars_format::fixed);
  return text.find('.') == std::string::npos ? text + ".0" : text;
}

class Printer {
 public:
  Printer(std::ostream& out, const Tensor& tensor) : out_(out) {
    // Each axis becomes two: which edge, and the place within that edge.
    const Layout layout = tensor.layout();
    Layout shown;
    for (int axis = 0; axis < layout.rank(); ++axis) {
      const int64_t size = layout.sizes[axis], stride = layout.strides[axis];
      const bool is_cut = tensor.size() > kSummaryThreshold && size > 2 * kEdgeItems;
      shown.sizes.insert(shown.sizes.end(), {is_cut ? 2 : 1, is_cut ? kEdgeItems : size});
      shown.strides.insert(shown.strides.end(), {(size - kEdgeItems) * stride, stride});
      Ints& items = items_.emplace_back(is_cut ? 2 * kEdgeItems + 1 : size);
      if (is_cut) items[kEdgeItems] = kGap;
    }
    texts_ = format_all(tensor.viewed(shown.merged()));
    for (const std::string& text : texts_) width_ = std::max(width_, text.size());
  }

  void print(size_t axis) {
    const std::string indent(axis + 1, ' ');
    const size_t inner_axes = items_.size() - axis - 1;
    size_t column = indent.size();
    out_ << '[';
    for (size_t i = 0; i < items_[axis].size(); ++i) {
      const bool is_gap = items_[axis][i] == kGap;
      const size_t width = is_gap ? 3 : width_;
      if (i > 0 && (inner_axes > 0 || column + 1 + width + items_.size() > kLineWidth)) {
        out_ << std::string(std::max<size_t>(inner_axes, 1), '\n') << indent;
        column = indent.size();
      } else if (i > 0) {
        out_ << ' ';
        ++column;
      }
      column += width;
      if (is_gap) {
        out_ << "...";
      } else if (inner_axes > 0) {
        print(axis + 1);
      } else {
        out_ << std::string(width_ - texts_[next_].size(), ' ') << texts_[next_];
        ++next_;
      }
    }
    out_ << ']';
  }

 private:
  std::ostream& out_;
  std::vector<Ints> items_;
  std::vector<std::string> texts_;
  size_t width_ = 0, next_ = 0;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.status().ok()) return out << "<error: " << tensor.status().message() << '>';
  if (tensor.size() == 0) return out << "[]";
  if (tensor.shape().rank() == 0) return out << format_scalar(tensor);
  Printer(out, tensor).print(0);
  return out;
}

}  // namespace lazygrad
