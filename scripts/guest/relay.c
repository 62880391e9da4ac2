// SPDX-License-Identifier: GPL-2.0
/*
 * Carries a guest command's input, output and exit status over one serial port.
 *
 *   relay host TO_GUEST FROM_GUEST
 *   relay pipes|terminal PORT SIGNAL_PORT CMD...
 *
 * A bare port has no end of file, and loses what is in flight when QEMU stops.
 * With frames, the status arrives after the last byte of output.
 *
 * In the guest this is process 1. Signals have a port of their own, so that
 * input that nobody reads cannot hold them up. Each byte on it is a signal for
 * every process, or 0 to ask what those that use a GPU are waiting for.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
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

static bool read_all(int fd, void *data, size_t length)
{
	while (length) {
		ssize_t done = read(fd, data, length);

		if (done <= 0)
			return false;
		data += done;
		length -= done;
	}
	return true;
}

static void send_frame(int port, struct frame *frame, enum channel channel, size_t length)
{
	frame->header.channel = channel;
	frame->header.length = length;
	if (!write_all(port, frame, sizeof(frame->header) + length))
		err(FAILURE, "writing to the port");
}

static bool receive_frame(int port, struct frame *frame)
{
	if (!read_all(port, &frame->header, sizeof(frame->header)))
		return false;
	if (frame->header.length > CHUNK || frame->header.channel > STATUS)
		errx(FAILURE, "malformed frame");
	return read_all(port, frame->data, frame->header.length);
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
	int failure = 0;

	if (fork_input_process()) {
		/* A background job sees the end of its input, and is not stopped. */
		signal(SIGTTIN, SIG_IGN);
		while (forward(STDIN_FILENO, to_guest, INPUT))
			;
		send_frame(to_guest, &frame, INPUT, 0);
		_exit(0);
	}
	signal(SIGPIPE, SIG_IGN);
	while (receive_frame(from_guest, &frame)) {
		if (frame.header.channel == STATUS)
			return failure ?: frame.data[0];
		if (write_all(frame.header.channel, frame.data, frame.header.length) || failure)
			continue;
		/* The output has nowhere to go. scripts/vm ends the command in good order. */
		failure = errno == EPIPE ? 128 + SIGPIPE : FAILURE;
		if (failure == FAILURE)
			warn("writing the command's output");
		kill(getppid(), SIGPIPE);
	}
	return FAILURE;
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

struct guest {
	int port, signal_port, fds[3];
	bool terminal;
	/* The host has sent a signal, and waits for more than the command to end. */
	atomic_bool stopping;
};

static void *feed_input(void *argument)
{
	struct guest *guest = argument;
	struct frame frame;

	while (receive_frame(guest->port, &frame) && frame.header.length &&
	       write_all(guest->fds[INPUT], frame.data, frame.header.length))
		;
	if (!guest->terminal)
		close(guest->fds[INPUT]);
	return NULL;
}

static void explain_gpu_processes(int port)
{
	if (fork())
		return;
	dup2(port, STDOUT_FILENO);
	dup2(port, STDERR_FILENO);
	execl("/bin/sh", "sh", "-c",
	      "[ ! -d /sys/bus/pci/drivers/rkfd ] || /run/vm/bin/rkfd-smi why; echo done", NULL);
	_exit(FAILURE);
}

static void *pass_signals_on(void *argument)
{
	struct guest *guest = argument;
	uint8_t number;

	while (read_all(guest->signal_port, &number, 1)) {
		if (!number) {
			explain_gpu_processes(guest->signal_port);
			continue;
		}
		guest->stopping = true;
		kill(-1, number);
		kill(-1, SIGCONT);
		/* Now, in case the host has no time left to wait for the end. */
		sync();
	}
	return NULL;
}

static void start_thread(void *(*body)(void *), struct guest *guest)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, body, guest);
	if (errno)
		err(FAILURE, "pthread_create");
}

/* Forwards output and reaps orphans until the run is over. Returns the command's wait status. */
static int serve(struct guest *guest, pid_t command, int child_events)
{
	struct pollfd polled[3] = { { .fd = child_events, .events = POLLIN } };
	int result = -1;

	for (int i = OUTPUT; i <= ERRORS; i++)
		polled[i] = (struct pollfd){ .fd = guest->fds[i], .events = POLLIN };
	for (;;) {
		struct signalfd_siginfo event;
		int status;
		pid_t pid;

		while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
			if (pid == command && result < 0)
				result = status;
		if (result >= 0 && (!guest->stopping || pid < 0))
			return result;
		if (poll(polled, 3, -1) < 0)
			continue;
		if (polled[0].revents)
			read_all(child_events, &event, sizeof(event));
		for (int i = OUTPUT; i <= ERRORS; i++)
			if (polled[i].revents && !forward(guest->fds[i], guest->port, i))
				polled[i].fd = -1;
	}
}

static _Noreturn void run_guest(struct guest *guest, char **command)
{
	struct frame frame;
	sigset_t children;
	int status;
	pid_t pid;

	/* Until the host reads this, it may stop the machine without a word. */
	write_all(guest->signal_port, "ready\n", 6);
	pid = spawn(command, guest->terminal, guest->fds);
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	start_thread(feed_input, guest);
	start_thread(pass_signals_on, guest);

	status = serve(guest, pid, signalfd(-1, &children, SFD_CLOEXEC));
	for (int i = OUTPUT; i <= ERRORS; i++)
		drain(guest->fds[i], guest->port, i);
	/* A process left in the background may still have a shared file open. */
	sync();
	frame.data[0] = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	send_frame(guest->port, &frame, STATUS, 1);
	/* The host stops the machine once it has read that. */
	for (;;)
		pause();
}

int main(int argc, char **argv)
{
	if (argc == 4 && !strcmp(argv[1], "host"))
		return run_host(open_port(argv[2]), open_port(argv[3]));
	if (argc < 5 || getpid() != 1)
		errx(FAILURE, "usage: relay host TO FROM, or as process 1: relay pipes|terminal PORT PORT CMD...");
	run_guest(&(struct guest){ .port = open_port(argv[2]), .signal_port = open_port(argv[3]),
				   .terminal = !strcmp(argv[1], "terminal") }, argv + 4);
}
