#include "tests/random/checks.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

TEST(RandomGraphs, PassEveryCheck) {
  for (uint64_t seed = 0; seed < 2000; ++seed)
    ASSERT_OK(check_random_graph(seed, temporary("graph.lgraph")));
}

TEST(RandomGraphs, ShrinkToTheStepsThatMatter) {
  const auto fails = [](const Recipe& recipe) {
    return std::ranges::count(recipe.steps, 2) + std::ranges::count(recipe.steps, 5) == 2;
  };
  EXPECT_THAT(shrink({.steps = {1, 2, 3, 4, 5, 6}}, fails).steps, testing::ElementsAre(2, 5));
}

}  // namespace
}  // namespace lazygrad
