#!/usr/bin/env bash
# Packs the tarball, which carries the libraries that it needs, or the .deb, which depends on them.
# Usage: pack.sh OUT LIBRARY 'OBJECT...' 'COMMAND...' 'PLUGIN...'
# shellcheck disable=SC2016,SC2086 # Those lists are split on purpose, and $ORIGIN is the loader's.
set -euo pipefail
out=$1 library=$2 objects=$3 commands=$4 plugins=$5
version=$(grep -oP 'kVersion\[\] = "\K[^"]+' graph/version.h)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/usr
mkdir -p "$root"/{bin,include/lazygrad,lib/{cmake/lazygrad,lazygrad,pkgconfig},share/lazygrad}

install/public_headers.sh | xargs cp -L --parents -t "$root/include/lazygrad" eigen.h
cp -L c/c.h plugins/plugin.h "$root/include/lazygrad"
cp proto/graph.proto "$root/share/lazygrad"
install -s "$library" "$root/lib"
install -s $commands "$root/bin"
install -s $plugins "$root/lib/lazygrad"
ar rcsD "$root/lib/liblazygrad.a" $objects

libraries() { ldd "$library" $commands | awk '/=>/ { print $3 }' | sort -u; }
as_flags() { grep -vE '^lib(c|m|stdc\+\+|gcc_s)\.so|^ld-' | sed 's/^/-l:/' | xargs; }
needed=$(patchelf --print-needed "$library" | as_flags)
# Users' code calls these parts of Abseil directly, through Status.
abseil=$(libraries | grep -oE 'libabsl_(status|statusor|cord|strings|raw_logging_internal)\.so.*' | as_flags)
configure() {
  for file in pkgconfig/lazygrad.pc cmake/lazygrad/lazygradConfig{,Version}.cmake; do
    sed "s|@VERSION@|$version|; s|@NEEDED@|$needed|; s|@ABSEIL@|$abseil|; s|@CFLAGS@|$1|" \
      "install/${file##*/}.in" >"$root/lib/$file"
  done
  chmod -R u+w,go+rX,go-w "$stage"
}

if [[ $out == *.deb ]]; then
  # A package lists its files under /lib or under /usr/lib, which are one folder.
  depends=$(libraries | sed 's|.*/lib/|*/lib/|' | xargs dpkg -S | cut -d: -f1 | grep -v cross | sort -u | paste -sd,)
  mkdir "$stage/DEBIAN"
  cat >"$stage/DEBIAN/control" <<CONTROL
Package: lazygrad
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The lazygrad project
Depends: ${depends//,/, }, libabsl-dev
Suggests: graphviz, openmpi-bin
Section: science
Description: Lazy computational-graph engine with autodiff
CONTROL
  configure '-I${prefix}/include' # -isystem /usr/include would break the C++ library's headers.
  SOURCE_DATE_EPOCH=946684800 dpkg-deb --root-owner-group -Zgzip --build "$stage" "$out" >/dev/null
else
  cp -rL "$(pkg-config --variable=includedir absl_status)/absl" "$root/include"
  libraries | grep -vE '/lib(c|m|stdc\+\+|gcc_s)\.so' | xargs install -t "$root/lib"
  for file in "$root"/lib/*.so* "$root"/bin/*; do patchelf --set-rpath '$ORIGIN/../lib' "$file"; done
  configure '-isystem ${prefix}/include' # For Abseil's sake.
  tar -czf "$out" -C "$root" --owner=0 --group=0 --sort=name --mtime=2000-01-01 bin include lib share
fi
