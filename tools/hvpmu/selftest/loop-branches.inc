/* SPDX-License-Identifier: GPL-2.0 */
/* The table of loop-branches.h. Each architecture's guest.S defines these labels. */
	.balign 8
guest_loop_branches:
	.quad AT(direct), AT(leaf)
	.quad AT(leaf), AT(after_direct)
	.quad AT(after_direct), AT(loop_end)
	.quad AT(loop_end), AT(loop)
	.quad AT(loop_branch), AT(indirect)
	.quad AT(indirect), AT(leaf)
	.quad AT(leaf), AT(loop_end)
	.quad AT(loop_end), AT(loop)
