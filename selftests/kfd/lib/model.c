// SPDX-License-Identifier: GPL-2.0
/* The model's control port, which sets faults and reads counters. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "internal.h"

static int open_port(unsigned int gpu)
{
	char path[64];
	int port;

	snprintf(path, sizeof(path), "/dev/virtio-ports/vgpu%u", gpu);
	/* A port takes one user at a time, which keeps replies with their requests. */
	KT_EVENTUALLY((port = open(path, O_RDWR | O_CLOEXEC)) >= 0 || errno != EBUSY);
	if (port < 0)
		kt_die("%s: %m", path);
	return port;
}

const char *kt_model(unsigned int gpu, const char *format, ...)
{
	static __thread char reply[4 * KT_PAGE];
	int port = open_port(gpu);
	size_t length = 0;
	char request[256];

	KT_FORMAT(request, format);
	dprintf(port, "%s\n", request);
	while (!length || reply[length - 1] != '\n') {
		ssize_t got = TEMP_FAILURE_RETRY(read(port, reply + length,
						      sizeof(reply) - length));

		if (got <= 0)
			kt_die("the model does not answer \"%s\"", request);
		length += got;
	}
	close(port);
	reply[length - 1] = '\0';
	if (strncmp(reply, "ok", 2))
		kt_die("the model answers \"%s\" with \"%s\"", request, reply);
	return reply + 2 + (reply[2] == ' ');
}

uint64_t kt_model_counter(unsigned int gpu, const char *name)
{
	return strtoull(kt_model(gpu, "counter %s", name), NULL, 10);
}
