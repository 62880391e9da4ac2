// SPDX-License-Identifier: GPL-2.0
/* Holds each test to the VM faults that it asked for. The model counts them, under any driver. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kt.h"

/* Shared with all processes of the running test. */
static bool *allowed;
static uint64_t faults_before;

/* The ports, unlike the topology, still list a GPU that the driver has lost. */
static uint64_t count_faults(void)
{
	uint64_t faults = 0;
	glob_t ports = {};

	glob("/dev/virtio-ports/vgpu[0-9]", 0, NULL, &ports);
	for (unsigned int gpu = 0; gpu < ports.gl_pathc; gpu++)
		faults += kt_model_counter(gpu, "vm_faults");
	globfree(&ports);
	return faults;
}

/* selftests/runner/no-vm-faults checks the whole boot, and must not count these. */
static void excuse(uint64_t faults)
{
	const char *ledger = getenv("KT_VM_FAULT_LEDGER");
	int fd;

	if (!ledger || !faults)
		return;
	fd = open(ledger, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (fd < 0 || dprintf(fd, "%lu\n", faults) < 0)
		kt_die("%s: %m", ledger);
	close(fd);
}

void kt_allow_vm_faults(void)
{
	if (!allowed)
		kt_die("only a test of the harness can allow VM faults");
	KT_STORE(*allowed, true);
}

void kt_vm_faults_begin(void)
{
	allowed = kt_shared(sizeof(*allowed));
	faults_before = count_faults();
}

uint64_t kt_vm_faults_end(void)
{
	uint64_t faults = count_faults() - faults_before;

	if (!KT_LOAD(*allowed))
		return faults;
	excuse(faults);
	return 0;
}
