// SPDX-License-Identifier: GPL-2.0
/* smi: on a lab host under Bochs, send CPU 0 one SMI after another. */
#include <err.h>
#include <sys/io.h>

#define APM_CONTROL 0xb2

int main(void)
{
	if (ioperm(APM_CONTROL, 1, 1))
		err(1, "ioperm");
	for (;;) {
		outb(0, APM_CONTROL);
		for (volatile int i = 0; i < 100; i++)
			;
	}
}
