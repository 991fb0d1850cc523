// Delimited text, as people and programs write it.
#include <locale>

#include "tests/support.h"

namespace lazygrad {
namespace {

// A table in one line, such as "a=[1 2] b=[0 1]{x,y}".
std::string table_in(std::string_view text) {
  const absl::StatusOr<Table> table = load_table(file_with("table.csv", text));
  if (!table.ok()) return std::string(table.status().message());
  std::string summary;
  for (const auto& [name, column] : table->columns) {
    summary += str(summary.empty() ? "" : " ", name, "=", column);
    if (!table->labels.contains(name)) continue;
    for (const char* separator = "{"; const std::string& label : table->labels.at(name))
      summary += std::exchange(separator, "|") + label;
    summary += "}";
  }
  return summary;
}

TEST(Table, ReadsTheSameHoweverItWasSaved) {
  const std::string utf8 = "size\tcount\tkind\r\n1.5\t1200\tdog\r\n-2.25\t3\tcat\r\n";
  std::string utf16 = "\xFF\xFE";
  for (const char c : utf8) utf16 += {c, '\0'};
  for (const std::string& text : std::vector<std::string>{
           "size,count,kind\n1.5,1200,dog\n-2.25,3,cat\n",
           "\xEF\xBB\xBFsize,count,kind\r\n1.5,1200,dog\r\n-2.25,3,cat",
           "size,count,kind\r1.5,1200,dog\r-2.25,3,cat\r",
           "size,count,kind\r1.5,1200,dog\n-2.25,3,cat\r\n",
           "size count kind\r1.5 1200 dog\r-2.25 3 cat\n",
           "size;count;kind\n1,5;1200;dog\n-2,25;3;cat\n",
           "sep=;\nsize;count;kind\n1,5;1.200;dog\n\u22122,25;3;cat\n",
           "Pets, by size\n\nsize,count,kind\n\n1.5,1200,dog\n,,\n-2.25,3,cat\n\n",
           "Pets;;\n;;\nsize;count;kind\n1,5;1200;dog\n-2,25;3;cat\n",
           "\"size\",\"count\",\"kind\"\n\"1.5\",\"1,200\",\"dog\"\n\"-2.25\",\"3\",\"cat\"\n",
           "size, count, kind,\n+1.5 , 1200, dog,\n-225e-2, 3, cat,\n",
           "size  count kind\n 1.5   1200  dog\n-2.25 3 cat\n", utf8, utf16}) {
    EXPECT_EQ(table_in(text), "size=[ 1.5  -2.25] count=[1200    3] kind=[1 0]{cat|dog}") << text;
  }
}

TEST(Table, D5_QuotedCellsStayWhole) {
  EXPECT_EQ(table_in("n,text\n1,\"1,5\"\n2,\"say \"\"hi\"\"\"\n3,\"two\nlines\"\n"),
            "n=[1 2 3] text=[0 1 2]{1,5|say \"hi\"|two\nlines}");
  EXPECT_THAT(table_in("n,text\n1,\"open\n2,b\n"),
              testing::HasSubstr("line 2: a quote is never closed"));
}

TEST(Table, NoRowIsTakenForAHeader) {
  EXPECT_EQ(table_in("1,2\n3,4\n"), "0=[1 3] 1=[2 4]");
  EXPECT_EQ(table_in("alice,1\nbob,2\n"), "0=[0 1]{alice|bob} 1=[1 2]");
  EXPECT_EQ(table_in(",2\n3,4\n"), "0=[nan  3.] 1=[2 4]");
  EXPECT_EQ(table_in("x\n1\n2\n"), "x=[1 2]");
  EXPECT_EQ(table_in("a,a\n1,2\n"), "a=[1] a.1=[2]");
  EXPECT_THAT(table_in("1.5x,2\n3,4\n5,6\n"),
              testing::HasSubstr("line 1, column 1: '1.5x' is not a number"));
}

TEST(Table, EmptyCellsCostNoColumnRowOrHeader) {
  EXPECT_EQ(table_in("1,2,\n3,4,5.5\n"), "0=[1 3] 1=[2 4] 2=[nan 5.5]");
  EXPECT_EQ(table_in("name,\nbob,x\nal,y\n"), "name=[1 0]{al|bob} 1=[0 1]{x|y}");
  EXPECT_EQ(table_in("a,b,\nx,y,\nz,w,\n"), "a=[0 1]{x|z} b=[1 0]{w|y}");
}

TEST(Table, ACommaPastTheFirstRowsIsNotTakenForGrouping) {
  std::string semicolons, tabs;
  for (int i = 0; i < 1100; ++i) {
    semicolons += "1;2\n";
    tabs += "1\t2\n";
  }
  EXPECT_EQ(
      load_tensor(file_with("a.csv", semicolons + "1;1,234\n")).value().to_vector<double>().back(),
      1.234);
  EXPECT_THAT(table_in(tabs + "1\t1,234\n"),
              testing::HasSubstr("could mark decimals or thousands"));
  EXPECT_THAT(table_in("1.5\t1.5\n1,2e3\t1.5\n"), testing::HasSubstr("'1,2e3' is not a number"));
}

TEST(Table, D6_ABadCellHasItsLineAndColumn) {
  const auto matrix_in = [](const char* text) {
    return load_tensor(file_with("matrix.csv", text));
  };
  EXPECT_ERROR(matrix_in("1,2\n\n3,\n"), "line 3, column 2: '' is empty");
  EXPECT_ERROR(matrix_in("a,b\n1,2\n3,4\n1.5x,4\n"), "line 4, column 1: '1.5x' is not a number");
  EXPECT_ERROR(matrix_in("1,2\n3\n5,6\n"), "line 2, column 2: the row has 1 cells");
  EXPECT_ERROR(matrix_in("1,cat\n2,cat\n"), "read columns of words with load_table");
  EXPECT_ERROR(matrix_in("a,b\n\"1,234\",2\n"), "could mark decimals or thousands");
  EXPECT_ERROR(matrix_in(""), "no rows");
  EXPECT_EQ(table_in("a,b\n1,\nNA,4\n"), "a=[ 1. nan] b=[nan  4.]");
}

TEST(Table, D6_TheLocaleDoesNotMatter) {
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new Comma));
  EXPECT_OK(save_tensor(Tensor::of<float>({1, 2}, {1.5, 0.1}), temporary("a.csv")));
  EXPECT_EQ(contents_of(temporary("a.csv")), "1.5,0.1\n");
  EXPECT_TRUE(is_near(load_tensor(temporary("a.csv")).value(), {1.5, 0.1}, kExactly));
  std::locale::global(before);
}

TEST(Table, ReadsWhatSavetxtWrites) {
  const Tensor matrix =
      load_tensor(
          file_with("a.txt",
                    "# x y\n1.000000000000000000e+00   nan\n-2.500000000000000000e-01 inf\n"))
          .value();
  EXPECT_EQ(matrix.shape(), (Shape{2, 2}));
  EXPECT_TRUE(is_near(matrix, {1, kNaN, -0.25, kInf}));
}

TEST(Table, WritesWordsAsText) {
  const Table table{
      {{"a,b", Tensor::of<double>({2}, {0.1, -2})}, {"kind", Tensor::of<int64_t>({2}, {1, 0})}},
      {{"kind", {"=1+1", "x \"y\""}}}};
  ASSERT_OK(save_table(table, temporary("a.csv")));
  EXPECT_EQ(contents_of(temporary("a.csv")), "\"a,b\",kind\n0.1,\"x \"\"y\"\"\"\n-2.0,'=1+1\n");
}

TEST(Table, ReadsWhatPandasWrites) {
  EXPECT_EQ(table_in("0,1,2\n1.5,2.0,3.0\n"), "0=[1.5] 1=[2.] 2=[3.]");
  EXPECT_EQ(table_in(",0\n0,1.5\n1,2.5\n"), "0=[0 1] 0.1=[1.5 2.5]");
  EXPECT_THAT(table_in("0\n1.5\n"), testing::HasSubstr("could be pandas' column names or data"));
  EXPECT_EQ(table_in("0\n1\n"), "0=[0 1]");
  EXPECT_EQ(table_in("y\n1.5\n\"\"\n2.5\n"), "y=[1.5 nan 2.5]");
  EXPECT_EQ(table_in("1\t\t3\n\t5\t6\n7\t8\t\n"),
            "0=[ 1. nan  7.] 1=[nan  5.  8.] 2=[ 3.  6. nan]");
}

TEST(Table, ABadCellDoesNotMakeAHeader) {
  EXPECT_THAT(table_in("1,x,3\n2,1,3\n3,2,3\n"), testing::HasSubstr("line 1, column 2"));
  EXPECT_THAT(table_in("#DIV/0!\n2\n3\n"), testing::HasSubstr("line 1, column 1"));
  EXPECT_EQ(table_in("id,2020,2019\n1,2,3\n"), "id=[1] 2020=[2] 2019=[3]");
}

TEST(Table, ComesBackAsItWasSaved) {
  for (const char* text : {"0.0,1.0\n0.5,2.0\n", "1,2\n3,4\n", "n,-x\n1,+\n2,-\n3,''=\n"}) {
    ASSERT_OK(
        save_table(load_table(file_with("before.csv", text)).value(), temporary("after.csv")));
    EXPECT_EQ(table_in(contents_of(temporary("after.csv"))), table_in(text));
  }
}

TEST(Table, ALargeFileReadsWholeAcrossItsStretches) {
  constexpr int kRows = 100'000;
  std::string text = "n,x,word\n";
  for (int i = 0; i < kRows; ++i)
    text += str(i, ",", i, i + 1 == kRows ? ".5" : "",
                i < kRows / 2 ? ",zebra\n" : ",\"a\n\n\n\n\n\n\n\nb\"\n");
  const Table table = load_table(file_with("large.csv", text)).value();
  EXPECT_THAT(table.labels.at("word"), testing::ElementsAre("a\n\n\n\n\n\n\n\nb", "zebra"));
  EXPECT_EQ(table.columns["n"].to_vector<int64_t>(), count_up(0, kRows));
  const std::vector<double> x = table.columns["x"].to_vector<double>();
  const Ints words = table.columns["word"].to_vector<int64_t>();
  EXPECT_EQ(x[7] + x.back(), 7 + kRows - 0.5);
  EXPECT_EQ(std::ranges::find(words, 0) - words.begin(), kRows / 2);
  EXPECT_EQ(std::ranges::count(words, 1), kRows / 2);
  EXPECT_ERROR(load_table(file_with("large.csv", text + "1,oops,zebra\n")),
               str("line ", 2 + kRows / 2 * 10, ", column 2"));
}

}  // namespace
}  // namespace lazygrad
