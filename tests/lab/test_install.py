# SPDX-License-Identifier: GPL-2.0
"""make install and the packages, on this machine and on a stock Debian."""

import re
import shutil
import subprocess

import pytest

from lab import Lab
from machines import ARCH_LBR_DEBIAN_13, PLAIN_STOCK
from matrix import runs_on, soak
from workspace import TOP, fetch_component, run_command

VERSION = (TOP / "VERSION").read_text().strip()
LAUNCHER = "/usr/libexec/hvpmu/qemu-system-x86_64"


def run_make_install(tree, stage, *variables):
    run_command("make", "-sj2", "-C", tree, "install", f"DESTDIR={stage}", "KDIR=/nonexistent",
                *variables)


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    root = tmp_path_factory.mktemp("stage")
    run_make_install(TOP, root)
    return root


@pytest.fixture(scope="session")
def packages():
    run_command("make", "-s", "-C", TOP, "deb")
    return TOP / "build/deb"


def test_qemu_adapter_has_no_profiler(stage):
    adapter = stage / "usr/libexec/hvpmu/preload.so"
    libraries = set(re.findall(r"(lib[\w.-]+)\.so", run_command("ldd", adapter)))
    assert "libZydis" in libraries and not libraries & {"libelf", "libz", "libhvpmu"}
    symbols = run_command("nm", adapter)
    assert "hvpmu_vcpu_run" in symbols and not re.search("hvpmu_(profile|converter)_", symbols)


def test_every_declared_function_is_exported(stage, tmp_path):
    names = set(re.findall(r"(hvpmu_\w+)\(", re.sub(
        r"/\*.*?\*/|typedef.*?;", "", (stage / "usr/include/hvpmu.h").read_text(),
        flags=re.DOTALL)))
    exported = run_command("nm", "-D", "--defined-only", stage / "usr/lib/libhvpmu.so")
    assert set(re.findall(r" T (\S+)", exported)) == {f"{name}@@HVPMU_3" for name in names}
    (tmp_path / "vmm.c").write_text(
        f"#include <hvpmu.h>\nvoid *all[] = {{ {', '.join(names)} }};\n"
        "int main(void) { return 0; }\n")
    flags = run_command(
        "env", f"PKG_CONFIG_SYSROOT_DIR={stage}", "pkg-config", "--cflags",
        "--libs", stage / "usr/lib/pkgconfig/hvpmu.pc").split()
    run_command("cc", "-Wall", "-Werror", "-o", tmp_path / "vmm", tmp_path / "vmm.c", *flags)
    assert run_command("env", f"LD_LIBRARY_PATH={stage}/usr/lib", stage / "usr/bin/hvpmu",
                       "--version") == f"hvpmu {VERSION}\n"


@pytest.mark.parametrize("attributes, valid", [
    ("", True), ("state='on' depth='16' budget='off' required='yes'", True),
    ("recorder='hardware' counters='kvm' features='hardware' budget='99'", True),
    ("dept='8'", False), ("depth='9'", False), ("budget='0'", False)])
def test_schema_validates_attributes(stage, attributes, valid):
    result = subprocess.run(
        ["xmllint", "--noout", "--relaxng", stage / "usr/share/hvpmu/flag.rng",
         "-"], input=f"<h:branches xmlns:h='urn:hvpmu:1' {attributes}/>",
        text=True, capture_output=True)
    assert result.returncode == (0 if valid else 3), result.stderr


def test_uninstall_leaves_no_file(tmp_path):
    run_make_install(TOP, tmp_path)
    run_command("make", "-s", "-C", TOP, "uninstall", f"DESTDIR={tmp_path}")
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


@soak
def test_packages_pass_lintian(packages):
    assert run_command("lintian", "--allow-root", "--fail-on", "error,warning",
                       *packages.glob("*.changes")) == ""
    assert (packages / f"hvpmu_{VERSION}_amd64.deb").exists()


def assert_confined_records(lab, code):
    guest = lab.define_guest("real", flag="off")
    assert "profiles include" in lab.sh("hvpmu doctor")
    lab.sh("hvpmu enable real budget=off counters=auto")
    start_result = lab.run("lab-guest start real")
    assert not start_result.status, start_result.err + lab.sh(
        "dmesg | grep DENIED | tail -n 5; tail -n 5 /var/log/libvirtd.log")
    confinement = lab.sh(f"cd /proc/{guest.get_pid()}; cat attr/current status;"
                         "ls root/dev")
    assert re.match(r"libvirt-\S+ \(enforce\)", confinement)
    assert "Seccomp:\t2" in confinement and "Uid:\t0" not in confinement
    assert "hvpmu" not in confinement
    guest.unthrottle_perf()
    assert code.validate(guest.collect_samples(f"{guest.fixed_period} -j any,u", "mixed",
                                               2000)) == []
    lab.sh("virsh destroy real")
    assert not re.search("DENIED.*hvpmu", lab.sh("dmesg"))
    return guest


@pytest.fixture(scope="module")
def dkms_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def run_with_dkms(packages, dkms_root):
    """Runs a script in a copy of the stock root that has hvpmu-dkms, on this machine's CPU."""
    root = dkms_root
    image = fetch_component("root", "stock")
    cache = (TOP / "build/lab").resolve()
    subprocess.run(["/usr/sbin/debugfs", "-R", f"rdump / {root}", image],
                   capture_output=True, check=True)
    shutil.copy(next(packages.glob("hvpmu-dkms_*.deb")), root / "dkms.deb")

    def run_script(script):
        return subprocess.run(
            ["unshare", "-rm", "sh", "-ec",
             f'for dir in {cache} /dev /proc; do mkdir -p "$0$dir"; mount --rbind $dir "$0$dir";'
             'done; PATH=/usr/sbin:/usr/bin exec unshare -R "$0" bash -ec "$1"', root, script],
            text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    installation = run_script("mkdir -p /lib/modules; dpkg -i /dkms.deb")
    assert installation.returncode == 0, installation.stdout
    return run_script


@soak
@runs_on(PLAIN_STOCK)
@pytest.mark.parametrize("release, change, expected", [
    ("5.10.0-old", "true", "is not supported"),
    ("6.12.0-no-kvm", "sed -i /^CONFIG_KVM=/d .config", "is not supported"),
    ("6.99.0-changed", "echo '$(error changed)' >Makefile", "did not build")],
    ids=["old", "no-kvm", "broken"])
def test_dkms_never_fails_a_kernels_installation(machine, run_with_dkms, release, change, expected):
    kernel = fetch_component("kernel", "6.12").resolve()
    result = run_with_dkms(
        f"mkdir -p /lib/modules/{release}/build; cd /lib/modules/{release}/build;"
        f"cp -rs {kernel}/headers/. .; cp --remove-destination {kernel}/headers/"
        f"{{.config,Makefile}} .; {change};"
        "for hooks in header_postinst.d postinst.d; do"
        f" run-parts --exit-on-error --arg={release} /etc/kernel/$hooks; done;"
        f"dkms status hvpmu -k {release}")
    assert result.returncode == 0, result.stdout
    assert f"{release}, x86_64: installed" not in result.stdout and expected in result.stdout


@pytest.fixture(scope="module")
def dkms_installation(run_with_dkms):
    """Its output. Where a distribution has weak-modules, DKMS offers it each new module."""
    kernel = fetch_component("kernel", "6.12").resolve()
    release = (kernel / "release").read_text().strip()
    result = run_with_dkms(
        "printf '#!/bin/sh\\necho weak-modules ran' | install /dev/stdin /sbin/weak-modules;"
        f"mkdir -p /lib/modules/{release}; ln -s {kernel}/headers /lib/modules/{release}/build;"
        f"run-parts --exit-on-error --arg={release} /etc/kernel/header_postinst.d;"
        f"dkms status hvpmu -k {release}; cp /lib/modules/{release}/updates/dkms/hvpmu.ko* /")
    assert result.returncode == 0 and f"{release}, x86_64: installed" in result.stdout, (
        result.stdout)
    return result.stdout


@soak
@runs_on(PLAIN_STOCK)
def test_dkms_links_the_module_into_no_other_kernel(machine, dkms_installation):
    assert "weak-modules ran" not in dkms_installation


@soak
@runs_on(PLAIN_STOCK)
def test_install_upgrade_and_purge(machine, packages, dkms_installation, dkms_root, code):
    """DKMS has built the module outside the lab, since that takes the emulator 10 minutes."""
    with Lab(machine) as lab:
        for name in ("hvpmu", "libhvpmu2"):
            shutil.copy(next(packages.glob(f"{name}_*.deb")), lab.output_directory)
        shutil.copy(next(dkms_root.glob("hvpmu.ko*")), lab.output_directory)
        subprocess.run(["apt-get", "-qq", "download", "qemu-system-x86"],
                       cwd=lab.output_directory, check=True)
        lab.sh("dpkg -i /out/*hvpmu*.deb; insmod /out/hvpmu.ko*")
        guest = assert_confined_records(lab, code)

        lab.sh("echo 'name ruled counters=auto' >/etc/hvpmu/policy; hvpmu divert")
        assert "triggers for hvpmu" in lab.sh("dpkg -i /out/qemu-system-x86*.deb")
        config_guest, policy_guest, _ = (
            lab.define_guest(name, flag=flag, memory=64)
            for name, flag in (("saved", "on"), ("ruled", "off"), ("unflagged", "off")))
        for name in ("saved", "ruled", "unflagged"):
            lab.sh(f"virsh start --paused {name}")
        assert config_guest.get_status()["vcpus"] and policy_guest.get_status()["vcpus"]
        lab.sh("for name in saved ruled unflagged; do virsh managedsave $name; done;"
               "virsh start --paused real")

        warnings = lab.sh("dpkg --purge hvpmu libhvpmu2 2>&1")
        assert sorted(re.findall(r"hvpmu: domain (\S+) (was saved|is running)", warnings)) == [
            ("real", "is running"), ("ruled", "was saved"), ("saved", "was saved")], warnings
        assert lab.sh("dpkg-divert --list '*qemu*';"
                      "grep -rl hvpmu /etc/apparmor.d/{local,abstractions} ||:") == ""
        assert LAUNCHER in lab.sh("virsh dumpxml real")
        lab.sh("virsh start unflagged; virsh destroy real; virsh start --paused --force-boot ruled")
        guest.start()
        assert all("hvpmu has been removed" in domain.read_log()
                   for domain in (guest, policy_guest))


@soak
@runs_on(PLAIN_STOCK)
def test_make_install_does_not_depend_on_its_source_tree(machine, tmp_path, code):
    clone, stage = tmp_path / "clone", tmp_path / "stage"
    run_command("git", "clone", "-q", TOP, clone)
    run_make_install(clone, stage)
    shutil.rmtree(clone)
    # The packages have the same DKMS source, so that is not built again.
    run_command("make", "-sj2", "-C", TOP, "module", "KERNEL=6.12")
    shutil.copy(TOP / "build/module-6.12/hvpmu.ko", stage / "usr")
    with Lab(machine, timeout=3000) as lab:
        run_command("tar", "-C", stage, "-cf", lab.output_directory / "stage.tar", "usr", "etc")
        lab.sh("tar -C / -xf /out/stage.tar --no-overwrite-dir; ldconfig;"
               "/usr/libexec/hvpmu/setup install;"
               "insmod /usr/hvpmu.ko")
        assert_confined_records(lab, code)


@soak
@runs_on(ARCH_LBR_DEBIAN_13)
def test_apparmor_confinement_on_debian_13(machine, code):
    """Debian has no virtqemud, so libvirtd's program and profile then take that name."""
    lab = Lab.get_shared(machine)
    stop_daemon = ("pid=$(cat /run/libvirtd.pid); kill $pid;"
                   "while [ -e /proc/$pid ]; do sleep 0.1; done")
    lab.sh(
        f"{stop_daemon}; rm /etc/libvirt/qemu.conf; /usr/libexec/hvpmu/setup install; lab-confine;"
        "libvirtd --daemon")
    assert "hvpmu" not in lab.sh("cat /etc/apparmor.d/local/abstractions/libvirt-qemu")
    guest = assert_confined_records(lab, code)
    lab.sh(f"{stop_daemon}; cp /usr/sbin/{{libvirtd,virtqemud}}; cd /etc/apparmor.d;"
           "sed -E 's/(profile |sbin.)libvirtd/\\1virtqemud/g' usr.sbin.libvirtd"
           " >usr.sbin.virtqemud; mkdir -p local/abstractions;"
           "echo 'signal peer=virtqemud, ptrace peer=virtqemud, unix peer=(label=virtqemud),'"
           " >>local/abstractions/libvirt-qemu;"
           "apparmor_parser -K usr.sbin.virtqemud; virtqemud --daemon; virsh start --paused real")
    assert "virtqemud (enforce)" in lab.sh("cat /proc/$(cat /run/libvirtd.pid)/attr/current")
    assert guest.get_status()["vcpus"]
    Lab.stop_shared()
