#!/usr/bin/env bash
# The tarball alone is enough to build and run a first program, from any folder.
set -euo pipefail
root=$PWD
mkdir "$TEST_TMPDIR/unpacked"
cd "$TEST_TMPDIR"
tar -xzf "$root/lazygrad.tar.gz" -C unpacked
export PKG_CONFIG_LIBDIR=$PWD/unpacked/lib/pkgconfig

for compiler in g++ clang++-19; do
  # shellcheck disable=SC2046
  $compiler -std=c++20 -Wall -Wextra -Werror -MD -MF headers.d "$root/examples/first_program.cc" -o first \
    $(pkg-config --cflags --libs lazygrad)
  # pkg-config marks the headers as the system's, for Abseil's sake. Ours are clean without that.
  $compiler -std=c++20 -Wall -Wextra -Werror -Wno-deprecated-builtins -Iunpacked/include -fsyntax-only \
    "$root/examples/first_program.cc"
  if grep -E '/usr/include/(absl|google|eigen3|hwy)' headers.d; then exit 1; fi
done

# Nothing but the C and C++ libraries may come from the system.
for program in first unpacked/bin/*; do
  if ldd "$program" | grep '=>' | grep -vE 'unpacked/|lib(c|m|stdc\+\+|gcc_s)\.so'; then exit 1; fi
done

for row in $(seq 0 199); do
  for column in $(seq 0 9); do printf '%d,' $((column == row % 10)); done
  printf '0,%.0s' $(seq 773)
  echo 0
done >x.csv
for row in $(seq 0 199); do echo $((row % 10)); done >y.csv
cat >pack.cc <<'PROGRAM'
#include "lazygrad/lazygrad.h"
int main() {
  using namespace lazygrad;
  const Tensors data = {{"x", load_tensor("x.csv").value().to(DType::f32)}, {"y", load_tensor("y.csv").value()}};
  return save_tensors(data, "train.npz").ok() ? 0 : 1;
}
PROGRAM
# shellcheck disable=SC2046
g++ -std=c++20 pack.cc -o pack $(pkg-config --cflags --libs lazygrad)
./pack
./first >/dev/null
unpacked/bin/lazygrad train model.lgraph --input train.npz --epochs 30 -o model.lgraph
[[ $(unpacked/bin/lazygrad run model.lgraph --input train.npz) == "label: [0 1 2 3 4 5 6 7 8 9 0 1"* ]]
unpacked/bin/graph-dump model.lgraph --format stats | grep '203530 parameters'

# The README's program and the tutorial work word for word.
blocks() { awk -v start="\`\`\`$1" '/^```/ { inside = $0 == start; next } inside' "$root/$2"; }
for page in README.md docs/tutorial.md; do
  blocks cpp $page >main.cc
  blocks csv $page >flowers.csv
  # shellcheck disable=SC2046
  g++ -std=c++20 -Wall -Wextra -Werror main.cc $(pkg-config --cflags --libs lazygrad)
  ./a.out >printed
done
[[ $(<printed) == $'[ 6. 12. 18.]\n1.0' ]]
blocks sh docs/tutorial.md | PATH=$PWD/unpacked/bin:$PATH bash -e | grep -x 'y: small, large, small, large'
