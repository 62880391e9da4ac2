// SPDX-License-Identifier: GPL-2.0
/*
 * Carries a guest command's input, output and exit status over one serial port.
 *
 *   relay host TO_GUEST FROM_GUEST
 *   relay pipes|terminal PORT CMD...
 *
 * A bare port has no end of file, and loses what is in flight when QEMU stops.
 * With frames, the status arrives after the last byte of output.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAILURE 125
#define CHUNK 16384
/* More than a terminal buffers. A pipe is asked for its own size. */
#define TERMINAL_BACKLOG 131072

/* Data channels are numbered as their descriptors. Empty input is its end. */
enum channel { INPUT, OUTPUT, ERRORS, STATUS };

struct frame {
	struct {
		uint32_t channel;
		uint32_t length;
	} header;
	uint8_t data[CHUNK];
};

static bool write_all(int fd, const void *data, size_t length)
{
	while (length) {
		ssize_t done = write(fd, data, length);

		if (done < 0 && errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
			continue;
		}
		if (done < 0)
			return false;
		data += done;
		length -= done;
	}
	return true;
}

static void read_all(int fd, void *data, size_t length)
{
	while (length) {
		ssize_t done = read(fd, data, length);

		if (done <= 0)
			_exit(FAILURE);
		data += done;
		length -= done;
	}
}

static void send_frame(int port, struct frame *frame, enum channel channel, size_t length)
{
	frame->header.channel = channel;
	frame->header.length = length;
	if (!write_all(port, frame, sizeof(frame->header) + length))
		err(FAILURE, "writing to the port");
}

static void receive_frame(int port, struct frame *frame)
{
	read_all(port, &frame->header, sizeof(frame->header));
	if (frame->header.length > CHUNK || frame->header.channel > STATUS)
		errx(FAILURE, "malformed frame");
	read_all(port, frame->data, frame->header.length);
}

/* Sends what one read of fd gives, and returns its length: 0 at the end. */
static size_t forward(int fd, int port, enum channel channel)
{
	struct frame frame;
	ssize_t length = read(fd, frame.data, CHUNK);

	if (length <= 0)
		return 0;
	send_frame(port, &frame, channel, length);
	return length;
}

static int open_port(const char *path)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		err(FAILURE, "%s", path);
	return fd;
}

/* Input has a process of its own, so that neither direction blocks the other. */
static bool fork_input_process(void)
{
	pid_t parent = getpid(), pid = fork();

	if (pid < 0)
		err(FAILURE, "fork");
	if (pid)
		return false;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(0);
	return true;
}

static int run_host(int to_guest, int from_guest)
{
	struct frame frame;

	if (fork_input_process()) {
		/* A background job sees the end of its input, and is not stopped. */
		signal(SIGTTIN, SIG_IGN);
		while (forward(STDIN_FILENO, to_guest, INPUT))
			;
		send_frame(to_guest, &frame, INPUT, 0);
		_exit(0);
	}
	for (;;) {
		receive_frame(from_guest, &frame);
		if (frame.header.channel == STATUS)
			return frame.data[0];
		if (!write_all(frame.header.channel, frame.data, frame.header.length))
			err(FAILURE, "writing the command's output");
	}
}

/* Starts the command, and stores our ends of its three streams in fds. */
static pid_t spawn(char **command, bool terminal, int fds[3])
{
	int pipes[3][2];
	pid_t pid;

	if (terminal) {
		pid = forkpty(&fds[INPUT], NULL, NULL, NULL);
		fds[OUTPUT] = fds[INPUT];
		fds[ERRORS] = -1;
	} else {
		for (int i = INPUT; i <= ERRORS; i++)
			if (pipe2(pipes[i], O_CLOEXEC))
				err(FAILURE, "pipe");
		pid = fork();
		for (int i = INPUT; i <= ERRORS; i++) {
			int ours = i == INPUT;

			fds[i] = pipes[i][ours];
			if (!pid)
				dup2(pipes[i][!ours], i);
			close(pipes[i][!ours]);
		}
	}
	if (pid < 0)
		err(FAILURE, "fork");
	if (!pid) {
		setsid();
		execvp(command[0], command);
		err(127, "%s", command[0]);
	}
	return pid;
}

/* Bounded, since a process left in the background may write for ever. */
static void drain(int fd, int port, enum channel channel)
{
	ssize_t left = fcntl(fd, F_GETPIPE_SZ), length;

	if (left < 0)
		left = TERMINAL_BACKLOG;
	fcntl(fd, F_SETFL, O_NONBLOCK);
	while (left > 0 && (length = forward(fd, port, channel)))
		left -= length;
}

static int run_guest(int port, bool terminal, char **command)
{
	struct pollfd polled[3];
	struct frame frame;
	int fds[3], status;
	pid_t pid = spawn(command, terminal, fds);

	if (fork_input_process()) {
		do
			receive_frame(port, &frame);
		while (frame.header.length &&
		       write_all(fds[INPUT], frame.data, frame.header.length));
		_exit(0);
	}
	if (!terminal)
		close(fds[INPUT]);

	polled[0] = (struct pollfd){ .fd = pidfd_open(pid, 0), .events = POLLIN };
	for (int i = OUTPUT; i <= ERRORS; i++)
		polled[i] = (struct pollfd){ .fd = fds[i], .events = POLLIN };
	while (poll(polled, 3, -1) > 0 && !polled[0].revents)
		for (int i = OUTPUT; i <= ERRORS; i++)
			if (polled[i].revents && !forward(fds[i], port, i))
				polled[i].fd = -1;
	for (int i = OUTPUT; i <= ERRORS; i++)
		drain(fds[i], port, i);

	if (waitpid(pid, &status, 0) < 0)
		err(FAILURE, "waitpid");
	frame.data[0] = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	send_frame(port, &frame, STATUS, 1);
	return 0;
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(FAILURE, "usage: relay host TO FROM | relay pipes|terminal PORT CMD...");
	if (!strcmp(argv[1], "host"))
		return run_host(open_port(argv[2]), open_port(argv[3]));
	return run_guest(open_port(argv[2]), !strcmp(argv[1], "terminal"), argv + 3);
}
