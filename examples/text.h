// A text file as training data for a model of its characters.
#pragma once

#include <fstream>
#include <sstream>

#include "examples/common.h"

inline constexpr int64_t kSymbols = 256;  // A byte is a character.

inline std::string read_text(const std::string& path, int64_t least_size) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  if (text.tellp() <= least_size)
    or_exit(absl::InvalidArgumentError(path + " is missing or too short"));
  return text.str();
}

inline lg::Tensor bytes_of(std::string_view text, const lg::Shape& shape,
                           const lg::Ints& strides = {}) {
  return lg::Tensor::view(shape, reinterpret_cast<const uint8_t*>(text.data()), strides);
}

// Overlapping stretches of the text as "text", and the same one character on as "next".
inline lg::Tensors stretches_of(std::string_view text, int64_t length) {
  // A prime step, so that text that repeats is seen at every place.
  const int64_t step = 7, count = (std::ssize(text) - length - 1) / step + 1;
  return {{"text", bytes_of(text, {count, length}, {step, 1})},
          {"next", bytes_of(text.substr(1), {count, length}, {step, 1})}};
}
