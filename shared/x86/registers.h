/* SPDX-License-Identifier: GPL-2.0 */
/* Register numbers and layouts, for the vPMU models and the host LBR alike. */
#ifndef HVPMU_X86_REGISTERS_H
#define HVPMU_X86_REGISTERS_H

#include "shared/base.h"

/* CPUID. */
#define LEAF_FEATURES 1
#define LEAF_7_FEATURES 7
#define LEAF_PERFMON 0xa
#define LEAF_XSAVE 0xd
#define LEAF_HYBRID 0x1a
#define LEAF_ARCH_LBR 0x1c
#define LEAF_EXTENDED 0x80000000
#define LEAF_EXTENDED_FEATURES 0x80000001
#define LEAF_AMD_PERFMON 0x80000022

#define FEATURES_ECX_VMX BIT(5)

/* Both vendors. */
#define IA32_DEBUGCTL 0x1d9
#define DEBUGCTL_LBR BIT_ULL(0)
#define DEBUGCTL_BTF BIT_ULL(1)
#define DEBUGCTL_BUS_LOCK_DETECT BIT_ULL(2)
#define DEBUGCTL_FREEZE_LBRS_ON_PMI BIT_ULL(11)
#define DEBUGCTL_FREEZE_PERFMON_ON_PMI BIT_ULL(12) /* Intel only */
#define DEBUGCTL_FREEZE_IN_SMM BIT_ULL(14) /* Intel only */
#define DEBUGCTL_RTM_DEBUG BIT_ULL(15) /* Intel only */

#define PERFEVTSEL_USR BIT_ULL(16)
#define PERFEVTSEL_OS BIT_ULL(17)
#define PERFEVTSEL_INT BIT_ULL(20)
#define PERFEVTSEL_ENABLE BIT_ULL(22)
/* Event, unit mask, edge, invert and threshold: what is counted. */
#define PERFEVTSEL_EVENT_MASK 0xff84ffffULL

#define PMU_STATUS_LBR_FROZEN BIT_ULL(58)

/* Intel architectural performance monitoring, version 2. */
#define IA32_PMC0 0xc1
#define IA32_PERFEVTSEL0 0x186
#define IA32_FIXED_CTR0 0x309
#define IA32_FIXED_CTR_CTRL 0x38d
#define IA32_PERF_GLOBAL_STATUS 0x38e
#define IA32_PERF_GLOBAL_CTRL 0x38f
#define IA32_PERF_GLOBAL_OVF_CTRL 0x390
#define IA32_PERF_GLOBAL_STATUS_SET 0x391
#define PERF_CAPABILITIES 0x345
#define IA32_A_PMC0 0x4c1
#define IA32_PEBS_ENABLE 0x3f1
#define PEBS_DATA_CFG 0x3f2
#define PEBS_LD_LAT_THRESHOLD 0x3f6
#define IA32_MISC_ENABLE 0x1a0
#define IA32_DS_AREA 0x600
#define IA32_XSS 0xda0

#define PERF_CAPABILITIES_LBR_FORMAT 0x3f
#define PERF_CAPABILITIES_PEBS_FORMAT GENMASK_ULL(11, 8)
#define PERF_CAPABILITIES_PEBS (GENMASK_ULL(11, 6) | BIT_ULL(14))
#define PERF_CAPABILITIES_FW_WRITE BIT_ULL(13)
/* A counter's PEBS records have the groups that PEBS_DATA_CFG names. */
#define PERFEVTSEL_ADAPTIVE BIT_ULL(34)
#define ARCH_FIXED_ADAPTIVE (0x111ULL << 32)
/* In the global control: a fourth fixed counter, and the top-down metrics. */
#define ARCH_GLOBAL_TOPDOWN (BIT_ULL(35) | BIT_ULL(48))

#define ARCH_NR_GP_COUNTERS 4 /* if settings.nr_general is 0 */
#define ARCH_MAX_GP_COUNTERS 8
#define ARCH_NR_FIXED 3

/* Intel's legacy LBR. */
#define LEGACY_LBR_SELECT 0x1c8
#define LEGACY_LBR_TOS 0x1c9
#define LEGACY_LBR_FROM_0 0x680
#define LEGACY_LBR_TO_0 0x6c0
#define LEGACY_LBR_INFO_0 0xdc0
#define LBR_SELECT_EN_CALLSTACK BIT_ULL(9)

/* Intel Architectural LBR. */
#define IA32_LBR_CTL 0x14ce
#define IA32_LBR_DEPTH 0x14cf
#define IA32_LBR_0_FROM_IP 0x1500
#define IA32_LBR_0_TO_IP 0x1600
#define IA32_LBR_0_INFO 0x1200
#define IA32_LER_FROM_IP 0x1dd
#define IA32_LER_INFO 0x1e0
#define ALBR_XSTATE BIT_ULL(15)

#define LBR_CTL_LBREN BIT_ULL(0)
#define LBR_CTL_OS BIT_ULL(1)
#define LBR_CTL_USR BIT_ULL(2)
#define LBR_CTL_CALL_STACK BIT_ULL(3)
/* One bit for each type from here up, in the order of enum hvpmu_branch. */
#define LBR_CTL_FILTER_SHIFT 16

#define ALBR_INFO_CYC_CNT GENMASK_ULL(15, 0)
#define ALBR_INFO_TYPE_SHIFT 56
#define ALBR_INFO_TYPE_MASK 0xf
#define ALBR_INFO_CYC_CNT_VALID BIT_ULL(60)
#define ALBR_INFO_MISPRED BIT_ULL(63)
#define ALBR_INFO_VALID_MASK \
	(GENMASK_ULL(63, ALBR_INFO_TYPE_SHIFT) | ALBR_INFO_CYC_CNT)

/* Its CPUID leaf. */
#define ALBR_EAX_DEPTHS 0xff
#define ALBR_EAX_DEEP_C_RESET BIT(30)
#define ALBR_EAX_LIP BIT(31)
#define ALBR_EBX_FILTERS (BIT(0) | BIT(1))
#define ALBR_EBX_CALL_STACK BIT(2)
#define ALBR_ECX_MISPREDICT BIT(0)
#define ALBR_ECX_TIMED_LBR BIT(1)
#define ALBR_ECX_BR_TYPE BIT(2)

/* AMD PerfMonV2. */
#define AMD_K7_EVNTSEL0 0xc0010000
#define AMD_K7_PERFCTR0 0xc0010004
#define AMD_PERF_CTL0 0xc0010200
#define AMD_PERF_CTR0 0xc0010201
#define AMD_GLOBAL_STATUS 0xc0000300
#define AMD_GLOBAL_CTL 0xc0000301
#define AMD_GLOBAL_STATUS_CLR 0xc0000302
#define AMD_GLOBAL_STATUS_SET 0xc0000303

#define AMD_NR_COUNTERS 6
#define AMD_NR_K7_COUNTERS 4
#define AMD_EVENTSEL_EVENT_HIGH GENMASK_ULL(35, 32)
#define AMD_EVENTSEL_GUESTONLY BIT_ULL(40)
#define AMD_EVENTSEL_HOSTONLY BIT_ULL(41)

/* AMD LbrExtV2. */
#define LBRV2_SELECT 0xc000010e
#define AMD_DBG_EXTN_CFG 0xc000010f
#define LBRV2_FROM 0xc0010300
#define LBRV2_TO 0xc0010301

#define AMD_DBG_EXTN_CFG_LBRV2EN BIT_ULL(6)
/* A set bit suppresses. */
#define LBRV2_SELECT_NO_KERNEL BIT_ULL(0)
#define LBRV2_SELECT_NO_USER BIT_ULL(1)
#define LBRV2_SELECT_ALL GENMASK_ULL(8, 0)

/* The field is bits 57:0. Addresses have 57 bits, so bit 57 is ignored, as in Linux. */
#define LBRV2_ADDRESS_SIGN_BIT 56
#define LBRV2_FROM_MISPREDICTED BIT_ULL(63)
#define LBRV2_TO_RESERVED BIT_ULL(61)
#define LBRV2_TO_SPECULATIVE BIT_ULL(62)
#define LBRV2_TO_VALID BIT_ULL(63)
#define LBRV2_TO_STATE GENMASK_ULL(63, 61)

#endif
