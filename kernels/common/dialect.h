// The kernels are OpenCL C 1.2. With this header, NVRTC compiles the same files as CUDA C++.
//
//   THREADS   work-items in a group
//
// Four things must be written in the way that both languages take:
//
//   SHARED T x;             a variable in local memory; `local` is only for pointers
//   LARGE_SHARED(T, x);     the same, if it may pass 40 KiB. One to a kernel, after RESERVE_SHARED(T) in its file
//   make_float2(x, y)       since in C++, (float2)(x, y) is a comma expression
//   (long)1                 since 1L has 32 bits on Windows
#define ALIGNED __attribute__((aligned(16)))

#ifndef __CUDACC__
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#if THREADS == 1  // the hint spares a CPU compiler from vectorising across work-items that do not exist
#define KERNEL kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float4))) void
#else
#define KERNEL kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#endif
#define INLINE static inline __attribute__((always_inline))
#define SHARED local
#define RESERVE_SHARED(Type)
#define LARGE_SHARED(Type, name) local Type name
#define make_float2(x, y) ((float2)(x, y))
#define make_double2(x, y) ((double2)(x, y))

// For PTX, which takes and gives addresses without their space.
#define shared_address(pointer) ((uint)(size_t)(pointer))
#define ASSUME_GLOBAL(pointer)

#else
#undef __global__  // it expands to the word `global`
#define KERNEL extern "C" __attribute__((__global__)) void __launch_bounds__(THREADS)
#define INLINE static __device__ __forceinline__
#define SHARED __shared__
#define shared_address(pointer) ((uint)__cvta_generic_to_shared(pointer))
#define ASSUME_GLOBAL(pointer) __builtin_assume(__isGlobal(pointer))

// Static shared memory ends at 48 KiB. The host takes the size of the dynamic kind from `shared_vectors`.
#define IS_DYNAMIC(Type) (sizeof(Type) > 40 * 1024)
#define RESERVE_SHARED(Type) __device__ char shared_vectors[1 + IS_DYNAMIC(Type) * sizeof(Type) / 16];
#define LARGE_SHARED(Type, name) Type &name = large_shared<Type>()
template <class Type> INLINE Type &large_shared() {
    if constexpr (IS_DYNAMIC(Type)) {
        extern __shared__ uint4 vectors[];
        return *(Type *)vectors;
    } else {
        __shared__ Type storage;
        return storage;
    }
}

#define global
#define local
#define restrict __restrict__
#define __asm__ asm
#define long long long
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define INT_MAX 0x7fffffff
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffu
#define FLT_EPSILON 0x1p-23f
#define DBL_EPSILON 0x1p-52
#define FLT_MIN 0x1p-126f
#define DBL_MIN 0x1p-1022
#define INFINITY as_float(0x7f800000)
#define NAN as_float(0x7fffffff)

#define get_local_id(axis) threadIdx.x
#define get_group_id(axis) blockIdx.x
#define barrier(flags) __syncthreads()
#define mem_fence(flags) __threadfence_block()
#define atomic_add atomicAdd
#define atomic_or atomicOr
#define atomic_max atomicMax
#define atomic_xchg atomicExch
#define atomic_cmpxchg atomicCAS
#define atom_add atomicAdd
#define atom_xchg atomicExch

#define as_uint __float_as_uint
#define as_float __uint_as_float
#define as_ulong(x) ((ulong)__double_as_longlong(x))
#define as_double __longlong_as_double
#define clz __clz
#define popcount __popc
INLINE ulong upsample(uint high, uint low) { return (ulong)high << 32 | low; }
template <class Type> INLINE Type clamp(Type x, Type low, Type high) { return min(max(x, low), high); }

#define VECTOR_ARITHMETIC(T)                                                                  \
    INLINE T##2 operator-(T##2 a) { return {-a.x, -a.y}; }                                    \
    INLINE T##2 operator+(T##2 a, T##2 b) { return {a.x + b.x, a.y + b.y}; }                  \
    INLINE T##2 operator-(T##2 a, T##2 b) { return {a.x - b.x, a.y - b.y}; }                  \
    INLINE T##2 operator*(T##2 a, T b) { return {a.x * b, a.y * b}; }                         \
    INLINE T##2 operator*(T a, T##2 b) { return b * a; }                                      \
    INLINE T##2 operator/(T##2 a, T b) { return {a.x / b, a.y / b}; }                         \
    INLINE void operator+=(T##2 &a, T##2 b) { a = a + b; }                                    \
    INLINE void operator-=(T##2 &a, T##2 b) { a = a - b; }                                    \
    INLINE void operator*=(T##2 &a, T b) { a = a * b; }                                       \
    INLINE T##2 ldexp(T##2 a, int power) { return {ldexp(a.x, power), ldexp(a.y, power)}; }
VECTOR_ARITHMETIC(float)
VECTOR_ARITHMETIC(double)
#endif
