/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RKFD_SHIM_H
#define RKFD_SHIM_H

#include <linux/compiler.h>

/* A shim is called only from Rust, which holds its one declaration. */
__diag_ignore_all("-Wmissing-prototypes", "declared in Rust");
__diag_ignore_all("-Wmissing-declarations", "declared in Rust");

#define shim __visible

#endif
