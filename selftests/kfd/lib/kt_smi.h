/* SPDX-License-Identifier: GPL-2.0 */
/* For tests of what the driver shows to observers. */
#ifndef KT_SMI_H
#define KT_SMI_H

#include "kt.h"

#define KT_SMI(event) KFD_SMI_EVENT_MASK_FROM_INDEX(KFD_SMI_EVENT_##event)

/* What a shell command writes to either stream. It is logged too. @status may be NULL. */
char *kt_run(int *status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Makes the caller an ordinary user of the group render. */
void kt_become_user(uid_t uid);
/* Runs @body as process 1 of a new PID namespace with its own /proc, and returns its status. */
int kt_in_container(int (*body)(void *), void *argument);

/* A file of the first GPU's SMI events, with @mask written to it. */
int kt_smi_open(uint64_t mask);
/* Its next line without the newline, or "" if none comes within @ms. */
const char *kt_smi_line(int fd, unsigned int ms);

/* Has the GPU touch an address where nothing is mapped, and returns that once it has faulted. */
uint64_t kt_cause_fault(void);
/* Keeps the caller's queues evicted until the returned descriptor is closed. */
int kt_stall_userptr(void);

#endif
