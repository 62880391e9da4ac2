/* SPDX-License-Identifier: GPL-2.0 */
/* The debug kernel's failing allocations. */
#ifndef KT_INJECT_H
#define KT_INJECT_H

/*
 * Makes a thread's fail-nth and make-it-fail work on all kinds of allocation, or on those that are
 * made below the kernel's function @only_below and not below @not_below. Either may be NULL.
 */
void kt_inject_setup(const char *only_below, const char *not_below);

#endif
