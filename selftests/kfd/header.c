// SPDX-License-Identifier: GPL-2.0
/*
 * Compiled as C and as C++, and never run: the uapi header stands alone in both,
 * and its ioctl numbers, which include the sizes of their structures, stay put.
 */
#include <rkfd.h>

#include <assert.h>

static_assert(RKFD_IOC_QUERY == 0xc0184bc0, "the ABI has changed");
static_assert(RKFD_IOC_SET_SIGNAL_PAGE == 0x40104bc1, "the ABI has changed");
static_assert(RKFD_IOC_EVENT_FD == 0xc0184bc2, "the ABI has changed");
static_assert(RKFD_IOC_CANCEL_DISPATCH == 0xc0284bc8, "the ABI has changed");
static_assert(AMDKFD_IOC_IPC_IMPORT_HANDLE == 0xc0304b80, "the ABI has changed");
static_assert(AMDKFD_IOC_IPC_EXPORT_HANDLE == 0xc0204b81, "the ABI has changed");
