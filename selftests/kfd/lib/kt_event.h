/* SPDX-License-Identifier: GPL-2.0 */
/* The part of the test library that only tests of events and interrupts need. */
#ifndef KT_EVENT_H
#define KT_EVENT_H

#include <pthread.h>

#include <rkfd.h>

#include "kt.h"

#define KT_IDLE_SLOT (~0ull)

/* waiter.c */

int kt_event_set(uint32_t id);
int kt_event_reset(uint32_t id);
int kt_event_destroy(uint32_t id);
/* A list entry that also waits for the age to differ from @age, unless that is 0. */
struct kfd_event_data kt_entry(uint32_t id, uint64_t age);
/* The age of a signal event. Like any wait, this resets an auto-reset event. */
uint64_t kt_event_age(uint32_t id);

/* A thread in WAIT_EVENTS. */
struct kt_waiter {
	struct kfd_event_data events[2];
	struct kfd_ioctl_wait_events_args args;
	pthread_t thread;
	pid_t tid;
	int result;
	bool done;
	uint64_t woken_ms;
};

/* These return once the thread sleeps. @second is 0 for a list of one. */
struct kt_waiter *kt_waiter(uint32_t id, uint64_t age);
struct kt_waiter *kt_waiter_for(struct kfd_event_data first, uint32_t second, bool all,
				uint32_t ms);
/* Whether the thread is still asleep after KT_QUIET_MS. */
bool kt_waiter_stays(struct kt_waiter *waiter);
/* The result as kt_events_wait() would give it, or -EINPROGRESS at the deadline. */
int kt_waiter_join(struct kt_waiter *waiter);

/* Appends to a PM4 or SDMA queue: mark the slot of event @id, and interrupt with @context. */
void kt_raise(struct kt_queue *queue, uint32_t id, uint32_t context);
/* Has @queue fire @id while a thread sleeps on it. Returns the delay in ms, or an error. */
int kt_wake_sleeper(struct kt_queue *queue, uint32_t id);

/* interrupts.c: for rkfd alone */

int kt_query(uint32_t topic, uint32_t gpu_id, void *data, uint32_t size);
/* These describe the first GPU. */
struct rkfd_interrupt_info kt_interrupt_info(void);
struct rkfd_device_info kt_device_info(void);
/* The text of its interrupts/state in sysfs, which needs no /dev/kfd. */
const char *kt_interrupt_state(void);
uint64_t kt_interrupt_count(const char *name);

/* Loads rkfd afresh with @parameters. No process may have it open. */
void kt_reload(const char *parameters);
/* The parameters that bring back the present interrupt mode. */
const char *kt_present_parameters(void);

#endif
