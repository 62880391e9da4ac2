# SPDX-License-Identifier: GPL-2.0
# The tool that ./run needs, built into $(O).

$(O)/select_rocblas: select_rocblas.c
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -Werror -o $@ $<
