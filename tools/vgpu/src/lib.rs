// SPDX-License-Identifier: GPL-2.0

//! A register-level model of an AMD gfx90a GPU.
