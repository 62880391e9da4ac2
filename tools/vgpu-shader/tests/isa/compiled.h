// SPDX-License-Identifier: GPL-2.0
/* What the random kernels of compiled.rs build on. It is both C and OpenCL C. */

#pragma clang fp contract(off)

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long i64;
typedef unsigned long u64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
typedef u16 u16x2 __attribute__((ext_vector_type(2)));
typedef f16 f16x2 __attribute__((ext_vector_type(2)));
typedef f32 f32x2 __attribute__((ext_vector_type(2)));

#define BITS(from, to, value) (((union { from in; to out; }){ .in = (value) }).out)

/* C leaves open which NaN comes out, and which zero is the smaller. */
#define SETTLE(type, value) ({ type settled = (value); settled == settled ? settled : (type)1.5; })
#define NONZERO(type, value) ({ type nonzero = SETTLE(type, value); nonzero != 0 ? nonzero : (type)0; })

/* Converting a value that is out of range is undefined. */
#define WITHIN(type, value, low, high) ({ type within = (value); within > low && within < high ? within : (type)7; })

#ifdef __AMDGCN__
#define GLOBAL global
#define ENTRY(name)								\
	kernel void name(global u64 *out, global const u64 *in)			\
	{									\
		u32 item = __builtin_amdgcn_workitem_id_x();			\
		name##_item(out + VALUES * item, in + VALUES * item, in);	\
	}
#else
#define GLOBAL
#define ENTRY(name)									\
	void name(u64 *out, const u64 *in)						\
	{										\
		for (u32 item = 0; item < ITEMS; item++)				\
			name##_item(out + VALUES * item, in + VALUES * item, in);	\
	}
#endif

#define ITEM(name) \
	static void name##_item(GLOBAL u64 *out, GLOBAL const u64 *in, GLOBAL const u64 *shared)

/* A real call, with a stack frame. */
static __attribute__((noinline)) u64 called(u64 a, u32 b)
{
	volatile u8 bytes[16];

	for (int i = 0; i < 16; i++)
		bytes[i] = a >> 4 * i;
	return a * bytes[b % 16] + b;
}
