#!/usr/bin/env bash
# Runs a command as two ranks, in two network namespaces joined by a virtual cable. $RATE, such as
# 1gbit, limits the cable's speed.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin
if [[ ${1:-} == 10.77.0.2 ]]; then # Called by mpirun, in place of ssh.
  exec ip netns exec far unshare --uts sh -c "hostname far; ${*:2}"
fi
[[ -v INSIDE ]] || INSIDE=1 exec unshare --map-root-user --net --mount "$0" "$@"

mount -t tmpfs none /run
ip netns add far
ip link add near type veth peer name far netns far
ip address add 10.77.0.1/24 dev near
ip -n far address add 10.77.0.2/24 dev far
for link in lo near; do ip link set $link up; done
for link in lo far; do ip -n far link set $link up; done
if [[ -v RATE ]]; then
  tc qdisc add dev near root tbf rate "$RATE" burst 128kb latency 50ms
  tc -n far qdisc add dev far root tbf rate "$RATE" burst 128kb latency 50ms
fi
mpirun --allow-run-as-root --host 10.77.0.1,10.77.0.2 --bind-to none -x LAZYGRAD_PLUGIN_PATH \
  --mca plm_rsh_agent "$(realpath -s "$0")" --mca pml ob1 --mca btl tcp,self "$@"
awk '/near:/ { print "bytes received:", $2 }' /proc/net/dev
