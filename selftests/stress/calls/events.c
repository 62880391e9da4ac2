// SPDX-License-Identifier: GPL-2.0
/* Actions on events. */
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "calls.h"

static struct pool event_files;

static void create(void)
{
	struct kfd_ioctl_create_event_args args = {
		.event_type = one_in(4) ? random_below(10) : KFD_IOC_EVENT_SIGNAL,
		.auto_reset = one_in(2),
	};

	if (call(kt_fd(), AMDKFD_IOC_CREATE_EVENT, &args))
		CALL(DESTROY_EVENT, destroy_event, .event_id = keep(&event_ids, args.event_id));
}

static void destroy(void)
{
	CALL(DESTROY_EVENT, destroy_event, .event_id = pick(&event_ids));
}

static void set(void)
{
	CALL(SET_EVENT, set_event, .event_id = pick(&event_ids));
}

static void reset(void)
{
	CALL(RESET_EVENT, reset_event, .event_id = pick(&event_ids));
}

static void wait_for_events(void)
{
	uint32_t count = one_in(32) ? random_below(300) : random_below(4), id = pick(&event_ids);
	struct kfd_event_data *list = scratch();

	for (uint32_t i = 0; i < count; i++) {
		if (one_in(count))
			id = pick(&event_ids);
		list[i] = (struct kfd_event_data){ .event_id = id };
		list[i].signal_event_data.last_event_age = random_below(3);
	}
	CALL(WAIT_EVENTS, wait_events, .events_ptr = (uintptr_t)list, .num_events = count,
	     .wait_for_all = one_in(2), .timeout = one_in(16));
}

static void set_signal_page(void)
{
	call(kt_fd(), RKFD_IOC_SET_SIGNAL_PAGE, &(struct rkfd_ioctl_set_signal_page_args){
		.handle = any_slot()->handle,
		.num_slots = KFD_SIGNAL_EVENT_LIMIT,
	});
}

static void open_file(void)
{
	struct rkfd_ioctl_event_fd_args args = { random_below(3), pick(&event_ids) };

	if (call(kt_fd(), RKFD_IOC_EVENT_FD, &args) && !fcntl(args.fd, F_SETFL, O_NONBLOCK))
		keep_descriptor(&event_files, args.fd);
}

static void poll_file(void)
{
	counted(poll(&(struct pollfd){ pick(&event_files), POLLIN }, 1, one_in(32)));
}

static void read_file(void)
{
	int fd = pick(&event_files);

	/* The number may name another file by now, and one that blocks. */
	if (fcntl(fd, F_GETFL) & O_NONBLOCK)
		counted(read(fd, one_in(8) ? NULL : scratch(), one_in(8) ? random_below(16) : 8));
}

const struct action event_actions[] = {
	{ create, 30 },
	{ destroy, 3 },
	{ set, 60 },
	{ reset, 20 },
	{ wait_for_events, 80 },
	{ set_signal_page, 2 },
	{ open_file, 4 },
	{ poll_file, 10 },
	{ read_file, 10 },
	{}
};
