// SPDX-License-Identifier: GPL-2.0
/*
 * As corpus.h says. Each kernel runs as 4 groups of 256, on a buffer of 1,000 words that is
 * cleared and another that is not.
 */
#define CASE(name) kernel void name(global int *cleared, global int *fresh, int id_limit)
#define ID get_global_id(0)
#define LOCAL_ID get_local_id(0)

CASE(unguarded)
{
	if (BUG || ID < id_limit)
		fresh[ID] = 1; // BUG out-of-bounds
}

CASE(halo)
{
	volatile local int tile[256 + !BUG];

	tile[LOCAL_ID + 1] = 1; // BUG out-of-bounds
}

CASE(accumulate)
{
	if (ID < id_limit)
		cleared[ID] = (BUG ? fresh : cleared)[ID] + 1; // BUG uninitialised
}

CASE(partial_tile)
{
	local int tile[256];

	if (!BUG || LOCAL_ID < 100)
		tile[LOCAL_ID] = LOCAL_ID;
	barrier(CLK_LOCAL_MEM_FENCE);
	if (ID < id_limit)
		fresh[ID] = tile[255 - LOCAL_ID] * 3; // BUG uninitialised
}

CASE(reverse)
{
	volatile local int tile[256];

	tile[LOCAL_ID] = 0;
	barrier(CLK_LOCAL_MEM_FENCE);
	tile[LOCAL_ID] = LOCAL_ID + 1; // BUG race
	if (!BUG)
		barrier(CLK_LOCAL_MEM_FENCE);
	if (ID < id_limit)
		fresh[ID] = tile[255 - LOCAL_ID];
}

CASE(count_groups)
{
	if (LOCAL_ID == 0 && BUG)
		cleared[0] += 1; // BUG race
	else if (LOCAL_ID == 0)
		atomic_inc(cleared);
}

CASE(early_return)
{
	if (BUG && ID >= id_limit)
		return;
	barrier(CLK_GLOBAL_MEM_FENCE); // BUG divergent-barrier
	if (ID < id_limit)
		fresh[ID] = 1;
}
