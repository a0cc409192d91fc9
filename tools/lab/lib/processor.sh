# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0
# The lab host's processors: checks a name and its switches, and prints the
# emulator's own description of the processor. On x86 the PMU is not in that:
# tools/lab/pmu/ reads the name itself. See docs/dev/lab-processors.md.

# get_x86_64_cpu_model NAME[,SWITCH]...
get_x86_64_cpu_model() {
	local name=${1%%,*} cpu switch switches depths
	local svm=EPYC,+svm,+npt,+la57,level=0xf,lab-rmids=4
	# Linux will not use XSAVES on family 17h, for an erratum; this is 19h.
	local zen4=$svm,family=25,model=17
	# A model that Linux does not know, so that it goes by CPUID alone.
	local intel=EPYC,-svm,+la57,vendor=GenuineIntel,family=6,model=254
	# Five-level paging breaks Bochs's RSM and VM exits; the rest is not needed.
	local vmx='model=sapphire_rapids, exclude_features="la57 uintr waitpkg pks'
	vmx+=$(printf ' avx512%s' '' dq bw cd vbmi vbmi2 ifma52 vpopcnt vnni bitalg bf16 fp16)

	case $name in
	plain) cpu=$svm ;;
	amd-zen3) cpu=$svm,family=25,model=1 ;;
	amd-lbr) cpu=$zen4,xlevel=0x80000022 depths=$(seq 32) ;;
	arch-lbr) cpu=$zen4,level=0x1c depths=$(seq 8 8 64) ;;
	intel-lbr) cpu=$intel,level=0x1c depths=$(seq 8 8 32) ;;
	vmx-plain) cpu=$vmx\" ;;
	vmx-arch-lbr) cpu=$vmx\" depths=$(seq 8 8 32) ;;
	vmx-legacy-lbr) cpu="$vmx cet\"" depths='16 32' ;;
	*) require_one_of --host-cpu "$name" plain amd-zen3 {amd,arch,intel}-lbr vmx-{plain,arch-lbr,legacy-lbr} ;;
	esac

	IFS=, read -ra switches <<<"${1#"$name"}"
	for switch in "${switches[@]:1}"; do
		case $name,$switch in
		*-lbr,depth=*)
			# shellcheck disable=SC2086 # a list of numbers
			require_one_of "--host-cpu $name,depth" "${switch#*=}" $depths
			;;
		*-lbr,idle-clears | *-lbr,corrupt) ;;
		amd-lbr,no-v-lbr | amd-lbr,v-lbr-skips-stack) ;;
		amd-lbr,fused | amd-lbr,no-freeze | amd-lbr,leaky-control | amd-lbr,leaky-injection) ;;
		amd-lbr,leaky-smm | vmx-arch-lbr,leaky-smm) ;;
		amd-lbr,leaky | vmx-arch-lbr,leaky | vmx-arch-lbr,three-fixed | vmx-arch-lbr,no-pebs) ;;
		*arch-lbr,xsaves-skips-init | intel-lbr,xsaves-skips-init) ;;
		*arch-lbr,no-xsaves | intel-lbr,no-xsaves) ;;
		*) die "--host-cpu: $name has no switch '$switch'; try --help" ;;
		esac
	done
	echo "$cpu"
}

# The same for arm64. What the lab does not need, and would slow it, is off.
get_arm64_cpu_model() {
	local name=${1%%,*} cpu=max,pauth-impdef=on,sve=off,sme=off,lpa2=off switch switches
	require_one_of --host-cpu "$name" plain brbe
	[[ $name == plain ]] || cpu+=,lab-brbe=32

	IFS=, read -ra switches <<<"${1#"$name"}"
	for switch in "${switches[@]:1}"; do
		case $name,$switch in
		brbe,depth=*)
			require_one_of "--host-cpu brbe,depth" "${switch#*=}" 8 16 32 64
			cpu+=,lab-brbe=${switch#*=}
			;;
		brbe,corrupt) cpu+=,lab-corrupt=on ;;
		*) die "--host-cpu: $name has no switch '$switch'; try --help" ;;
		esac
	done
	echo "$cpu"
}
