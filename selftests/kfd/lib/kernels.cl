// SPDX-License-Identifier: GPL-2.0
/*
 * The GPU kernels of all selftests. Each argument is 64 bits wide, so that one
 * launcher serves them all.
 */
#include "kernels.h"

#define KERNEL kernel __attribute__((reqd_work_group_size(KT_WORKGROUP, 1, 1))) void

static uint lane(void)
{
	return __builtin_amdgcn_workitem_id_x();
}

static uint item(void)
{
	return __builtin_amdgcn_workgroup_id_x() * KT_WORKGROUP + lane();
}

static void count_workgroup(global uint *counter)
{
	if (lane() == 0)
		__atomic_fetch_add(counter, 1, __ATOMIC_SEQ_CST);
}

static bool released(global struct kt_control *control)
{
	return __atomic_load_n(&control->release, __ATOMIC_ACQUIRE);
}

static void await_release(global struct kt_control *control)
{
	count_workgroup(&control->started);
	while (!released(control)) {
		count_workgroup(&control->beats);
		__builtin_amdgcn_s_sleep(127);
	}
}

KERNEL copy(global uint *to, global const uint *from, ulong words)
{
	if (item() < words)
		to[item()] = from[item()];
}

/* Copies once the host allows it. */
KERNEL gated_copy(global uint *to, global const uint *from, ulong words,
		  global struct kt_control *control)
{
	await_release(control);
	if (item() < words)
		to[item()] = from[item()];
	count_workgroup(&control->finished);
}

KERNEL fill(global uint *to, ulong value, ulong words)
{
	if (item() < words)
		to[item()] = value;
}

/* Adds one for each workgroup, which shows a dispatch that ran twice. */
KERNEL increment(global uint *counter)
{
	count_workgroup(counter);
}

KERNEL spin(global struct kt_control *control)
{
	await_release(control);
	count_workgroup(&control->finished);
}

/* A fixed amount of work: steps each work-item's index @turns times. */
KERNEL count(global uint *to, ulong turns)
{
	uint state = item();

	for (uint turn = 0; turn < (uint)turns; turn++)
		state = kt_step(state);
	to[item()] = state;
}

/* Like "spin", but with live state that shows a turn lost or replayed. */
KERNEL churn(global struct kt_control *control, global struct kt_churn *result)
{
	local volatile uint lds[KT_WORKGROUP];
	uint state = item(), turns = 0;

	lds[lane()] = ~item();
	count_workgroup(&control->started);
	while (!released(control)) {
		state = kt_step(state);
		lds[lane()] = kt_step(lds[lane()]);
		turns++;
		count_workgroup(&control->beats);
		__builtin_amdgcn_s_sleep(127);
	}
	result[item()] = (struct kt_churn){ turns, state, lds[lane()] };
	count_workgroup(&control->finished);
}

/* Each work-item adds one to a random word in each turn, until the host ends that. */
KERNEL scatter(global struct kt_control *control, global uint *words, ulong count)
{
	uint state = kt_step(item() << 20);

	while (!released(control)) {
		state = kt_step(state);
		__atomic_fetch_add(&words[(state >> 4) % (uint)count], 1, __ATOMIC_RELAXED);
		count_workgroup(&control->beats);
		__builtin_amdgcn_s_sleep(127);
	}
}

/* Stores the number of the compute unit that ran each workgroup, and above that of its XCC. */
KERNEL where(global uint *to)
{
	uint unit_and_engine, xcc = 0;

	__asm__ volatile("s_getreg_b32 %0, hwreg(HW_REG_HW_ID, 8, 8)" : "=s"(unit_and_engine));
#ifdef __gfx942__
	__asm__ volatile("s_getreg_b32 %0, hwreg(HW_REG_XCC_ID, 0, 4)" : "=s"(xcc));
#endif
	to[__builtin_amdgcn_workgroup_id_x()] = xcc << 8 | unit_and_engine;
}

KERNEL trap(void)
{
	__asm__ volatile("s_trap 2");
}

/* Stores twice what v7 holds after the breakpoint. */
KERNEL breakpoint(global uint *to)
{
	uint twice;

	__asm__ volatile("v_mov_b32 v7, 1\n s_trap 1\n v_add_u32 v7, v7, v7\n v_mov_b32 %0, v7"
			 : "=v"(twice) : : "v7");
	to[item()] = twice;
}

KERNEL reciprocal(global float *to, ulong bits)
{
	to[item()] = __builtin_amdgcn_rcpf(as_float((uint)bits));
}

/* No kernel, but a runtime's trap handler. It reports a trap, and halts the wave behind it. */
KERNEL trap_handler(void)
{
	__asm__ volatile("s_mov_b64 ttmp[2:3], exec\n"
			 "s_mov_b32 exec_lo, 0x80000000\n"
			 "s_sendmsg sendmsg(MSG_GET_DOORBELL)\n"
			 "1: s_bitcmp1_b32 exec_lo, 31\n"
			 "s_cbranch_scc1 1b\n"
			 "s_mov_b32 ttmp14, m0\n"
			 "s_and_b32 m0, exec_lo, 0x3ff\n"
			 "s_bitset1_b32 m0, 11\n"
			 "s_mov_b64 exec, ttmp[2:3]\n"
			 "s_sendmsg sendmsg(MSG_INTERRUPT)\n"
			 "s_waitcnt lgkmcnt(0)\n"
			 "s_mov_b32 m0, ttmp14\n"
			 "s_and_b32 ttmp2, ttmp1, 0xff0000\n"
			 "s_cselect_b32 ttmp2, 4, 0\n"
			 "s_and_b32 ttmp1, ttmp1, 0xffff\n"
			 "s_add_u32 ttmp0, ttmp0, ttmp2\n"
			 "s_addc_u32 ttmp1, ttmp1, 0\n"
			 "s_bitset1_b32 ttmp12, 13\n"
			 "s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12\n"
			 "s_rfe_b64 ttmp[0:1]");
}

/* Each wave executes what KT_COUNTED_* say. @to has a word for each lane. */
KERNEL counted(global uint *to)
{
	__asm__ volatile("s_load_dwordx2 s[10:11], %0, 0\n"
			 "s_mov_b32 s12, 10\n"
			 "v_lshlrev_b32 v1, 7, v0\n"
			 "v_lshlrev_b32 v2, 2, v0\n"
			 "s_waitcnt lgkmcnt(0)\n"
			 "1: v_add_f32 v3, 1.0, v0\n"
			 "s_sub_u32 s12, s12, 1\n"
			 "s_cmp_lg_u32 s12, 0\n"
			 "s_cbranch_scc1 1b\n"
			 "ds_write_b32 v1, v0\n"
			 "global_load_dword v3, v2, s[10:11]\n"
			 "s_mov_b64 exec, 0xff\n"
			 "v_mov_b32 v4, 0\n"
			 "global_store_dword v2, v4, s[10:11]\n"
			 "s_endpgm"
			 :: "s"(__builtin_amdgcn_kernarg_segment_ptr())
			 : "s10", "s11", "s12", "v0", "v1", "v2", "v3", "v4");
}

/* Runs two loops in turn, with 3 and 1 times @turns turns of 8 instructions, and says where they are. */
KERNEL two_loops(global struct kt_loops *loops, ulong turns)
{
	ulong bounds[3];
	uint left = 3 * turns;

#define LOOP "1: v_nop\nv_nop\nv_nop\nv_nop\nv_nop\ns_sub_u32 %3, %3, 1\ns_cmp_lg_u32 %3, 0\ns_cbranch_scc1 1b\n"
	__asm__ volatile("s_getpc_b64 %0\n" LOOP "s_mov_b32 %3, %4\ns_getpc_b64 %1\n" LOOP "s_getpc_b64 %2"
			 : "=&s"(bounds[0]), "=&s"(bounds[1]), "=&s"(bounds[2]), "+&s"(left)
			 : "s"((uint)turns) : "scc");
	for (int i = 0; i < 3; i++)
		loops->bounds[i] = bounds[i];
}

/* No kernel, but a trap handler that adds the wave's PC to the struct kt_samples of its data. */
KERNEL sampling_handler(void)
{
	__asm__ volatile("s_mov_b32 ttmp2, 8\n"
			 "s_atomic_add ttmp2, ttmp[14:15], 0 glc\n"
			 "s_waitcnt lgkmcnt(0)\n"
			 "s_and_b32 ttmp2, ttmp2, %0\n"
			 "s_add_u32 ttmp2, ttmp2, 8\n"
			 "s_and_b32 ttmp1, ttmp1, 0xffff\n"
			 "s_store_dwordx2 ttmp[0:1], ttmp[14:15], ttmp2 glc\n"
			 "s_waitcnt lgkmcnt(0)\n"
			 "s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12\n"
			 "s_rfe_b64 ttmp[0:1]" :: "n"(8 * KT_SAMPLES - 1));
}

KERNEL illegal(void)
{
	/* SOPP with the last opcode, which no chip defines. */
	__asm__ volatile(".long 0xbfff0000");
}

/* Stores the sum of item + i for i below @words, by way of scratch memory. */
#define SCRATCH_KERNEL(name, capacity)				\
KERNEL name(global uint *to, ulong words)			\
{								\
	volatile uint cells[capacity];				\
	uint sum = 0;						\
								\
	for (uint i = 0; i < (uint)words; i++)			\
		cells[i * (capacity / (uint)words)] = item() + i; \
	for (uint i = 0; i < (uint)words; i++)			\
		sum += cells[i * (capacity / (uint)words)];	\
	to[item()] = sum;					\
}

SCRATCH_KERNEL(scratch_256, 64)
SCRATCH_KERNEL(scratch_4k, 1024)
SCRATCH_KERNEL(scratch_32k, 8192)
