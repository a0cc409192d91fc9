# shellcheck shell=bash disable=SC2154
# SPDX-License-Identifier: GPL-2.0
# Starting a lab host, under the emulator that has its processor.

# A running watchdog counter and the host's mitigations each slow the emulator
# severalfold. Guests keep their mitigations: the recorder must follow them.
HOST_OPTIONS='loglevel=5 panic=-1 nmi_watchdog=0 mitigations=off'
X86_OPTIONS='console=ttyS0 no_timer_check tsc=reliable'
ARM64_OPTIONS='console=ttyAMA0 nokaslr cryptomgr.notests'

# get_emulator_path PROCESSOR: prints its path, once it is built.
get_emulator_path() {
	case $arch,$1 in
	arm64,*) "$LAB/fetch" arm64 emulator ;;
	*,vmx-*) "$LAB/fetch" bochs ;;
	*) "$LAB/fetch" emulator ;;
	esac
}

# These two take NAME EMULATOR CPU KERNEL_OPTIONS.

boot_qemu() {
	local escaped_run=${run//,/,,} network_options=() machine_options=(-M q35 -L /usr/share/seabios -L /usr/share/qemu)
	[[ $arch != arm64 ]] || machine_options=(-M 'virt,virtualization=on,gic-version=3')
	[[ -z $second_host ]] || network_options=(
		-device "virtio-net-pci,netdev=cable,romfile=,mac=02:00:00:00:00:0${#1}"
		-netdev "stream,id=cable,addr.type=unix,addr.path=cable,$([[ $1 == host ]] && echo server=on || echo reconnect-ms=500)"
	)
	exec "$2" -nodefaults -display none -no-reboot "${machine_options[@]}" -m 6G \
		-accel tcg,tb-size=1024 -cpu "$3" "${network_options[@]}" -smp "$host_cpus" \
		-kernel "$kernel_dir/vmlinuz" -initrd "$run/initrd" -append "$4" \
		-serial "file:$run/share/$1.console" \
		-drive "if=virtio,format=raw,readonly=on,file=${root//,/,,}" \
		-drive "if=virtio,format=raw,readonly=on,file=$escaped_run/payload.ext2" \
		-virtfs "local,mount_tag=lab,security_model=none,path=$escaped_run/share" \
		-virtfs "local,mount_tag=out,security_model=none,path=${out//,/,,}"
}

# Bochs cannot load a kernel itself, so it boots from a CD.
boot_bochs() {
	local socket_role=''
	[[ -z $second_host ]] || socket_role=$([[ $1 == host ]] && echo listen || echo connect)
	mkdir "$1.cd"
	cp "$kernel_dir/vmlinuz" initrd /usr/lib/ISOLINUX/isolinux.bin \
		/usr/lib/syslinux/modules/bios/ldlinux.c32 "$1.cd"
	echo "default vmlinuz initrd=initrd cryptomgr.notests $4" >"$1.cd/isolinux.cfg"
	xorrisofs -quiet -o "$1.iso" -b isolinux.bin -no-emul-boot -boot-load-size 4 \
		-boot-info-table "$1.cd"
	rm -r "$1.cd"
	cat >"$1.bochsrc" <<END
cpu: $3, count=$host_cpus, ips=200000000, ignore_bad_msrs=0, reset_on_triple_fault=0
memory: guest=3072, host=3072
clock: sync=none, time0=utc
pci: enabled=1, chipset=i440fx
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=/usr/share/vgabios/vgabios.bin
vga: update_freq=1, realtime=0
ata0-master: type=cdrom, path=$1.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=share/$1.console
plugin_ctrl: speaker=0, parallel=0
panic: action=fatal
error: action=${LAB_BOCHS_ERRORS:-ignore}
info: action=ignore
END
	export GLIBC_TUNABLES=glibc.malloc.hugetlb=1 # huge pages make it faster
	LAB_ROOT=$root LAB_PAYLOAD=payload.ext2 LAB_SHARE=share LAB_OUT=$out LAB_CABLE=$socket_role \
		exec "$2" -q -f "$1.bochsrc"
}

# boot_host NAME PROCESSOR CPU EMULATOR
boot_host() {
	local options=$X86_OPTIONS boot_function=boot_qemu
	[[ $arch != arm64 ]] || options=$ARM64_OPTIONS
	[[ $2 != vmx-* ]] || boot_function=boot_bochs
	export LAB_PROCESSOR=$2
	cd "$run" || return # a socket's path must be short
	"$boot_function" "$1" "$4" "$3" "$HOST_OPTIONS $options $append lab=host lab_name=$1"
}
