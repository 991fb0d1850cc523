#include "lazygrad/graph/dim.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "lazygrad/graph/status.h"

namespace lazygrad {
namespace {

// Sizes saturate, so that an overflow meets the limit on elements instead of wrapping under it.
constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

// So does arithmetic on names that has grown absurd, as it can double with each node of a file.
constexpr size_t kMaxTerms = 1024, kMaxText = 1 << 16;

bool is_too_long(const std::vector<Dim::Term>& terms) {
  size_t text = 0;
  for (const Dim::Term& term : terms) {
    for (const Dim::Factor& factor : term.factors) text += factor.text.size() + 16;
  }
  return terms.size() > kMaxTerms || text > kMaxText;
}

int64_t add(int64_t a, int64_t b) { return __builtin_add_overflow(a, b, &a) ? kHuge : a; }
int64_t multiply(int64_t a, int64_t b) { return __builtin_mul_overflow(a, b, &a) ? kHuge : a; }

int64_t divide_down(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::optional<Dim::Term> divide_evenly(const Dim::Term& a, const Dim::Term& b) {
  Dim::Term quotient{.coefficient = divide_down(a.coefficient, b.coefficient)};
  if (multiply(quotient.coefficient, b.coefficient) != a.coefficient) return std::nullopt;
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors));
  if (quotient.factors.size() + b.factors.size() != a.factors.size()) return std::nullopt;
  return quotient;
}

}  // namespace

Dim::Dim(std::string name)
    : terms_(std::make_shared<std::vector<Term>>(1, Term{.factors = {{std::move(name)}}})) {}

Dim Dim::sum_of(std::vector<Term> terms) {
  std::sort(terms.rbegin(), terms.rend());  // The constant term comes last.
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return 0;
  if (merged.front().factors.empty()) return merged.front().coefficient;
  if (is_too_long(merged)) return kHuge;
  Dim sum = -1;
  sum.terms_ = std::make_shared<std::vector<Term>>(std::move(merged));
  return sum;
}

bool Dim::has_terms_of(const Dim& other) const { return terms() == other.terms(); }

std::vector<Dim::Term> Dim::terms() const {
  return is_known() ? std::vector<Term>{{.coefficient = size_}} : *terms_;
}

std::string Dim::name() const {
  if (is_known() || terms_->size() != 1) return "";
  const auto& [factors, coefficient] = terms_->front();
  const bool is_bare = coefficient == 1 && factors.size() == 1 && factors[0].quotient.empty();
  return is_bare ? factors[0].text : "";
}

Dim Dim::substitute(const Sizes& sizes) const {
  if (is_known()) return *this;
  Dim sum = 0;
  for (const Term& term : *terms_) {
    Dim product = term.coefficient;
    for (const auto& [text, quotient] : term.factors) {
      if (!quotient.empty()) {
        product = product * (quotient[0].substitute(sizes) / quotient[1].substitute(sizes));
      } else {
        const auto found = sizes.find(text);
        product = product * (found == sizes.end() ? Dim(text) : Dim(found->second));
      }
    }
    sum = sum + product;
  }
  return sum;
}

Dim operator+(Dim a, Dim b) {
  if (a.is_known() && b.is_known()) return add(a.size_, b.size_);
  std::vector<Dim::Term> terms = a.terms();
  for (Dim::Term& term : b.terms()) terms.push_back(std::move(term));
  return Dim::sum_of(std::move(terms));
}

Dim operator-(Dim a, Dim b) { return std::move(a) + std::move(b) * -1; }

Dim operator*(Dim a, Dim b) {
  if (a.is_known() && b.is_known()) return multiply(a.size_, b.size_);
  if (!a.is_known() && !b.is_known() && a.terms_->size() * b.terms_->size() > kMaxTerms)
    return kHuge;
  std::vector<Dim::Term> terms;
  for (const Dim::Term& left : a.terms()) {
    for (const Dim::Term& right : b.terms()) {
      Dim::Term& term = terms.emplace_back();
      term.coefficient = multiply(left.coefficient, right.coefficient);
      std::merge(left.factors.begin(), left.factors.end(), right.factors.begin(),
                 right.factors.end(), std::back_inserter(term.factors));
    }
  }
  return Dim::sum_of(std::move(terms));
}

Dim operator/(Dim a, Dim b) {
  if (a.is_known() && b.is_known()) return divide_down(a.size_, b.size_);
  if (a == 0 || b == 0) return 0;
  // The quotient of the leading terms is the answer when b times it gives a back.
  for (const Dim::Term& term : a.terms()) {
    if (auto guess = divide_evenly(term, b.terms().front())) {
      if (Dim quotient = Dim::sum_of({*guess}); quotient * b == a) return quotient;
    }
  }
  std::vector<Dim::Term> whole, rest;
  for (const Dim::Term& term : a.terms()) {
    const auto part = b.terms().size() == 1 ? divide_evenly(term, b.terms()[0]) : std::nullopt;
    (part ? whole : rest).push_back(part.value_or(term));
  }
  const Dim remainder = Dim::sum_of(std::move(rest));
  if (remainder.is_known() && b.is_known()) {
    whole.push_back({.coefficient = divide_down(remainder.size_, b.size_)});
  } else if (remainder != 0) {
    whole.push_back({.factors = {{str("((", remainder, ")/(", b, "))"), {remainder, b}}}});
  }
  return Dim::sum_of(std::move(whole));
}

std::ostream& operator<<(std::ostream& out, const Dim& dim) {
  bool is_first = true;
  for (const auto& [factors, coefficient] : dim.terms()) {
    if (!std::exchange(is_first, false) && coefficient > 0) out << '+';
    const char* separator = "";
    if (factors.empty() || (coefficient != 1 && coefficient != -1)) {
      out << std::to_string(coefficient);
      separator = "*";
    } else if (coefficient == -1) {
      out << '-';
    }
    for (const Dim::Factor& factor : factors) out << std::exchange(separator, "*") << factor.text;
  }
  return out;
}

}  // namespace lazygrad
