// Macros for the attributes and pragmas that differ between nvcc and a host compiler.
#pragma once

#ifdef __CUDACC__
#define TESSAR_INLINE __host__ __device__ __forceinline__
#define TESSAR_DEVICE __device__ __forceinline__
#else
#define TESSAR_INLINE inline __attribute__((always_inline))
#define TESSAR_DEVICE inline
#endif

// Unrolls a loop whose length is a constant, so that the arrays it indexes stay in registers.
#ifdef __CUDA_ARCH__
#define TESSAR_UNROLL _Pragma("unroll")
#elif __CUDACC__
#define TESSAR_UNROLL
#else
#define TESSAR_UNROLL _Pragma("GCC unroll 16")
#endif

// Partly unrolls a GPU loop of any length, so that several loads are in flight before the first
// use.
#ifdef __CUDA_ARCH__
#define TESSAR_UNROLL_LOADS _Pragma("unroll 4")
#else
#define TESSAR_UNROLL_LOADS
#endif

// Declares that the iterations of a CPU loop are independent, so that it vectorizes.
#ifdef __clang__
#define TESSAR_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define TESSAR_UNROLL_VECTORS
#else
#define TESSAR_INDEPENDENT _Pragma("GCC ivdep")
#define TESSAR_UNROLL_VECTORS _Pragma("GCC unroll 4")
#endif
