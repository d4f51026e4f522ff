/* Brook's host vectors, for plain C files that share data with a .br file. Host code in a .br or
 * .sk file has them already. */
#ifndef BROOK_VECTOR_DATA_TYPE_H
#define BROOK_VECTOR_DATA_TYPE_H

#include "../sk.h"

/* Macros rather than typedefs, so that `struct float4` works too. */
#define char2 sk_char2
#define char3 sk_char3
#define char4 sk_char4
#define uchar2 sk_uchar2
#define uchar3 sk_uchar3
#define uchar4 sk_uchar4
#define short2 sk_short2
#define short3 sk_short3
#define short4 sk_short4
#define ushort2 sk_ushort2
#define ushort3 sk_ushort3
#define ushort4 sk_ushort4
#define int2 sk_int2
#define int3 sk_int3
#define int4 sk_int4
#define uint2 sk_uint2
#define uint3 sk_uint3
#define uint4 sk_uint4
#define float2 sk_float2
#define float3 sk_float3
#define float4 sk_float4
#define double2 sk_double2
#define double3 sk_double3
#define double4 sk_double4
#define fixed2 sk_fixed2
#define fixed3 sk_fixed3
#define fixed4 sk_fixed4
#define shortfixed2 sk_shortfixed2
#define shortfixed3 sk_shortfixed3
#define shortfixed4 sk_shortfixed4

typedef sk_fixed fixed;
typedef sk_shortfixed shortfixed;

#endif
