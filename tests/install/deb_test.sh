#!/usr/bin/env bash
# A program builds against the Debian package's files with pkg-config, and trains.
# shellcheck source=tests/install/common.sh disable=SC2046
source tests/install/common.sh
dpkg-deb --extract "$root/lazygrad.deb" files
dpkg-deb --field "$root/lazygrad.deb" Depends | grep 'libhwy1.*libprotobuf32.*libabsl-dev'
[[ -z $(find files -name 'libabsl*' -o -name absl) ]]
export PKG_CONFIG_LIBDIR=$PWD/files/usr/lib/pkgconfig

write_training_data
g++ -std=c++20 "$root/examples/first_program.cc" -o first $(pkg-config --cflags --libs lazygrad)
./first
expect_a_model_that_learns files/usr/bin/lazygrad
files/usr/bin/lazygrad --version | grep -x "lazygrad $(pkg-config --modversion lazygrad)"
