# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0
# The lab's parts for arm64. No arm64 program runs while they are made.

build_arm64_emulator() {
	unpack_emulator "$LAB"/qemu/arm64/*.patch
	make_emulator aarch64 --without-default-devices --with-devices-aarch64=lab --enable-fdt=system
}

# Its headers are arm64's, and the programs that come with them this machine's.
fetch_arm64_kernel() {
	local image release parts
	apt_refresh
	for_arm64 apt_refresh
	image=$(for_arm64 apt_depends linux-image-arm64/trixie-backports '^linux-image-')
	release=${image#linux-image-}
	mapfile -t parts < <(for_arm64 apt_depends "linux-headers-$release" '^linux-(headers-.*-common|kbuild)')
	for_arm64 apt_unpack root linux-{base,binary,modules}-"$release" busybox-static/trixie
	for_arm64 apt_unpack devel "linux-headers-$release" "linux-base-$release"
	apt_unpack devel "${parts[@]}"
	lay_out_newest_kernel "$release"
}

# The packages are only unpacked, so this does the little that their scripts would.
build_arm64_root() {
	local packages=(
		base-files bash dash coreutils grep sed mawk findutils tar gzip util-linux libc-bin
		libvirt-daemon libvirt-daemon-driver-qemu libvirt-clients qemu-system-arm
		linux-perf kmod procps busybox libncursesw6 libtracefs1 liburcu8t64 libjson-c5
	)
	apt_refresh
	# shellcheck disable=SC2016 # mmdebstrap passes the root as $1
	mmdebstrap --variant=extract --architectures=arm64 --include="${packages[*]}" \
		--dpkgopt='path-exclude=/usr/share/doc/*' \
		--dpkgopt='path-exclude=/usr/share/man/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--extract-hook='cd "$1" && ln -s mawk usr/bin/awk &&
			printf "%s\n" root:x:0:0::/root:/bin/sh libvirt-qemu:x:999:999::/:/bin/sh >etc/passwd &&
			printf "%s\n" root:x:0: kvm:x:998:libvirt-qemu libvirt-qemu:x:999: >etc/group &&
			rm -r var/run && ln -s ../run var/run' \
		trixie root.ext2 "$APT/trixie.list"
}

build_arm64_builder() {
	local libraries=(liburcu-dev libvirt-dev libxml2-dev libjson-c-dev uuid-dev libgio-2.0-dev
		libncurses-dev libtracefs-dev libtraceevent-dev libelf-dev libc6-dev pkgconf)
	apt_refresh
	mmdebstrap --variant=apt --architectures=amd64,arm64 \
		--include="gcc-aarch64-linux-gnu make kmod libelf1t64 libdw1t64 libssl3t64 sparse" \
		--include="debhelper dh-dkms ${libraries[*]/%/:arm64}" \
		trixie root.tar "$APT/trixie.list"
	unpack_builder
}

ensure_arm64() {
	case $1 in
	emulator)
		build_if_stale emulator-arm64 "building the arm64 emulator (about 4 minutes, once)" \
			build_arm64_emulator "$LAB"/qemu/arm64/*.patch
		echo "$CACHE/emulator-arm64/qemu-system-aarch64"
		;;
	kernel)
		build_if_stale kernel-arm64 "fetching Debian's newest Linux for arm64" fetch_arm64_kernel
		echo "$CACHE/kernel-arm64"
		;;
	root)
		build_if_stale root-arm64 "making the root disk for arm64" build_arm64_root
		echo "$CACHE/root-arm64/root.ext2"
		;;
	builder)
		build_if_stale builder-arm64 "making a Debian 13 root to build for arm64 (about 2 minutes, once)" \
			build_arm64_builder
		echo "$CACHE/builder-arm64/root"
		;;
	*) die "usage: fetch arm64 emulator | kernel | root | builder" ;;
	esac
}
