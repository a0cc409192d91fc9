# SPDX-License-Identifier: GPL-2.0
"""The module's dependencies on the kernel: its release, its symbols and ftrace."""

from accounting import get_hooked_functions
from bare_guest import format_bare_guest
from host_kernel import build_test_module, unload_module
from machines import AMD, AMD_6_1
from matrix import also_runs_on, runs_on, soak
from polling import wait_until
from shell import TRACING

pytestmark = runs_on(AMD)


@also_runs_on(AMD_6_1)
def test_module_for_another_release_is_refused(lab):
    """With CONFIG_MODVERSIONS, the loader itself accepts it."""
    # The compiler splits the string into words of 8 bytes.
    release = lab.sh("uname -r").encode()[:8]
    module = lab.fetch_file("$(modinfo -n hvpmu)").read_bytes()
    (lab.output_directory / "other.ko").write_bytes(module.replace(release, b"5" + release[1:]))
    unload_module(lab)
    result = lab.run(f"insmod {lab.mount_point}/other.ko")
    lab.sh("rmmod hvpmu ||:; lab-module load")
    assert result.status
    assert "hvpmu: built for Linux 5" in lab.sh("dmesg")


@also_runs_on(AMD_6_1)
def test_livepatch_copies_are_neither_hooked_nor_called(lab):
    wait_until(lambda: not get_hooked_functions(lab), "removal of the hooks")
    lab.sh(f"insmod {build_test_module(lab, 'namesakes')}")
    with lab.run_background(format_bare_guest(lab, "access=emulated", "worst")):
        wait_until(lambda: "kvm_arch_vcpu_load" in get_hooked_functions(lab), "hooks")
        functions = lab.sh(f"sleep 1; cat {TRACING}/enabled_functions")
    wait_until(lambda: not get_hooked_functions(lab), "removal of the hooks")
    call_count = int(lab.sh("cat /sys/module/namesakes/parameters/nr_calls; rmmod namesakes"))
    assert ("kvm_arch_vcpu_put [kvm]" in functions, call_count) == (True, 0)


@soak
def test_spinning_realtime_vcpu_does_not_block_hook_changes(lab):
    """As on a host for real-time guests, nothing else may run on that vCPU's CPU."""
    server = "/sys/kernel/debug/sched/fair_server/cpu1/runtime"
    with lab.run_background(format_bare_guest(lab, "access=emulated", "worst")) as pid:
        wait_until(lambda: "kvm_pmu_rdpmc" in get_hooked_functions(lab), "hooks")
        (lab.output_directory / "realtime").write_text(f"""
            runtime=$(cat {server}) && echo 0 >{server}
            echo -1 >/proc/sys/kernel/sched_rt_runtime_us
            taskset -apc 1 {pid} >/dev/null; chrt -af -p 1 {pid}
            (hvpmu off && hvpmu on && hvpmu off && hvpmu on && touch /tmp/changed) >/dev/null &
            for _ in $(seq 100); do [ -e /tmp/changed ] || sleep 0.1; done
            ls /tmp/changed
            chrt -ao -p 0 {pid}; wait; rm /tmp/changed
            echo 950000 >/proc/sys/kernel/sched_rt_runtime_us
            [ -z "$runtime" ] || echo $runtime >{server}""")
        output = lab.sh(f"cp {lab.mount_point}/realtime /tmp;"
                        "taskset -c 0 chrt -f 2 bash /tmp/realtime >/tmp/output 2>&1 ||:;"
                        "cat /tmp/output")
    assert "/tmp/changed" in output.splitlines(), output
