#!/usr/bin/env bash
# namespaces.sh COMMAND...: runs two ranks on two "hosts", which are new network namespaces with one
# link between them. Writes the bytes that crossed it, in both directions, to the file link_bytes.
# TILEGRAD_TEST_LINK_RATE, such as 80mbit, slows what the first host sends.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
self=$(realpath "$0")

case ${1:-} in
--check) exec unshare --map-root-user --net --uts ip link add near type veth peer name far ;;
--as-ssh) exec nsenter --target "${far_host:?}" --net --uts sh -c "${*:3}" ;;
--inside) shift ;;
*) exec unshare --map-root-user --net --uts "$self" --inside "$@" ;;
esac

unshare --net --uts sleep infinity &
export far_host=$!
trap 'kill "$far_host"' EXIT
while [[ /proc/$far_host/ns/net -ef /proc/self/ns/net ]]; do sleep 0.01; done

ip link add near type veth peer name far netns "$far_host"
# shellcheck disable=SC2016
configure='hostname "$1" && ip link set lo up && ip address add "$2/24" dev "$1" && ip link set "$1" up'
sh -c "$configure" - near 192.0.2.1
nsenter --target "$far_host" --net --uts sh -c "$configure" - far 192.0.2.2
[[ -z ${TILEGRAD_TEST_LINK_RATE:-} ]] ||
    tc qdisc add dev near root tbf rate "$TILEGRAD_TEST_LINK_RATE" burst 4kb limit 1mb

OMPI_MCA_btl=self,tcp OMPI_MCA_oob_tcp_if_include=192.0.2.0/24 "$(dirname "$self")/launch.sh" \
    --mca plm_rsh_agent "$self --as-ssh" --mca btl_tcp_if_include 192.0.2.0/24 \
    --host localhost,192.0.2.2 -n 2 "$@"
awk '$1 == "near:" { print $2 + $10 }' /proc/net/dev >link_bytes
