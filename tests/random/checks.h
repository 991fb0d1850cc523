// What must hold for any graph. A failure gives the seed, and the smallest graph that still fails.
#pragma once

#include <filesystem>

#include "tests/random/generator.h"

namespace lazygrad {

// Optimized `cpu`, also with its batch in slices, against unoptimized `reference`, gradients
// against finite differences, one thread against three, and before saving to `scratch` against
// after.
absl::Status check_random_graph(uint64_t seed, const std::filesystem::path& scratch);

// With its nodes and variables pinned at random to those devices, against `reference`.
absl::Status check_split_graph(uint64_t seed, const std::vector<std::string>& devices);

}  // namespace lazygrad
