# SPDX-License-Identifier: GPL-2.0
"""Processors that differ from the lab's usual Zen 4, as silicon does or might."""

import json

import pytest

import oracle
from guests import VPMUS
from host_kernel import enable_mediated_pmu, unload_module
from machines import AMD, AMD_7, VMX_ARCH_LBR
from matrix import runs_on, soak
from shell import PERF_RECORD

pytestmark = soak
DEBUGCTL, DBG_EXTN_CFG = 0x1d9, 0xc000010f
FREEZE_LBRS_ON_PMI, LBR_V2_ENABLE, BRS_BITS = 1 << 11, 1 << 6, 0x1c
# The source that tools/lab/pmu/pmu.c gives a leaked record.
HOST_ADDRESS = 0xffffffff81000000


def get_access_mode(lab):
    report = json.loads(lab.run("hvpmu doctor --json").out)
    return report["access"], report["why_emulated"]


@runs_on(AMD.derive("fused", "no-freeze", "leaky-control"))
class TestZen4:
    def test_linux_corrects_the_fused_sources_on_the_host(self, lab, code):
        lab.unthrottle_perf()
        assert "amd_lbr_pmc_freeze" not in lab.sh("cat /proc/cpuinfo")
        samples = oracle.split_at_kernel(lab.collect_samples("-c 300007 -j any,u", "mixed", 1000))
        assert code.validate_native(samples) == []

    def test_selftest_passes(self, lab):
        assert lab.run("hvpmu selftest").out.endswith("\npassed\n")

    def test_intel_model_gets_the_jump_as_source(self, lab, code):
        with lab.define_guest("fused", cpu=VPMUS["intel"].cpu, flag='budget="off"') as guest:
            guest.unthrottle_perf()
            samples = guest.collect_samples(f"{guest.format_period()} -j any,u", "mixed", 1000)
            assert guest.get_stats()["hardware_stacks"] > len(samples) / 2
        assert code.validate(samples) == []

    @pytest.fixture(scope="class")
    def guest(self, lab):
        with lab.define_guest("direct", pin=1) as guest:
            guest.unthrottle_perf()
            guest.sh("modprobe msr")
            yield guest

    def test_hosts_profile_has_the_jump_as_source(self, lab, guest, code):
        with guest.run_background("/in/branches mixed"):
            lab.sh("hvpmu record direct -o /tmp/host.data --duration 4")
        samples = oracle.split_at_kernel(lab.read_samples("/tmp/host.data"))
        assert len(oracle.get_records(samples)) > 500
        assert code.validate(samples) == []

    def test_passthrough_needs_no_hardware_freeze(self, guest, code):
        samples = oracle.split_at_kernel(
            guest.collect_samples("-e cycles:u -c 100003 -b", "path", 1000))
        assert guest.used_passthrough()
        assert code.validate_native(samples) == oracle.validate_path(code, samples)[0] == []
        guest.write_msr(DBG_EXTN_CFG, LBR_V2_ENABLE)
        guest.write_msr(DEBUGCTL, FREEZE_LBRS_ON_PMI)
        guest.write_msr(0xc0000301, 0)
        debugctl = guest.read_msr(DEBUGCTL)
        guest.write_msr(DBG_EXTN_CFG, 0)
        assert debugctl == FREEZE_LBRS_ON_PMI

    def test_guests_other_control_bits_do_not_reach_the_host(self, lab, guest):
        with guest.run_background(f"{PERF_RECORD} -a -b -c 1000003 -o /dev/null /in/branches path"):
            guest.wait_for_stat("direct_stacks", 10)
            guest.write_msr(DBG_EXTN_CFG, LBR_V2_ENABLE | BRS_BITS)
        assert lab.read_msr(DBG_EXTN_CFG, cpu=1) & BRS_BITS == 0


@runs_on(AMD.derive("leaky-injection"))
def test_no_injected_event_shows_a_host_address(lab):
    with lab.define_guest("direct", append="nokaslr") as guest:
        guest.unthrottle_perf()
        samples = guest.run_perf("-c 20011 -b", "/in/branches syscalls -s 3")
        sources = {record.source for record in oracle.get_records(samples)}
        assert sources and HOST_ADDRESS not in sources
        assert guest.get_vcpu()["why_emulated"] == "failed-check"


@runs_on(AMD.derive("leaky-smm"), VMX_ARCH_LBR.derive("leaky-smm"))
def test_lbr_that_records_smm_stays_emulated(lab):
    assert get_access_mode(lab) == ("emulated", "smi")
    assert "recorded the firmware's addresses" in lab.sh("dmesg")


@runs_on(AMD_7.derive("no-freeze"))
def test_mediated_pmu_without_a_freeze_stays_emulated(lab, code):
    assert get_access_mode(lab) == ("direct", None)
    with enable_mediated_pmu(lab), lab.define_guest("mediated", flag='budget="off"') as guest:
        guest.unthrottle_perf()
        samples = guest.collect_samples("-e cycles:u -c 300007 -b", "path", 500)
        violations, checked_count = oracle.validate_path(code, samples)
        assert violations == [] and checked_count > len(samples) / 2
        assert guest.get_vcpu()["why_emulated"] == "no-freeze"


@runs_on(AMD)
def test_lbrv_0_disables_passthrough(lab):
    def reload_kvm(parameters):
        unload_module(lab, "kvm_amd")
        lab.sh(f"modprobe kvm_amd {parameters}; chmod 666 /dev/kvm")
        return get_access_mode(lab)

    assert [reload_kvm("lbrv=0"), reload_kvm("")] == [("emulated", "lbrv"), ("direct", None)]
