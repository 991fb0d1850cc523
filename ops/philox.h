// Philox4x32-10 (Salmon and others, 2011), and how ops turn its words into values.
#pragma once

#include <array>
#include <cstdint>

namespace lazygrad {

using PhiloxBlock = std::array<uint32_t, 4>;

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxMultipliers[] = {0xD2511F53, 0xCD9E8D57};
inline constexpr uint32_t kPhiloxKeySteps[] = {0x9E3779B9, 0xBB67AE85};

// The counter is given as its low and high 64 bits.
inline PhiloxBlock philox(uint64_t key, uint64_t low, uint64_t high) {
  const auto word = [](uint64_t bits) { return static_cast<uint32_t>(bits); };
  PhiloxBlock c = {word(low), word(low >> 32), word(high), word(high >> 32)};
  uint32_t key0 = word(key), key1 = word(key >> 32);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t a = uint64_t{kPhiloxMultipliers[0]} * c[0];
    const uint64_t b = uint64_t{kPhiloxMultipliers[1]} * c[2];
    c = {word(b >> 32) ^ c[1] ^ key0, word(b), word(a >> 32) ^ c[3] ^ key1, word(a)};
    key0 += kPhiloxKeySteps[0];
    key1 += kPhiloxKeySteps[1];
  }
  return c;
}

// The draws of one random node in one run. Block b has the counter (b, stream, run).
struct RandomStream {
  uint64_t seed;
  uint32_t stream;
  uint64_t run;

  PhiloxBlock block(uint32_t index) const {
    return philox(seed, uint64_t{stream} << 32 | index, run);
  }
};
inline constexpr int64_t kMaxDraws = int64_t{1} << 33;

// In [0, 1): an f32 takes the top 24 bits of a word, and an f64 the top 53 of two.
inline float unit_float(uint32_t word) { return static_cast<float>(word >> 8) * 0x1p-24F; }
inline double unit_double(uint32_t low, uint32_t high) {
  return static_cast<double>((uint64_t{high} << 32 | low) >> 11) * 0x1p-53;
}

}  // namespace lazygrad
