// What the tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>

#include "lazygrad/graph/status.h"
#include "lazygrad/lazygrad.h"
#include "lazygrad/tools/selftest/compare.h"
#include "lazygrad/tools/selftest/samples.h"

#define ASSERT_OK(expression) ASSERT_EQ(::lazygrad::status_of(expression), absl::OkStatus())
#define EXPECT_OK(expression) EXPECT_EQ(::lazygrad::status_of(expression), absl::OkStatus())
// The expression fails, with a message that has this text in it.
#define EXPECT_ERROR(expression, text) \
  EXPECT_THAT(std::string(::lazygrad::status_of(expression).message()), ::testing::HasSubstr(text))
// Every engine computes these values for the node.
#define EXPECT_VALUES(...) EXPECT_TRUE(::lazygrad::computes(__VA_ARGS__))

namespace lazygrad {

using Reals = std::vector<double>;
inline constexpr double kInf = INFINITY, kNaN = NAN;

inline absl::Status status_of(const absl::Status& status) { return status; }
template <class T>
absl::Status status_of(const T& holder) {
  return holder.status();
}

// The reference device, and the CPU with the optimizer and buffer reuse each off and on.
std::vector<SessionOptions> all_engines();
std::string name_of(const SessionOptions& engine);

testing::AssertionResult is_near(const Tensor& found, const Reals& expected,
                                 Tolerance tolerance = {});
testing::AssertionResult has_same_bits(const Tensors& a, const Tensors& b);
testing::AssertionResult computes(const Node& node, const Reals& expected, Tolerance tolerance = {},
                                  std::optional<Mode> mode = {});
// The error that every engine gives for the node, or OK if any does not fail.
absl::Status failure_of(const Node& node, std::optional<Mode> mode = {});

// Values that the optimizer cannot fold: a new variable of the graph.
Node given(const Graph& graph, const Reals& values, DType dtype = DType::f32);
Node given(const Graph& graph, const Shape& shape, const Reals& values, DType dtype = DType::f32);
Node given(const Graph& graph, const Tensor& values);
Node slope(const Node& y, const Node& x);  // The gradient of y's sum.

std::filesystem::path temporary(const std::string& name);  // In a folder of this test's own.
std::filesystem::path file_with(const std::string& name, std::string_view contents);
std::string contents_of(const std::filesystem::path& path);

// Runs f in a forked process, and gives whether it returned true within a minute.
bool succeeds_in_child(const std::function<bool()>& f);

}  // namespace lazygrad
