#!/usr/bin/env bash
# Another Bazel workspace takes the last commit from a git URL, and trains. Arguments go to Bazel.
TEST_TMPDIR=$(mktemp -d)
# shellcheck source=tests/install/common.sh
source tests/install/common.sh
folder=$PWD
unset TEST_TMPDIR
# Debian's Bazel finds its own files through the system's rc file, which would mislead any other.
bazel=("${BAZEL:-bazel}" --batch ${BAZEL:+--nosystem_rc} --output_user_root="$folder/outputs")
trap 'chmod -R u+w "$folder" && rm -rf "$folder"' EXIT

mkdir workspace && cd workspace
blocks starlark docs/install.md |
  sed "s|URL|file://$root|; s|COMMIT|$(git -C "$root" rev-parse HEAD)|; s|dependencies()|dependencies(offline = True)|" >WORKSPACE
echo 'cc_binary(name = "model", srcs = ["main.cc"], copts = ["-std=c++20"], deps = ["@lazygrad//:lazygrad"])' >BUILD
sed 's/Session::create(\([a-z]*\))/Session::create(\1, {.device = "npu-sim"})/' "$root/examples/first_program.cc" >main.cc
grep -q npu-sim main.cc
"${bazel[@]}" build //:model "$@"
write_training_data
bazel-bin/model
