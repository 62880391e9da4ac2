/* SPDX-License-Identifier: GPL-2.0 */
/* For tests that take a GPU away and bring it back. */
#ifndef KT_PCI_H
#define KT_PCI_H

#include "kt.h"

struct kt_pci {
	char name[16];
};

/* The PCI address of the @index'th GPU, which has to be bound. */
struct kt_pci kt_pci(unsigned int index);
int kt_unbind(const struct kt_pci *pci);
int kt_bind(const struct kt_pci *pci);
/* Takes the function off the bus, and finds all functions again. */
int kt_pci_remove(const struct kt_pci *pci);
int kt_pci_rescan(void);

/* Has a new process copy through the VRAM of the @index'th GPU. Returns 0 if the copy is right. */
int kt_gpu_works(unsigned int index);

#endif
