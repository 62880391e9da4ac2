// SPDX-License-Identifier: GPL-2.0
/* Defines the trace events, each with a function for Rust to call. */

#include <linux/sched.h>

#define CREATE_TRACE_POINTS
#define CREATE_RUST_TRACE_POINTS
#include "trace.h"
