// The ONNX ops that mean just what one of ours does, and have no attributes.
#pragma once

#include <array>
#include <string_view>
#include <utility>

namespace lazygrad::onnx {

inline constexpr auto kSameOps = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"Abs", "abs"},
    {"Acos", "acos"},
    {"Acosh", "acosh"},
    {"Add", "add"},
    {"And", "logical_and"},
    {"Asin", "asin"},
    {"Asinh", "asinh"},
    {"Atan", "atan"},
    {"Atanh", "atanh"},
    {"Ceil", "ceil"},
    {"Cos", "cos"},
    {"Cosh", "cosh"},
    {"Equal", "equal"},
    {"Erf", "erf"},
    {"Exp", "exp"},
    {"Floor", "floor"},
    {"Greater", "greater"},
    {"GreaterOrEqual", "greater_equal"},
    {"HardSwish", "hard_swish"},
    {"IsNaN", "is_nan"},
    {"Less", "less"},
    {"LessOrEqual", "less_equal"},
    {"Log", "log"},
    {"MatMul", "matmul"},
    {"Mul", "multiply"},
    {"Neg", "negative"},
    {"Not", "logical_not"},
    {"Or", "logical_or"},
    {"Reciprocal", "reciprocal"},
    {"Relu", "relu"},
    {"Round", "round"},
    {"Sigmoid", "sigmoid"},
    {"Sign", "sign"},
    {"Sin", "sin"},
    {"Sinh", "sinh"},
    {"Softplus", "softplus"},
    {"Softsign", "softsign"},
    {"Sqrt", "sqrt"},
    {"Sub", "subtract"},
    {"Tan", "tan"},
    {"Tanh", "tanh"},
    {"Where", "where"},
    {"Xor", "logical_xor"},
});

}  // namespace lazygrad::onnx
