/* SPDX-License-Identifier: GPL-2.0 */
/* What the profiler of intercept_tool.cc shares with its test. */
#ifndef INTERCEPT_H
#define INTERCEPT_H

#include <hsa/hsa.h>
#include <stdbool.h>

#define PROFILER_CAPACITY 256

struct profiler {
	/* Queues that are made on this GPU are intercepted. */
	hsa_agent_t agent;
	/* While it is clear, their packets pass unchanged. */
	bool running;
	unsigned int count;
	struct {
		/* The signals of the packet that was put in front, and of the dispatch. */
		hsa_signal_t opening, dispatch;
	} records[PROFILER_CAPACITY];
};

#endif
