/* SPDX-License-Identifier: GPL-2.0 */
OUTPUT_FORMAT(binary)
SECTIONS {
	. = 0x100000;
	.all : { *(.text.start) *(.text*) *(.rodata*) *(.data*) *(.bss*) }
	/DISCARD/ : { *(*) }
}
