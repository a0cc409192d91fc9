# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0
# Paths, messages and the cache, for the scripts that run outside the lab.

LAB=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOP=$(cd "$LAB/../.." && pwd)
CACHE=$(realpath -m "$TOP/build/lab")
PATH=$PATH:/usr/sbin:/sbin

log_message() { echo "lab: $*" >&2; }

die() {
	log_message "$@"
	exit 125
}

# build_if_stale NAME DESCRIPTION FUNCTION [INPUT]...
#
# Run FUNCTION inside an empty $CACHE/NAME, unless that was already done with
# the same function text and the same INPUT files. The stamp is written last,
# so an interrupted step starts over.
build_if_stale() {
	local dir=$CACHE/$1 description=$2 recipe=$3 key
	shift 3
	key=$({ declare -f "$recipe"; cat "$@" /dev/null; } | sha256sum)
	mkdir -p "$CACHE"
	(
		flock 9
		[[ $(cat "$dir/.stamp" 2>/dev/null) != "$key" ]] || exit 0
		rm -rf "$dir"
		mkdir -p "$dir"
		log_message "$description"
		# The recipe's make is not a sub-make of ours. KVM's selftests fail to link as one.
		unset MAKEFLAGS MAKELEVEL
		(cd "$dir" && "$recipe") >"$dir.log" 2>&1 </dev/null &
		wait_with_progress $! "$dir.log" || {
			tail -n 20 "$dir.log" >&2
			die "failed: $description; see $dir.log"
		}
		echo "$key" >"$dir/.stamp"
	) 9>"$dir.lock"
}

# wait_with_progress PID LOG: wait for a child, and show its latest line every 20 seconds.
wait_with_progress() {
	local last_report=$SECONDS
	while kill -0 "$1" 2>/dev/null; do
		sleep 0.2
		((SECONDS - last_report >= 20)) || continue
		last_report=$SECONDS
		log_message "  $(tail -n 1 "$2" | cut -c 1-70)"
	done
	wait "$1"
}
