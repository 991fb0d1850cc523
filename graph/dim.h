// The size of one axis.
#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace lazygrad {

using Sizes = std::map<std::string, int64_t, std::less<>>;  // The value of each named size.

// A size, a name such as "batch" whose size the feeds give, or arithmetic on those.
// Arithmetic is kept as a polynomial, so that `2 * n == n + n`.
class Dim {
 public:
  struct Factor;
  struct Term;

  Dim(std::integral auto size) : size_(static_cast<int64_t>(size)) {}
  Dim(const char* name) : Dim(std::string(name)) {}
  Dim(std::string name);

  bool is_known() const { return terms_ == nullptr; }
  int64_t size() const { return size_; }  // -1 unless known.
  std::string name() const;               // Empty unless this is a bare name.
  std::vector<Term> terms() const;
  Dim substitute(const Sizes& sizes) const;  // Other names stay.

  bool operator==(const Dim& other) const {
    return size_ == other.size_ && (terms_ == other.terms_ || has_terms_of(other));
  }
  friend Dim operator+(Dim a, Dim b);
  friend Dim operator-(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  friend Dim operator/(Dim a, Dim b);  // Rounds down; dividing by 0 gives 0.
  friend std::ostream& operator<<(std::ostream& out, const Dim& dim);

 private:
  static Dim sum_of(std::vector<Term> terms);
  bool has_terms_of(const Dim& other) const;

  int64_t size_ = -1;
  std::shared_ptr<const std::vector<Term>> terms_;
};

// A name, or a quotient that does not divide evenly.
struct Dim::Factor {
  std::string text;           // Identifies and orders factors.
  std::vector<Dim> quotient;  // Numerator and denominator; empty for a name.
  bool operator==(const Factor& other) const { return text == other.text; }
  auto operator<=>(const Factor& other) const { return text <=> other.text; }
};

struct Dim::Term {
  std::vector<Factor> factors;  // Sorted.
  int64_t coefficient = 1;
  auto operator<=>(const Term& other) const = default;
};

}  // namespace lazygrad
