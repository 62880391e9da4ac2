/* SPDX-License-Identifier: GPL-2.0 */
/* What the GPU kernels and the programs that launch them both need to know. */
#ifndef KT_KERNELS_H
#define KT_KERNELS_H

/* Work-items in every workgroup: one wave. */
#define KT_WORKGROUP 64

/* Lets the host watch and end a kernel that would otherwise run for ever. */
struct kt_control {
	unsigned int release;	/* set by the host to end the kernel */
	unsigned int started;	/* workgroups that have begun */
	unsigned int finished;	/* workgroups that have ended */
	unsigned int beats;	/* turns of the loop, over all workgroups */
};

/* What one work-item of "churn" leaves behind. */
struct kt_churn {
	unsigned int turns;
	unsigned int in_register;
	unsigned int in_lds;
};

/* The step that looping kernels repeat. Its result depends on every turn. */
static inline unsigned int kt_step(unsigned int state)
{
	return state * 1664525u + 1013904223u;
}

/* The instructions of one wave of "counted", by hand. */
#define KT_COUNTED_INSTRUCTIONS 51
#define KT_COUNTED_VALU 13
#define KT_COUNTED_SALU 22
#define KT_COUNTED_BRANCHES 10
/* Its store to the LDS has each half of the wave on one bank. */
#define KT_COUNTED_CONFLICTS 62
/* It loads 256 bytes and stores 32. */
#define KT_COUNTED_LINES 5

/* Where the loops of "two_loops" start, and where the second ends. */
struct kt_loops {
	unsigned long bounds[3];
};

#define KT_SAMPLES 8192

struct kt_samples {
	/* That have been filled. After the last, it starts over. */
	unsigned long bytes;
	unsigned long pcs[KT_SAMPLES];
};

#endif
