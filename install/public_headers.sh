#!/usr/bin/env bash
# Prints the public headers: lazygrad.h and those that it reaches.
set -euo pipefail
links=$(mktemp -d)
trap 'rm -r "$links"' EXIT
ln -s "$PWD" "$links/lazygrad"
g++ -std=c++20 -MM -MG -I"$links" -x c++ lazygrad.h | grep -oE "$links/lazygrad/[^ ]+" | sed "s|$links/lazygrad/||"
echo lazygrad.h
