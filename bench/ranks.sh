#!/usr/bin/env bash
# Trains an MLP of each width at each batch size: on one core, and as two ranks of one core each that
# share memory, or are joined by a virtual cable. Prints one rank's rows a second, and the gains.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
export LAZYGRAD_PLUGIN_PATH=$root/bazel-bin/plugins
cd "$(mktemp -d)"
trap 'rm -r "$PWD"' EXIT

echo '| Weights | Batch | One rank | Two, shared memory | Two, 10 Gbit/s | Two, 1 Gbit/s |'
echo '|--:|--:|--:|--:|--:|--:|'
for case in 64:64 64:1024 64:8192 512:64 512:1024 512:8192; do
  width=${case%:*} batch=${case#*:}
  "$root/bazel-bin/bench/write_mlp" "$width" $((batch * (batch > 64 ? 8 : 40) * 512 / width))
  train=("$root/bazel-bin/tools/lazygrad" train mlp.lgraph --input mlp.npz --batch-size "$batch" --threads 1 -o out.lgraph)
  rate() { "$@" "${train[@]}" 2>&1 | grep -oP '\d+(?= rows/s)'; }
  one=$(rate env)
  printf '| %d | %d | %d |' $((2 * width * (width + 1) + 10 * (width + 1))) "$batch" "$one"
  for way in 'mpirun --allow-run-as-root -n 2' "env RATE="{10gbit,1gbit}" $root/tests/mpi/two_hosts.sh"; do
    # shellcheck disable=SC2086
    awk -v one="$one" '{ printf " %.2fx |", $1 / one }' <(rate $way)
  done
  echo
done
