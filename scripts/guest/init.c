// SPDX-License-Identifier: GPL-2.0
/*
 * The guest's process 1: mounts the host's directories and becomes the relay.
 *
 * /vm in the initramfs holds what scripts/vm made for this boot, and stays as
 * /run/vm. This is C because an emulated CPU takes 50 ms for each process that
 * a shell script would start.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/klog.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SYSLOG_ACTION_CONSOLE_LEVEL 8
#define LOGLEVEL_DEBUG 7

static int check(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static FILE *open_file(const char *path, const char *mode)
{
	FILE *file = fopen(path, mode);

	if (!file)
		err(1, "%s", path);
	return file;
}

static void append(const char *path, const char *text)
{
	FILE *file = open_file(path, "a");

	fputs(text, file);
	check(fclose(file), path);
}

static void make_directories(const char *path)
{
	for (const char *end = path; *end;) {
		char *prefix;

		end = strchrnul(end + 1, '/');
		prefix = strndup(path, end - path);
		if (mkdir(prefix, 0755) && errno != EEXIST)
			err(1, "%s", prefix);
		free(prefix);
	}
}

static void mount_at(const char *path, const char *type, const char *source, const char *options)
{
	make_directories(path);
	check(mount(source, path, type, 0, options), path);
}

/* Shares are written back late, and the relay syncs them: directio is 50 times slower. */
static void mount_host(const char *path, const char *tag, const char *mode)
{
	mount_at(path, "9p", tag,
		 strcmp(mode, "rw") ? "trans=virtio,msize=512000,cache=loose,ro" :
				      "trans=virtio,msize=512000,cache=mmap");
}

static void load_modules(void)
{
	glob_t found;

	glob("/modules/*", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		int fd = check(open(path, O_RDONLY), path);

		check(syscall(SYS_finit_module, fd, "", 0), path);
		close(fd);
	}
	globfree(&found);
}

/* The toolchain root, made writable by a layer in memory. */
static void switch_root(void)
{
	mount_host("/lower", "root", "ro");
	mount_at("/layers", "tmpfs", "layers", NULL);
	make_directories("/layers/upper");
	make_directories("/layers/work");
	mount_at("/new", "overlay", "root",
		 "lowerdir=/lower,upperdir=/layers/upper,workdir=/layers/work");
	mount_at("/new/run", "tmpfs", "tmpfs", "mode=755");
	make_directories("/new/run/vm");
	check(mount("/vm", "/new/run/vm", NULL, MS_BIND, NULL), "/run/vm");
	check(chdir("/new"), "/new");
	check(mount(".", "/", NULL, MS_MOVE, NULL), "moving the root");
	check(chroot("."), "chroot");
}

static void mount_file_systems(void)
{
	static const struct {
		const char *path, *type;
	} mounts[] = {
		{ "/proc", "proc" },
		{ "/sys", "sysfs" },
		{ "/sys/kernel/debug", "debugfs" },
		{ "/sys/kernel/tracing", "tracefs" },
		{ "/sys/fs/cgroup", "cgroup2" },
		{ "/dev", "devtmpfs" },
		{ "/dev/pts", "devpts" },
		{ "/dev/shm", "tmpfs" },
		{ "/tmp", "tmpfs" },
	};
	FILE *list = open_file("/run/vm/mounts", "r");
	char mode[5], source[PATH_MAX], path[PATH_MAX];

	for (size_t i = 0; i < sizeof(mounts) / sizeof(*mounts); i++)
		mount_at(mounts[i].path, mounts[i].type, mounts[i].type, NULL);
	while (fscanf(list, "%4s %4095[^\n] %4095[^\n]", mode, source, path) == 3) {
		if (strcmp(mode, "bind")) {
			mount_host(path, source, mode);
		} else {
			make_directories(path);
			check(mount(source, path, NULL, MS_BIND | MS_REC, NULL), path);
		}
	}
	fclose(list);
}

static void make_links(void)
{
	static const struct {
		const char *path, *target;
	} links[] = {
		{ "/dev/fd", "/proc/self/fd" },
		{ "/dev/stdin", "fd/0" },
		{ "/dev/stdout", "fd/1" },
		{ "/dev/stderr", "fd/2" },
	};

	for (size_t i = 0; i < sizeof(links) / sizeof(*links); i++)
		check(symlink(links[i].target, links[i].path), links[i].path);

	/* Mounts, because a package may have created either directory. */
	make_directories("/usr/lib/firmware");
	check(mount("/run/vm/firmware", "/usr/lib/firmware", NULL, MS_BIND, NULL), "firmware");
	make_directories("/usr/lib/modules");
	check(mount("/run/vm/modules", "/usr/lib/modules", NULL, MS_BIND, NULL), "modules");
}

/* Ports and their names come from the host at its own pace, numbered from 1. */
static void name_ports(int count)
{
	make_directories("/dev/virtio-ports");
	for (int number = 1; number <= count; number++) {
		char path[96], target[64], name[32];
		FILE *file;

		snprintf(path, sizeof(path), "/sys/class/virtio-ports/vport0p%d/name", number);
		while (access(path, F_OK))
			usleep(10000);
		file = open_file(path, "r");
		if (fscanf(file, "%31s", name) != 1)
			errx(1, "%s is empty", path);
		fclose(file);
		snprintf(target, sizeof(target), "../vport0p%d", number);
		snprintf(path, sizeof(path), "/dev/virtio-ports/%s", name);
		check(symlink(target, path), path);
	}
}

static void add_user(void)
{
	append("/etc/passwd", "user:x:1000:1000::/tmp:/bin/bash\n");
	append("/etc/group", "user:x:1000:\nrender:x:990:user\n");
	/* The checkout or the cache may lie below it. */
	check(chmod("/root", 0755), "/root");
}

static void start_loopback(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd = check(socket(AF_UNIX, SOCK_DGRAM, 0), "socket");

	check(ioctl(fd, SIOCSIFFLAGS, &request), "lo");
	close(fd);
	append("/etc/hosts", "127.0.0.1 localhost rkfd\n");
}

static void read_environment(void)
{
	FILE *file = open_file("/run/vm/environment", "r");
	char *entry = NULL;
	size_t size;

	clearenv();
	while (getdelim(&entry, &size, '\0', file) > 0)
		putenv(strdup(entry));
	free(entry);
	fclose(file);
}

int main(void)
{
	load_modules();
	switch_root();
	mount_file_systems();
	make_links();
	read_environment();
	name_ports(2 + atoi(getenv("RKFD_GPUS")));
	add_user();
	start_loopback();
	/* The boot was quiet; from here on the host's log gets every message. */
	klogctl(SYSLOG_ACTION_CONSOLE_LEVEL, NULL, LOGLEVEL_DEBUG);

	execl("/run/vm/relay", "relay", getenv("RKFD_STREAMS"), "/dev/virtio-ports/stdio",
	      "/dev/virtio-ports/signals", "/bin/sh", "/run/vm/start", NULL);
	err(1, "/run/vm/relay");
}
