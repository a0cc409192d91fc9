/* SPDX-License-Identifier: GPL-2.0 */
/* See forms.S. */
#ifndef FORMS_H
#define FORMS_H

extern void *forms_slot;

void forms(unsigned long seed);
void far_forms(void);
void far_forms_on(void *stack_top);

#endif
