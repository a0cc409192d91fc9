# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0
# The outer emulator. Debian 12's QEMU 7.2 ignores a nested guest's hardware
# breakpoints, so this is Debian 13's QEMU 10, built from source, with the
# patches in tools/lab/qemu/, which connect it to the PMU in tools/lab/pmu/.

# unpack_emulator PATCH...
unpack_emulator() {
	local patch
	apt_refresh
	apt_unpack meson meson/trixie
	lab_apt apt-get -q source qemu/trixie
	mv qemu-*/ source
	rm qemu_*
	for patch; do
		patch -d source -p1 --batch --forward <"$patch"
	done
}

# make_emulator MACHINE [OPTION]...
make_emulator() {
	mkdir objects
	cd objects || return
	PYTHONPATH=$PWD/../meson/usr/lib/python3/dist-packages \
		../source/configure --python=/usr/bin/python3 --cc=gcc-12 --host-cc=gcc-12 --cxx=g++-12 \
		--target-list="$1-softmmu" --without-default-features \
		--enable-tcg --enable-virtfs --enable-attr --disable-download \
		--disable-install-blobs --disable-debug-info --disable-werror "${@:2}"
	PYTHONPATH=$PWD/../meson/usr/lib/python3/dist-packages ninja "qemu-system-$1"
	cp "qemu-system-$1" ..
}

build_emulator() {
	unpack_emulator "$LAB"/qemu/*.patch
	cp -r "$LAB/pmu" source/target/i386/lab-pmu
	make_emulator x86_64
}

# LAB_EMULATOR names another binary, for work on the patches.
ensure_emulator() {
	if [[ -n ${LAB_EMULATOR-} ]]; then
		[[ $LAB_EMULATOR == /* && -x $LAB_EMULATOR ]] ||
			die "LAB_EMULATOR: '$LAB_EMULATOR' is not the absolute path of a program"
		echo "$LAB_EMULATOR"
		return
	fi
	build_if_stale emulator "building the emulator (about 4 minutes, once)" build_emulator \
		"$LAB"/qemu/*.patch "$LAB"/pmu/*
	echo "$CACHE/emulator/qemu-system-x86_64"
}
