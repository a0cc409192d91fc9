# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0
# Debian root disks, each mounted read-only by the lab host and by every guest.

bootstrap_options=()

# bootstrap SUITE TARGET PACKAGE...
bootstrap() {
	local suite=$1 target=$2
	shift 2
	apt_refresh
	# shellcheck disable=SC2016 # mmdebstrap passes the root as $1
	mmdebstrap --variant=apt --include="$*" \
		--dpkgopt='path-exclude=/usr/share/doc/*' \
		--dpkgopt='path-exclude=/usr/share/man/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--customize-hook='chroot "$1" groupadd -fr kvm' \
		--customize-hook='chroot "$1" sh -c "id libvirt-qemu || useradd -rUG kvm libvirt-qemu"' \
		"${bootstrap_options[@]}" "$suite" "$target" "$APT/$suite.list"
}

build_root() {
	local packages=(
		libvirt-daemon libvirt-daemon-driver-qemu libvirt-clients
		qemu-system-x86 linux-perf gdb binutils kmod procps busybox kexec-tools
		libncursesw6 trace-cmd
	)
	case $ROOT in
	debian12) bootstrap bookworm root.ext2 "${packages[@]}" libzydis4.0 liburcu8 libjson-c5 \
		bpftrace tmux ;;
	debian13) bootstrap trixie root.ext2 "${packages[@]}" '?name(^libzydis4)' liburcu8t64 apparmor ;;
	# As an operator has it, before hvpmu's packages.
	stock) bootstrap bookworm root.ext2 "${packages[@]}" libzydis4.0 liburcu8 libjson-c5 \
		libvirt-daemon-system apparmor dkms gcc-12 libelf1 libdw1 pahole ;;
	esac
}

# Debian 13, with the newest QEMU and libvirt.
build_backports_root() {
	apt_refresh
	grep backports "$APT/extra/trixie.list" >backports.list
	printf '%s\n' 'Package: src:qemu src:libvirt src:seabios' 'Pin: release n=trixie-backports' \
		'Pin-Priority: 990' >backports.pref
	bootstrap_options=('--setup-hook=copy-in backports.list /etc/apt/sources.list.d'
		'--setup-hook=copy-in backports.pref /etc/apt/preferences.d')
	ROOT=debian13 build_root
}

ensure_root() {
	local recipe=build_root
	ROOT=$1
	[[ $ROOT =~ ^(debian12|debian13|backports|stock)$ ]] ||
		die "unknown root '$ROOT'; accepted: debian12, debian13, backports, stock"
	[[ $ROOT != backports ]] || recipe=build_backports_root
	build_if_stale "root-$ROOT" "making the root disk for $ROOT (about 2 minutes, once)" $recipe
	echo "$CACHE/root-$ROOT/root.ext2"
}

build_builder() {
	bootstrap trixie root.tar gcc make libc6-dev pkgconf kmod libelf1t64 libdw1t64 \
		libssl3t64 libzydis-dev liburcu-dev libvirt-dev libxml2-dev libjson-c-dev \
		uuid-dev libglib2.0-dev libncurses-dev libtracefs-dev libtraceevent-dev libelf-dev \
		sparse passwd
	unpack_builder
}

unpack_builder() {
	mkdir root
	tar -C root -xf root.tar --no-same-owner --exclude='./dev/*'
	rm root.tar
}

# Debian 13's tools, for its own user space and for its kernel.
ensure_builder() {
	build_if_stale builder "making a Debian 13 build root (about 2 minutes, once)" build_builder
	echo "$CACHE/builder/root"
}
