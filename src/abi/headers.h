/* SPDX-License-Identifier: GPL-2.0 */
/* The headers that bindgen turns into the `abi` module. */

#include <drm/amdgpu_drm.h>
#include <rkfd.h>
