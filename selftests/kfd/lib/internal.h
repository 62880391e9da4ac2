/* SPDX-License-Identifier: GPL-2.0 */
/* What the library's files share among themselves. */
#ifndef KT_INTERNAL_H
#define KT_INTERNAL_H

#include "kt.h"

/* All that belongs to one KFD context. A fork clears it in the child. */
struct kt_process {
	int fd;
	struct kt_gpu gpus[KT_MAX_GPUS];
	struct kt_buffer signal_page;
	struct {
		struct kt_signal *next, *end;
	} signals[KT_MAX_GPUS];
};

extern struct kt_process kt_process;

/* Formats the variable arguments that follow @format into the array @text. */
#define KT_FORMAT(text, format) do {						\
	va_list kt_arguments;							\
										\
	va_start(kt_arguments, format);						\
	vsnprintf(text, sizeof(text), format, kt_arguments);			\
	va_end(kt_arguments);							\
} while (0)

uint64_t kt_stage_kernargs(struct kt_queue *queue, const struct kt_launch *launch);
void kt_aql_prepare(struct kt_queue *queue);
void kt_pm4_dispatch(struct kt_queue *queue, const struct kt_launch *launch);
void kt_sdma_copy(struct kt_queue *queue, uint64_t to, uint64_t from, size_t size);
void kt_sdma_fill(struct kt_queue *queue, uint64_t to, uint32_t value, size_t size);

#endif
