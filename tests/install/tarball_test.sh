#!/usr/bin/env bash
# The tarball alone is enough for all that the docs show, from any folder.
# shellcheck source=tests/install/common.sh disable=SC2046
source tests/install/common.sh
mkdir unpacked
tar -xzf "$root/lazygrad.tar.gz" -C unpacked
export PKG_CONFIG_LIBDIR=$PWD/unpacked/lib/pkgconfig PATH=$PWD/unpacked/bin:$PATH
write_training_data

echo "The headers are clean, and need none of the system's but the standard ones."
for compiler in g++ clang++-19; do
  $compiler -std=c++20 -Wall -Wextra -Werror -Wno-deprecated-builtins -Iunpacked/include -fsyntax-only \
    -MD -MF headers.d "$root/examples/first_program.cc"
  if grep -E '/usr/include/(absl|google|eigen3|hwy)' headers.d; then exit 1; fi
done

echo "The library exports only its interface, and is small."
nm -D --defined-only unpacked/lib/liblazygrad.so >exports
if grep -vE ' (lg_|_ZN[KRO]*8lazygrad)' exports || grep -E 'lazygrad(3cpu|8internal|4onnx|7Planner|9make_node)' exports; then exit 1; fi
(($(du -cm unpacked/lib/*.so* unpacked/lib/lazygrad | tail -1 | cut -f1) <= 15))

echo "CMake links either library, and nothing but the C and C++ libraries comes from the system."
cp "$root/examples/first_program.cc" main.cc
blocks cmake docs/install.md >CMakeLists.txt
echo 'add_executable(whole main.cc)
target_link_libraries(whole lazygrad::static)' >>CMakeLists.txt
cmake -B build -DCMAKE_PREFIX_PATH="$PWD/unpacked" >/dev/null
cmake --build build >/dev/null
for program in build/model build/whole unpacked/bin/*; do
  if ldd "$program" | grep '=>' | grep -vE 'unpacked/|lib(c|m|stdc\+\+|gcc_s)\.so'; then exit 1; fi
done
build/whole
build/model
expect_a_model_that_learns lazygrad
graph-dump model.lgraph --format stats | grep '203530 parameters'

echo "Python and C embed that model."
blocks python docs/install.md | LD_LIBRARY_PATH=unpacked/lib python3 | grep -x 'label 3'
blocks c docs/install.md >embed.c
gcc -Wall -Wextra -Wpedantic -Werror embed.c -o embed $(pkg-config --cflags --libs lazygrad)
cp model.lgraph before.lgraph
./embed | grep -E '^loss [01]\.'
if cmp -s before.lgraph model.lgraph; then exit 1; fi

echo "A plugin built from the docs loads and passes, as does an installed one."
blocks c docs/plugins.md >example.c
blocks sh docs/plugins.md | bash -e | grep -E 'example.so: [1-9][0-9]* passed, [0-9]+ refused, 0 failed'
lazygrad run model.lgraph --input train.npz --device npu-sim --no-fallback

echo "A program has its own Eigen, and its own messages of our schema and of ONNX's."
protoc -Iunpacked/share/lazygrad -I/usr/include/onnx --cpp_out=. graph.proto onnx.proto
cat >neighbour.cc <<'PROGRAM'
#include <Eigen/Dense>
#include <fstream>

#include "graph.pb.cc"
#include "lazygrad/eigen.h"
#include "lazygrad/lazygrad.h"
#include "onnx.pb.cc"

int main() {
  const lazygrad::Graph g = lazygrad::load_graph("model.lgraph").value();
  if (!export_onnx(g, "predict", "model.onnx").ok() || !save_graph(g, "model.txtpb").ok()) return 1;
  lazygrad::proto::Graph ours;
  onnx::ModelProto theirs;
  std::ifstream first("model.lgraph"), second("model.onnx");
  const Eigen::MatrixXd twice = 2 * Eigen::MatrixXd::Identity(9, 9);
  const double inverse = eval(lazygrad::inverse(2 * eye(g, 9))).value().to_vector<double>()[0];
  return !(ours.ParseFromIstream(&first) && ours.entries_size() == 2 && theirs.ParseFromIstream(&second) &&
           theirs.producer_name() == "lazygrad" && twice.inverse()(0, 0) == inverse);
}
PROGRAM
g++ -std=c++20 -march=native -c neighbour.cc -I/usr/include/eigen3 $(pkg-config --cflags lazygrad)
for library in -llazygrad -l:liblazygrad.a; do
  g++ neighbour.o $(pkg-config --libs --static lazygrad | sed "s/-llazygrad/$library/")
  ./a.out
done

echo "The README's program and the tutorial work word for word."
for page in README.md docs/tutorial.md; do
  blocks cpp $page >main.cc
  blocks csv $page >flowers.csv
  blocks sh docs/install.md | bash -e
  ./a.out >printed
done
[[ $(<printed) == $'[ 6. 12. 18.]\n1.0' ]]
blocks sh docs/tutorial.md | bash -e | grep -x 'y: small, large, small, large'
