# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0
# bash completion for hvpmu.

# The options come from the command's own help. Domain names are matched as text, and never expanded.
_hvpmu() {
	local cur words cword word uri=${LIBVIRT_DEFAULT_URI:-qemu:///system} given=() offered=() i
	_init_completion -n = || return
	for ((i = 1; i < cword; i++)); do
		case ${words[i]} in
		-c | --connect) uri=${words[++i]} ;;
		-[eItsoF] | --events | --interval | --time | --sort | --duration | --freq | --output | --branch-filter) ((++i)) ;;
		-j) [[ ${given[0]-} != record ]] || ((++i)) ;;
		-*) ;;
		*) given+=("${words[i]}") ;;
		esac
	done
	case ${given[0]-},${words[cword - 1]} in
	record,-o | record,--output)
		_filedir
		return
		;;
	record,-j | record,--branch-filter)
		mapfile -t COMPREPLY < <(compgen -W 'any,u any,k any' -- "$cur")
		return
		;;
	*,-[eItsFc] | *,--events | *,--interval | *,--time | *,--duration | *,--sort | *,--freq | *,--connect) return ;;
	esac
	case $cur,${#given[@]},${given[0]-} in
	-*)
		mapfile -t offered < <("${words[0]}" help "${given[@]:0:1}" 2>/dev/null |
			grep -oP '(^ +|, )\K--[a-z-]+(?=[=,]|  | [a-z])')
		;;
	*,0, | *,1,help)
		offered=(doctor selftest enable disable set status list record top stat trace metrics
			off on divert undivert help)
		;;
	*,1,doctor | *,1,enable | *,1,disable | *,1,set | *,1,status | *,1,record | *,1,top | *,1,stat | *,1,trace)
		mapfile -t offered < <(virsh -q -r -c "$uri" list --all --name 2>/dev/null)
		;;
	*,enable | *,set)
		offered=(state={on,off} recorder={auto,hardware,software} counters={auto,kvm,clock}
			depth={8,16,32} access={auto,emulated} precise={auto,emulated,off}
			features={portable,hardware} budget={10,off} paused={no,yes} host-profile={yes,no}
			required={no,yes})
		;;
	esac
	COMPREPLY=()
	for word in "${offered[@]}"; do
		[[ -z $word ]] || printf -v word %q "$word"
		[[ -z $word || $word != "$cur"* ]] || COMPREPLY+=("${word#"${cur%"${cur##*=}"}"}")
	done
}

complete -F _hvpmu hvpmu
