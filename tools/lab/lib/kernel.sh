# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0
# Debian's kernels, unpacked and never installed. Each leaves vmlinuz, its
# modules under root/, a headers/ link to build against, and its release.
# The debug kernel is built from Debian's source and leaves the same.

fetch_kernel() {
	local image headers parts release
	apt_refresh
	image=$(apt_depends "linux-image-$FLAVOUR" '^linux-image-')
	release=${image#linux-image-}
	headers=linux-headers-$release
	mapfile -t parts < <(apt_depends "$headers" '^linux-(headers-.*-common|kbuild)')
	apt_unpack root "$image"
	apt_unpack devel "$headers" "${parts[@]}"
	# The headers expect to sit in /usr/src.
	sed -i "s| /usr/src/| $PWD/devel/usr/src/|" "devel/usr/src/$headers/Makefile"
	ln -s "devel/usr/src/$headers" headers
	ln -s "root/boot/vmlinuz-$release" vmlinuz
	[[ -d root/lib ]] || ln -s usr/lib root/lib
	depmod -b root "$release"
	echo "$release" >release
}

# Its packages are split otherwise, and it is built for in a Debian 13 root.
fetch_newest_kernel() {
	local image release parts
	apt_refresh
	image=$(apt_depends linux-image-amd64/trixie-backports '^linux-image-')
	release=${image#linux-image-}
	mapfile -t parts < <(apt_depends "linux-headers-$release" '^linux-(headers-.*-common|kbuild)')
	apt_unpack root linux-{base,binary,modules}-"$release"
	apt_unpack devel "linux-headers-$release" "linux-base-$release" "${parts[@]}"
	lay_out_newest_kernel "$release"
}

lay_out_newest_kernel() {
	local release=$1
	sed -Ei "s,([ =])/usr/src/,\1$PWD/devel/usr/src/," "devel/usr/src/linux-headers-$release/Makefile"
	ln -s "devel/usr/src/linux-headers-$release" headers
	ln -s "$(find root -name 'vmlinuz*' -type f | head -n 1)" vmlinuz
	ln -s usr/lib root/lib
	depmod -b root "$release"
	echo "$release" >release
}

build_debug_kernel() {
	local release
	apt_refresh
	apt_unpack package linux-source-6.12
	mkdir source
	tar -C source --strip-components=1 -I 'xz -T0' -xf package/usr/src/linux-source-6.12.tar.xz

	# Debian's Makefile includes this file, as its own kernels' headers have it.
	echo 'CC = gcc-12' >source/.kernelvariables
	# Kconfig silently drops an option whose dependencies are not met.
	make -C source allnoconfig KCONFIG_ALLCONFIG="$LAB/debug.config"
	if grep -E '^(# )?CONFIG_' "$LAB/debug.config" | grep -vxFf source/.config; then
		die "these lines of debug.config did not reach the kernel's configuration"
	fi
	make -C source -j"$(nproc)" bzImage modules

	release=$(<source/include/config/kernel.release)
	make -C source modules_install INSTALL_MOD_PATH="$PWD/root"
	rm "root/lib/modules/$release/build"
	install -Dm 644 source/arch/x86/boot/bzImage "root/boot/vmlinuz-$release"
	make -C source run-command KBUILD_RUN_COMMAND='scripts/package/install-extmod-build ../devel'
	cp source/{.config,.kernelvariables,System.map} devel/
	ln -s devel headers
	ln -s "root/boot/vmlinuz-$release" vmlinuz
	echo "$release" >release
	rm -rf package source
}

ensure_kernel() {
	case $1 in
	6.1) FLAVOUR=amd64 ;;
	6.12) FLAVOUR=6.12-amd64 ;;
	7 | debug) ;;
	*) die "unknown kernel '$1'; accepted: 6.12, 6.1, 7, debug" ;;
	esac
	if [[ $1 == debug ]]; then
		build_if_stale kernel-debug "building the debug kernel (about 8 minutes, once)" \
			build_debug_kernel "$LAB/debug.config"
	elif [[ $1 == 7 ]]; then
		build_if_stale kernel-7 "fetching Debian's newest Linux" fetch_newest_kernel
	else
		build_if_stale "kernel-$1" "fetching Debian's Linux $1" fetch_kernel
	fi
	echo "$CACHE/kernel-$1"
}
