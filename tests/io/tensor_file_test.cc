// npy, npz, safetensors and IDX.

#include "tests/support.h"

namespace lazygrad {
namespace {

using std::string_literals::operator""s;

absl::StatusOr<Tensor> load_npy(const std::string& descr, const std::string& shape,
                                const std::string& payload, char version = 1,
                                const char* fortran = "False") {
  const std::string header =
      str("{'descr': ", descr, ", 'fortran_order': ", fortran, ", 'shape': ", shape, ", }\n");
  return load_tensor(
      file_with("a.npy", str("\x93NUMPY", version, '\0', static_cast<char>(header.size()),
                             std::string(version == 1 ? 1 : 3, '\0'), header, payload)));
}

TEST(Npy, D1_D2_VersionsByteOrdersAndShapes) {
  for (const char version : {'\1', '\2', '\3'})
    EXPECT_EQ(load_npy("'>f4'", "()", "\x3F\x80\0\0"s, version).value().item<float>(), 1);
  EXPECT_EQ(load_npy("'<f4'", "(0,)", "").value().shape(), Shape{0});
  EXPECT_EQ(load_npy("'<f4'", "(0, 3)", "").value().shape(), (Shape{0, 3}));
  EXPECT_EQ(str(load_npy("'|u1'", "(2, 3)", "\1\2\3\4\5\6", 1, "True").value()),
            "[[1 3 5]\n [2 4 6]]");
  EXPECT_EQ(str(load_npy("'<i2'", "(2,)", "\xFF\xFF\1\1").value()), "[ -1 257]");
  ASSERT_OK(save_tensor(Tensor::zeros({3}), temporary("b.npy")));
  EXPECT_THAT(contents_of(temporary("b.npy")), testing::HasSubstr("'shape': (3,)"));
}

TEST(Npy, D3_TheTypeIsNeverGuessedFromItsSize) {
  const std::string eight(8, '\0');
  EXPECT_EQ(load_npy("'<f8'", "(1,)", eight).value().dtype(), DType::f64);
  EXPECT_EQ(load_npy("'<i8'", "(1,)", eight).value().dtype(), DType::i64);
  EXPECT_ERROR(load_npy("'<c8'", "(1,)", eight), "'<c8' is not supported");
  EXPECT_ERROR(load_npy("'|O'", "(1,)", eight), "'|O' is not supported");
  EXPECT_ERROR(load_npy("[('a', '<f8')]", "(1,)", eight), "structured");
  EXPECT_ERROR(load_npy("'<f8'", "(2,)", eight), "needs 16 bytes of data, but there are 8");
  EXPECT_ERROR(load_npy("'<f8'", "(4294967296, 4294967296)", ""), "2^48");
}

TEST(Npy, D4_LoadedValuesOutliveTheFile) {
  for (const int64_t rows : {1, 1 << 16}) {  // The larger is mapped.
    const float seven = 7;
    ASSERT_OK(save_tensor(Tensor::view({rows, 1025}, &seven, {0, 0}), temporary("a.npy")));
    Tensor loaded = load_tensor(temporary("a.npy")).value();
    loaded.data<float>()[0] = 1;
    EXPECT_EQ(load_tensor(temporary("a.npy")).value().rows(0, 1).to_vector<int>()[0], 7);
    ASSERT_OK(save_tensor(Tensor::zeros({1}), temporary("a.npy")));
    std::filesystem::remove(temporary("a.npy"));
    EXPECT_EQ(loaded.data<float>().back(), 7);
  }
}

TEST(NamedTensors, D7_EveryDtypeAndShapeComesBack) {
  const float values[] = {1, 2, 3, 4, 5, 6};
  Tensors tensors = {{"odd", Tensor::of<uint8_t>({1}, {9})},
                     {"transposed", Tensor::view({3, 2}, values, {1, 3})},
                     {"a/scalär", Tensor::scalar(2.5)},
                     {"empty", Tensor::zeros({0, 3})}};
  for (const DType dtype : {DType::boolean, DType::i32, DType::i64, DType::f16})
    tensors.set(str(dtype), random_tensor({2, 3}, 0, dtype, 0, 2));
  for (const char* name : {"a.npz", "a.safetensors"}) {
    ASSERT_OK(save_tensors(tensors, temporary(name)));
    const Tensors loaded = load_tensors(temporary(name)).value();
    EXPECT_TRUE(has_same_bits(loaded, tensors));
    EXPECT_TRUE(is_near(loaded["transposed"], {1, 4, 2, 5, 3, 6}));
    const std::string bytes = contents_of(temporary(name));
    for (size_t size = 0; size < bytes.size(); ++size) {
      // A zip archive ends in zeros, which it can do without.
      const absl::StatusOr<Tensors> cut =
          load_tensors(file_with("cut"s + name, bytes.substr(0, size)));
      EXPECT_TRUE(!cut.ok() || (size + 4 > bytes.size() && has_same_bits(*cut, tensors))) << size;
    }
    ASSERT_OK(save_tensors({}, temporary(name)));
    EXPECT_TRUE(load_tensors(temporary(name)).value().empty());
  }
  EXPECT_ERROR(save_tensors({{"w", Tensor::zeros({1}, DType::bf16)}}, temporary("a.npz")),
               "NumPy has no bf16");
}

TEST(Safetensors, AHeaderOfBracketsIsRefusedUnparsed) {
  const std::string length("\0\0\x40\0\0\0\0\0", 8);
  EXPECT_ERROR(load_tensors(file_with("a.safetensors", length + std::string(0x400000, '['))),
               "a million tensors");
}

TEST(Safetensors, D8_BytesMustMatchTheHeader) {
  const auto load = [](const std::string& shape, size_t bytes) {
    const std::string header = R"({"__metadata__":{"a":"b"},"w":{"dtype":"F32","shape":)" + shape +
                               R"(,"data_offsets":[0,8]}})";
    return load_tensors(
        file_with("a.safetensors", str(static_cast<char>(header.size()), std::string(7, '\0'),
                                       header, std::string(bytes, '\0'))));
  };
  EXPECT_OK(load("[2]", 8));
  EXPECT_ERROR(load("[2]", 7), "outside the file");
  EXPECT_ERROR(load("[2]", 9), "1 bytes belong to no tensor");
  EXPECT_ERROR(load("[3]", 8), "needs 12 bytes");
  EXPECT_ERROR(load("\"x\"", 8), "malformed");
}

TEST(Idx, IsBigEndianAndChecked) {
  const std::string file = "\0\0\x0C\2\0\0\0\1\0\0\0\2\0\0\1\0\xFF\xFF\xFF\xFF"s;
  const Tensor loaded = load_tensor(file_with("a.idx", file)).value();
  EXPECT_EQ(str(loaded), "[[256  -1]]");
  ASSERT_OK(save_tensor(loaded, temporary("b-idx2-ubyte")));
  EXPECT_EQ(contents_of(temporary("b-idx2-ubyte")), file);
  EXPECT_ERROR(load_tensor(file_with("a.idx", file + "x")), "not what its header says");
  EXPECT_ERROR(load_tensor(file_with("a.idx", "\0\0\x08\1\xFF\xFF\xFF\xFF"s)),
               "not what its header says");
  EXPECT_ERROR(load_tensor(file_with("a.idx", "1,2,3")), "not an IDX file");
}

}  // namespace
}  // namespace lazygrad
