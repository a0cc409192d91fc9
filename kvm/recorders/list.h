/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The recorders, in the order in which they are asked for a sample's records.
 * RECORDER(name) stands for hvpmu_name_recorder, and whoever includes this file
 * defines it.
 */
#ifdef CONFIG_X86
RECORDER(passthrough)
#endif
RECORDER(hardware)
#ifdef CONFIG_X86
RECORDER(software)
#endif
