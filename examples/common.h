// What the examples share: flags, and ending on an error.
#pragma once

#include <cstdlib>
#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "lazygrad/lazygrad.h"

namespace lg = lazygrad;
namespace nn = lazygrad::nn;

inline void or_exit(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status.message() << '\n';
  std::exit(1);
}

template <class T>
T or_exit(absl::StatusOr<T> result) {
  or_exit(result.status());
  return *std::move(result);
}
