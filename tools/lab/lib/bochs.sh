# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0
# The outer emulator of the vmx-* hosts, since QEMU has no VMX: Debian 13's
# Bochs, built from source with the patches and files in tools/lab/bochs/.

build_bochs() {
	local patch
	apt_refresh
	lab_apt apt-get -q source --tar-only bochs/trixie
	mkdir source
	tar -C source --strip-components=1 --no-same-owner -xf bochs_*.orig.tar.*
	cd source || return
	for patch in "$LAB"/bochs/*.patch; do
		patch -p1 --batch --forward <"$patch"
	done
	cp -r "$LAB/bochs" lab
	cp -r "$LAB/pmu" lab/
	# Hardware breakpoints come with the x86 debugger. The speed display logs
	# from a signal handler, and can deadlock. Built by GCC 16, it crashes the lab
	# host early in its boot.
	./configure CC=gcc-12 CXX=g++-12 CFLAGS=-O2 LDFLAGS=-no-pie \
		CXXFLAGS='-O2 -fno-stack-protector -fno-pie' \
		--enable-{x86-64,cpu-level=6,vmx=2,avx,evex,cet,protection-keys,long-phy-address} \
		--enable-{smp,pci,cdrom,x86-debugger,all-optimizations} --with-nogui \
		--disable-{plugins,docbook,readline,show-ips,large-ramfile}
	make -j"$(nproc)"
	cp bochs ..
}

ensure_bochs() {
	build_if_stale bochs "building Bochs (about 2 minutes, once)" build_bochs \
		"$LAB"/bochs/* "$LAB"/pmu/*
	echo "$CACHE/bochs/bochs"
}
