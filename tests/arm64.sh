#!/usr/bin/env bash
# Cross-compiles the library's tests for arm64, and runs them under QEMU. Arguments go to Bazel.
set -euo pipefail
base=$(bazel info output_base)-arm64
libraries=$base.libraries

# Debian's arm64 libraries are unpacked apart, so that the system's packages stay as they are.
if [[ ! -d $libraries/usr ]]; then
  mkdir -p "$libraries"/{lists/partial,cache}
  touch "$libraries/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o Dir::State="$libraries"
    -o Dir::State::status="$libraries/status" -o Dir::Cache="$libraries/cache")
  "${apt[@]}" update
  (cd "$libraries/cache" && "${apt[@]}" download libc6 libabsl{-dev,20220623} libcsv{-dev,3} libg{mock,test}-dev \
    libhwy{-dev,1} libisal{-dev,2} libminizip{-dev,1} libprotobuf{-dev,32} libsleef{-dev,3} libxxhash{-dev,0} zlib1g{-dev,})
  # Of the C library, only the character sets are needed.
  dpkg-deb --fsys-tarfile "$libraries"/cache/libc6_*.deb | tar -xC "$libraries" ./usr/lib/aarch64-linux-gnu/gconv
  rm "$libraries"/cache/libc6_*.deb
  for package in "$libraries"/cache/*.deb; do dpkg-deb --extract "$package" "$libraries"; done
  cp -d --remove-destination "$libraries"/lib/aarch64-linux-gnu/libz.so.1.* "$libraries/usr/lib/aarch64-linux-gnu/libz.so"
fi

folders=$libraries/usr/lib/aarch64-linux-gnu:$libraries/lib/aarch64-linux-gnu
(($#)) || set -- //tests/{autodiff,graph,nn,ops}:all //tests/io:io_test //tests/runtime:runtime_test
# S6 starts its own program again, which only the kernel can do.
CC=aarch64-linux-gnu-gcc CPLUS_INCLUDE_PATH=$libraries/usr/include/aarch64-linux-gnu \
  bazel --output_base="$base" test --symlink_prefix=/ --test_timeout=3600 --action_env=CPLUS_INCLUDE_PATH \
  --define=cross=arm64 --linkopt=-fuse-ld=lld --linkopt=-L"${folders%:*}" \
  --test_filter='-*.S6_*' --test_env=GCONV_PATH="${folders%:*}/gconv" \
  --run_under="/usr/bin/qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=$folders" "$@"
