#!/usr/bin/env bash
# Prints a linker script that exports only what the headers on standard input declare.
set -euo pipefail
code=$(xargs cat | sed 's|//.*||')
echo '{ global: lg_*; _ZN8lazygrad[a-z][a-zA-Z]E*;' # The C interface, and operators.
{
  grep -oP '\b(class|struct) \K\w+(?= *[{:])' <<<"$code"
  # Functions and objects outside classes, whose declarations start a line.
  grep -oP '^[A-Za-z][^(={]* \K\w+(?=\()|^extern const \w+ \K\w+' <<<"$code"
} | sort -u | while read -r name; do
  for scope in 8lazygrad 8lazygrad2nn; do printf "_ZN%s$scope${#name}$name*; " '' K KR KO R O; done
  echo
done
echo 'local: *; };'
