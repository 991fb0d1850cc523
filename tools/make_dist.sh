#!/usr/bin/env bash
# Packs the tarball. Usage: make_dist.sh OUT.tar.gz LIBRARY SCHEMA COMMAND...
set -euo pipefail
out=$1 library=$2 schema=$3
shift 3
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage"/{bin,include/lazygrad,lib/pkgconfig,share/lazygrad}

# The public headers are those that the two at the top reach.
ln -s "$PWD" "$stage/lazygrad"
g++ -std=c++20 -MM -MG -I"$stage" -x c++ lazygrad.h | grep -oE "$stage/lazygrad/[^ ]+" |
  sed "s|$stage/lazygrad/||" | xargs cp -L --parents -t "$stage/include/lazygrad" lazygrad.h eigen.h
rm "$stage/lazygrad"
cp -rL "$(pkg-config --variable=includedir absl_status)/absl" "$stage/include"
cp "$schema" "$stage/share/lazygrad"

install "$library" "$stage/lib/liblazygrad.so"
install "$@" "$stage/bin"
strip "$stage/lib/liblazygrad.so" "$stage"/bin/*
ldd "$library" "$@" | awk '/=>/ && $1 !~ /^lib(c|m|stdc\+\+|gcc_s)\.so/ { print $3 }' | sort -u |
  xargs install -t "$stage/lib"
for file in "$stage"/lib/*.so* "$stage"/bin/*; do
  # shellcheck disable=SC2016
  patchelf --set-rpath '$ORIGIN/../lib' "$file"
done

# Users' code calls these parts of Abseil directly, through Status.
abseil=$(cd "$stage/lib" && printf ' -l:%s' libabsl_{status,statusor,cord,strings,raw_logging_internal}.so.*)
cat >"$stage/lib/pkgconfig/lazygrad.pc" <<PC
prefix=\${pcfiledir}/../..

Name: lazygrad
Description: A lazy computational-graph engine with autodiff
Version: 0.1.0
Cflags: -isystem \${prefix}/include
Libs: -L\${prefix}/lib -Wl,-rpath,\${prefix}/lib -llazygrad$abseil
PC
chmod -R u+w,go+rX "$stage"
tar -czf "$out" -C "$stage" --owner=0 --group=0 --sort=name --mtime=2000-01-01 bin include lib share
