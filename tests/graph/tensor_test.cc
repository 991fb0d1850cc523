// Tensors, shapes and named sizes.

#include "lazygrad/eigen.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

TEST(Dim, ArithmeticHasOneForm) {
  const Dim n = "n", m = "m";
  EXPECT_EQ(n + n, 2 * n);
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(n * m * 6 / (m * 3), 2 * n);
  EXPECT_EQ((n * m + m) / (n + 1), m);
  EXPECT_EQ(n - n, 0);
  EXPECT_EQ(str(2 * n * m - n + 3), "-n+2*m*n+3");
}

TEST(Dim, QuotientsRoundDown) {
  const Dim n = "n", windows = (3 * n - 5) / 2 + 1;
  for (int64_t size = 0; size < 9; ++size) {
    EXPECT_EQ(windows.substitute({{"n", size}}),
              static_cast<int64_t>(std::floor((3.0 * static_cast<double>(size) - 5) / 2)) + 1);
  }
}

TEST(Tensor, HoldsItsError) {
  EXPECT_ERROR(Tensor::of<float>({2, 2}, {1, 2, 3}), "holds 4 values, not 3");
  EXPECT_ERROR(Tensor::zeros({"batch"}), "numbers as sizes");
  EXPECT_ERROR(Tensor::zeros({-1}), "negative");
  EXPECT_ERROR(Tensor::zeros({1LL << 40, 1LL << 40}), "2^48");
  EXPECT_ERROR(Tensor::zeros({1LL << 47}), "cannot allocate");
  EXPECT_ERROR(Tensor::zeros({3}).rows(2, 4), "rows 2 to 4");
  EXPECT_ERROR(Graph().constant(Tensor()), "never set");
}

TEST(Tensor, ReadingItWronglyThrows) {
  Tensor tensor = Tensor::zeros({2});
  const float values[] = {1, 2};
  Tensor borrowed = Tensor::view({2}, values);
  EXPECT_THROW(tensor.data<double>(), absl::BadStatusOrAccess);
  EXPECT_THROW(tensor.item<float>(), absl::BadStatusOrAccess);
  EXPECT_THROW(borrowed.data<float>(), absl::BadStatusOrAccess);
  EXPECT_EQ(borrowed.data<const float>()[1], 2);
}

TEST(Tensor, CopiesShareAndClonesDoNot) {
  Tensor a = Tensor::of<int32_t>({3}, {1, 2, 3});
  const Tensor shared = a.rows(1, 3), own = a.clone();
  a.data<int32_t>()[1] = 9;
  EXPECT_THAT(shared.to_vector<int>(), testing::ElementsAre(9, 3));
  EXPECT_THAT(own.to_vector<int>(), testing::ElementsAre(1, 2, 3));
}

TEST(Tensor, ViewsMemoryInEitherOrder) {
  const double memory[] = {0, 1, 2, 3, 4, 5, 6};
  const Graph g;
  const Node x = g.input("x", DType::f64, {2, 3});
  EXPECT_TRUE(
      is_near(eval(reduce_sum(x, 1), {{"x", Tensor::view({2, 3}, memory + 1)}}).value(), {6, 15}));
  EXPECT_TRUE(is_near(
      eval(reduce_sum(x, 1), {{"x", Tensor::view({2, 3}, memory + 1, {1, 2})}}).value(), {9, 12}));
  EXPECT_TRUE(is_near(eval(norm2(x), {{"x", Tensor::view({2, 3}, memory + 1, {1, 2})}}).value(),
                      {std::sqrt(91)}));
}

// The expected text is NumPy's.
TEST(Tensor, PrintsLikeNumPy) {
  EXPECT_EQ(str(Tensor::of<float>({2, 2}, {1, 2.5, -3, 0.1})), "[[ 1.   2.5]\n [-3.   0.1]]");
  EXPECT_EQ(str(Tensor::of<double>({3}, {1e-5, 1, kNaN})), "[1.e-05 1.e+00    nan]");
  EXPECT_EQ(str(Tensor::of<double>({1}, {1.0 / 3})), "[0.33333333]");
  EXPECT_EQ(str(Tensor::of<bool>({2}, {true, false})), "[ True False]");
  EXPECT_EQ(str(Tensor::of<int32_t>({2, 1, 1}, {1, 20})), "[[[ 1]]\n\n [[20]]]");
  EXPECT_EQ(str(eval(arange(Graph(), 2000)).value()), "[   0    1    2 ... 1997 1998 1999]");
  EXPECT_EQ(str(Tensor::scalar(2.0F), " ", Tensor::scalar(0.1).to(DType::f16), " ",
                Tensor::zeros({0, 3})),
            "2.0 0.1 []");
}

TEST(Tensors, KeepTheirOrderAndNameWhatIsMissing) {
  Tensors tensors;
  for (int i = 40; i > 0; --i) tensors.set(str(i), Tensor::scalar(i));
  tensors.set("7", Tensor::scalar(-7));
  EXPECT_EQ(tensors.begin()->first, "40");
  EXPECT_EQ(tensors["7"].item<int>(), -7);
  EXPECT_ERROR(tensors["x"], "no tensor named 'x'; there are: 40, 39");
}

TEST(EigenBridge, SharesMemoryInBothStorageOrders) {
  Eigen::Matrix<float, 2, 3> by_column;
  by_column << 1, 2, 3, 4, 5, 6;
  const Eigen::Matrix<float, 2, 3, Eigen::RowMajor> by_row = by_column;
  EXPECT_TRUE(is_near(from_eigen(by_column), {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(is_near(from_eigen(by_row), {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(is_near(from_eigen(by_column.row(1)), {4, 5, 6}));
  Tensor block = from_eigen(by_column.rightCols(2));
  as_eigen<float>(block)(1, 0) = 50;
  EXPECT_EQ(by_column(1, 1), 50);
  const Tensor dense = block.clone();
  EXPECT_EQ(as_eigen<float>(dense), by_column.rightCols(2));
}

}  // namespace
}  // namespace lazygrad
