# shellcheck shell=bash disable=SC2154
# SPDX-License-Identifier: GPL-2.0
# What changes from run to run: the initramfs, and a disk laid over the root.

COVERAGE=$TOP/build/coverage
BOOT_MODULES=(virtio_pci virtio_blk ext4 overlay)
RUNTIME_MODULES=(9p 9pnet_virtio vhost_vsock vmw_vsock_virtio_transport virtio_net)
X86_MODULES=(kvm_amd kvm_intel msr cpuid)

# list_module_files KERNEL MODULE...: their files, dependencies first.
list_module_files() {
	local kernel=$1
	shift
	modprobe -C /dev/null -d "$kernel/root" -S "$(<"$kernel/release")" -a --show-depends "$@" |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }'
}

# copy_modules KERNEL DIR MODULE...: decompressed here, which is faster than in the emulator.
copy_modules() {
	local kernel=$1 dir=$2 file name
	shift 2
	mkdir -p "$dir"
	list_module_files "$kernel" "$@" | while read -r file; do
		name=$(basename "$file" .xz)
		xz -dcf "$file" >"$dir/$name"
		echo "$name"
	done >"$dir/order"
}

# make_initramfs KERNEL DIR: writes the archive to standard output.
make_initramfs() {
	mkdir -p "$2/bin"
	cp "$([[ $arch == arm64 ]] && echo "$1/root")/usr/bin/busybox" "$2/bin/"
	cp "$LAB/inside/initramfs" "$2/init"
	copy_modules "$1" "$2/modules" "${BOOT_MODULES[@]}"
	(cd "$2" && find . | cpio --quiet -o -H newc -R 0:0)
}

# run_staged_make BUILDER DIR TARGET...: Debian 13's builds are kept apart from this machine's.
run_staged_make() {
	local make=(make)
	[[ $1 == debian12 ]] || make=("$LAB/in-debian13" make B=build/debian13)
	[[ $arch != arm64 ]] || make=("$LAB/in-debian13" --arm64 make B=build/arm64)
	(cd "$TOP" && "${make[@]}" -s -j"$(nproc)" DESTDIR="$2" "${@:3}" >/dev/null) ||
		die "the build failed"
}

# stage_with_coverage DIR: built for gcov. Root and QEMU add to the same files.
stage_with_coverage() {
	local gcno_file
	run_staged_make debian12 "$1" install B="$COVERAGE" \
		CFLAGS='-O2 --coverage -fprofile-update=atomic -fprofile-dir=/var/gcov'
	find "$COVERAGE/objects" -name '*.gcno' | while read -r gcno_file; do
		install -Dm 666 /dev/null "$1/var/gcov${gcno_file%no}da"
	done
}

# stage_product KERNEL_NAME DIR
stage_product() {
	local module_builder=debian12 coverage_options=()
	[[ $1 != 7 ]] || module_builder=debian13
	if [[ -n ${LAB_COVERAGE-} && $vmm == debian12 ]]; then
		stage_with_coverage "$2"
	else
		run_staged_make "$vmm" "$2" install
	fi
	[[ -z ${LAB_COVERAGE-} || $1 != debug ]] ||
		coverage_options=(B="$COVERAGE" KBUILD_OPTIONS='GCOV_PROFILE=y KCFLAGS=-fprofile-update=atomic')
	run_staged_make "$module_builder" "$2" install-module KERNEL="${kernel_dir##*/kernel-}" KDIR="$kernel_dir/headers" \
		"${coverage_options[@]}"
}

# stage_headers KERNEL DIR: where DKMS looks for them.
stage_headers() {
	local release
	release=$(<"$1/release")
	cp -a "$1/devel/usr" "$2"
	sed -i "s|$1/devel||" "$2/usr/src/linux-headers-$release/Makefile"
	mkdir -p "$2/usr/lib/modules/$release"
	ln -sfn "/usr/src/linux-headers-$release" "$2/usr/lib/modules/$release/build"
}

# stage_modules KERNEL DIR
stage_modules() {
	local release modules names=("${RUNTIME_MODULES[@]}")
	[[ $arch == arm64 ]] || names+=("${X86_MODULES[@]}")
	release=$(<"$1/release")
	modules=$2/usr/lib/modules/$release
	copy_modules "$1" "$modules" "${names[@]}"
	cp "$1/root/lib/modules/$release"/modules.{order,builtin*} "$modules"
	ln -s usr/lib "$2/lib"
	depmod -b "$2" "$release"
	rm "$2/lib"
}

# make_payload KERNEL_NAME KERNEL RUN IN: leaves RUN/payload.ext2 and RUN/initrd.
make_payload() {
	local name=$1 kernel=$2 run=$3 in=$4
	local stage=$run/stage

	run_staged_make debian12 "$stage" lab-stage
	if [[ $system == lab ]]; then
		stage_product "$name" "$stage"
	else
		stage_headers "$kernel" "$stage"
	fi
	stage_modules "$kernel" "$stage"
	[[ $guest_kernel_dir == "$kernel" ]] || stage_modules "$guest_kernel_dir" "$stage"

	make_initramfs "$kernel" "$run/initramfs" >"$run/initrd"
	mkdir -p "$stage/boot/lab" # AppArmor lets no domain boot from /usr/lib
	make_initramfs "$guest_kernel_dir" "$run/initramfs/guest" >"$stage/boot/lab/initrd"
	cp "$guest_kernel_dir/vmlinuz" "$stage/boot/lab/"
	mkdir "$stage/in" "$stage/out"
	[[ -z $in ]] || cp -a "$in/." "$stage/in"

	mke2fs -q -t ext2 -b 4096 -N $(($(find "$stage" | wc -l) + 100)) -d "$stage" \
		"$run/payload.ext2" $(($(du -sk --apparent-size "$stage" | cut -f 1) * 2 + 65536))k >/dev/null
	rm -rf "$stage" "$run/initramfs"
}
