// SPDX-License-Identifier: GPL-2.0

mod aql;
mod hardware;
mod ids;
mod sched;
