# shellcheck shell=bash disable=SC2034
# SPDX-License-Identifier: GPL-2.0
# The options of tools/lab/run.

print_usage() {
	cat <<'END'
Usage: tools/lab/run [OPTION]... (guest|host) -- COMMAND [ARG]...

Boot an emulated KVM host with hvpmu loaded and run COMMAND as root, there or
in a libvirt guest named "guest". Defaults come first; the later option counts.

  --host-cpu NAME[,SWITCH]...  the lab host's processor: plain, amd-zen3, amd-lbr,
                               arch-lbr, intel-lbr, vmx-plain, vmx-arch-lbr or
                               vmx-legacy-lbr; the switches are depth=N, corrupt,
                               idle-clears, no-xsaves, xsaves-skips-init,
                               no-v-lbr, v-lbr-skips-stack, fused, no-freeze,
                               leaky, leaky-injection, leaky-control, leaky-smm,
                               three-fixed and no-pebs
  --guest-cpu host|intel|MODEL the guest's; MODEL is a libvirt model name
  --kernel 6.12|6.1|7|debug    Debian's kernel, on both levels; debug is 6.12 with
                               KASAN, UBSAN, lockdep and a leak scan at the end
  --guest-kernel 6.12|6.1|7    another for the guests; a debug one takes minutes to boot
  --vmm debian12|debian13|backports
                               whose QEMU and libvirt the lab host runs; Debian
                               13's backports have QEMU 11
  --system lab|stock           stock is Debian 12 as it comes, with AppArmor, DKMS
                               and the kernel's headers, and without hvpmu
  --second-host NAME[,SWITCH]  boot one more, with that processor, as "second"
  --arch x86_64|arm64          arm64 has Debian 13 and Linux 7, and takes
                               --host-cpu plain|brbe, with depth=N and corrupt
  --append 'KERNEL OPTIONS'    more for the lab host's kernel
  --vcpus 1, --host-cpus 2
  --flag on|off|'ATTRIBUTES'   the domain's flag, as in 'budget="off"'
  --module on|off              whether hvpmu.ko is loaded at boot
  --in DIR                     DIR is seen at /in
  --out DIR                    what is left in /out comes back in DIR
  --beside 'SHELL COMMAND'     runs on the lab host while COMMAND runs
  --timeout 600                seconds, from power-on

The exit status is COMMAND's, or 124 after a hang, or 125 when the lab itself
fails or a kernel warns. The logs of a failed run stay in build/lab/runs/.
END
}

host_cpu=plain guest_cpu=host kernel='' guest_kernel='' vmm='' arch=x86_64 append=''
vcpus=1 host_cpus=2 flag=on module=on system=lab second_host='' in='' out='' beside='' timeout=600

# require_one_of OPTION VALUE ACCEPTED...
require_one_of() {
	local option=$1 value=$2 accepted
	shift 2
	for accepted; do
		[[ $value != "$accepted" ]] || return 0
	done
	die "$option: unknown value '$value'; accepted: $*"
}

require_positive() {
	[[ $2 =~ ^[1-9][0-9]{0,5}$ ]] || die "$1: '$2' is not a positive number"
}

parse_options() {
	local parsed name
	parsed=$(getopt -n lab -o h -l help,host-cpu:,guest-cpu:,kernel:,guest-kernel:,vmm:,arch:,append: \
		-l vcpus:,host-cpus:,flag:,module:,system:,second-host:,in:,out:,beside:,timeout: -- "$@") ||
		die "try --help"
	eval set -- "$parsed"
	while [[ $1 != -- ]]; do
		if [[ $1 == -h || $1 == --help ]]; then
			print_usage
			exit 0
		fi
		name=${1#--}
		printf -v "${name//-/_}" %s "$2"
		shift 2
	done
	(($# >= 3)) || die "name guest or host, then -- and a command; try --help"
	level=$2
	command=("${@:3}")

	require_one_of level "$level" guest host
	require_one_of --arch "$arch" x86_64 arm64
	if [[ $arch == arm64 ]]; then
		require_one_of --kernel "${kernel:=7}" 7
		require_one_of --guest-kernel "${guest_kernel:-7}" 7
		require_one_of --vmm "${vmm:=debian13}" debian13
		require_one_of --guest-cpu "$guest_cpu" host
	fi
	: "${kernel:=6.12}"
	require_one_of --vmm "${vmm:=debian12}" debian12 debian13 backports
	require_one_of --system "$system" lab stock
	[[ $system == lab || $vmm,$kernel == debian12,6.* ]] ||
		die "--system stock goes with --vmm debian12, and Linux 6.12 or 6.1"
	require_one_of --module "$module" on off
	require_positive --vcpus "$vcpus"
	require_positive --host-cpus "$host_cpus"
	require_positive --timeout "$timeout"
	[[ -z $in || -d $in ]] || die "--in: '$in' is not a directory"
}
