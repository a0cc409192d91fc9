# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0
# A private apt state, so that extra suites never reach the machine's own.

APT=$CACHE/apt
APT_ARCH=amd64

# get_mirror_url LABEL: the address at which this machine finds that Debian archive.
get_mirror_url() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sort -u | head -n 1 | grep . ||
		die "apt knows no '$1' archive; run apt-get update"
}

lab_apt() {
	local tool=$1
	shift
	"$tool" -o Dir::State::Lists="$APT/lists" -o Dir::Cache="$APT" \
		-o Dir::State::status=/dev/null \
		-o APT::Architecture="$APT_ARCH" -o APT::Architectures="$APT_ARCH" \
		-o Dir::Etc::SourceList="$APT/bookworm.list" \
		-o Dir::Etc::SourceParts="$APT/extra" \
		-o APT::Default-Release='/^bookworm(-security)?$/' \
		-o APT::Sandbox::User="$(id -un)" "$@"
}

# Old builds leave the mirror, so refresh the lists before each download.
apt_refresh() {
	local main security
	main=$(get_mirror_url Debian)
	security=$(get_mirror_url Debian-Security)
	mkdir -p "$APT"/{lists/partial,archives/partial,extra}
	(
		flock 8
		printf 'deb %s %s main\n' "$main" bookworm \
			"$security" bookworm-security >"$APT/bookworm.list"
		printf '%s %s trixie main\n' deb "$main" deb-src "$main" \
			>"$APT/trixie.list"
		{
			cat "$APT/trixie.list"
			echo "deb $main trixie-backports main"
		} >"$APT/extra/trixie.list"
		lab_apt apt-get -q update
	) 8>"$APT/lock"
}

# apt_depends PACKAGE PATTERN: its dependencies whose names match.
apt_depends() {
	lab_apt apt-cache depends "$1" | sed -n 's/^ *Depends: //p' | grep -E "$2"
}

# apt_unpack DIR PACKAGE...: unpack without installing.
apt_unpack() {
	local dir=$1 deb
	shift
	lab_apt apt-get -q download "$@"
	for deb in ./*.deb; do
		dpkg -x "$deb" "$dir"
		rm "$deb"
	done
}

# for_arm64 COMMAND...: with another state, that has arm64's packages.
for_arm64() {
	APT=$CACHE/apt-arm64 APT_ARCH=arm64 "$@"
}
