/* SPDX-License-Identifier: GPL-2.0 */
/* A ptraced child process that simulates a guest, one instruction at a time. */
#ifndef TESTS_TRACEE_H
#define TESTS_TRACEE_H

#include "vmm/software/stopped-guest.h"

/*
 * The child runs @workload once untraced, to bind its symbols and map its memory, and
 * stops. Then it repeats @workload indefinitely. There can be only one child at a time.
 * If @workload executes a program, that runs untraced until its first INT3.
 */
void tracee_start(void (*workload)(void));
void tracee_kill(void);

/* Declare that these two addresses map the same page. */
void tracee_set_alias(const void *read_only, const void *writable);

/* Run one instruction. False if it faulted; the child gets no signal. */
bool tracee_step(void);

/* Returns the child's state, without TF. Valid until the next step. */
struct hvpmu_guest tracee_get_state(void);

/*
 * Set the child's registers from @guest, and invalidate the copies of its writable
 * pages.
 */
void tracee_set_state(const struct hvpmu_guest *guest);

/* Write to the child's memory, as another processor would. */
void tracee_write_byte(const u8 *address, u8 byte);

#endif
