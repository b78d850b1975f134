/* Vector types, and the primitives that Cython cannot spell. Only this file knows an instruction
 * set. setup.py defines VECTOR_BYTES (16, 32 or 64) and REAL_BYTES (4 or 8). */
#pragma once
#include <float.h>
#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
/* Kernels get a loop for each tile size and metric by passing constants to `cdef inline`
 * functions, so that must be an order, not a hint. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline, unused))
#define LANES (VECTOR_BYTES / REAL_BYTES)
#define WIDE_LANES (VECTOR_BYTES / 8)
#define REGISTERS (VECTOR_BYTES == 64 ? 32 : 16) /* that tiles are sized for */
#define FOR_LANES(count) for (int lane = 0; lane < (count); lane++)

#if REAL_BYTES == 4
typedef float real;
typedef int32_t lane_int;
typedef uint32_t lane_uint;
#define BY_REAL(single, twice) single
#else
typedef double real;
typedef int64_t lane_int;
typedef uint64_t lane_uint;
#define BY_REAL(single, twice) twice
#endif
#define REAL_EPSILON BY_REAL(FLT_EPSILON, DBL_EPSILON)
#define REAL_MIN BY_REAL(FLT_MIN, DBL_MIN)
#define REAL_MAX BY_REAL(FLT_MAX, DBL_MAX)

/* Aligned as their elements only, so that any array may be read through a vector pointer. */
#define VECTOR(element, bytes) \
    element __attribute__((vector_size(bytes), aligned(sizeof(element)), may_alias))
typedef VECTOR(real, VECTOR_BYTES) vec;
typedef VECTOR(lane_int, VECTOR_BYTES) mask;
typedef VECTOR(lane_uint, VECTOR_BYTES) vec_bits;
typedef VECTOR(double, VECTOR_BYTES) wide;
typedef VECTOR(real, WIDE_LANES * REAL_BYTES) narrow;

/* 0: baseline, 1: AVX2 with FMA, 2: AVX-512 with VNNI. The builtin also asks the operating system. */
static int probe_cpu(void) {
#ifdef __x86_64__
#define HAS __builtin_cpu_supports
    if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))) return 0;
    if (!(HAS("avx512f") && HAS("avx512dq") && HAS("avx512bw") && HAS("avx512vl"))) return 1;
    return HAS("avx512vnni") ? 2 : 1;
#else
    return 0;
#endif
}

/* The x86 intrinsic of this width, and its integer type. Without one, generic code stands in. */
#if defined(__AVX512F__) && VECTOR_BYTES == 64
#define X86(name) _mm512_##name
#define X86_BYTES 64
typedef __m512i x86_words;
#elif defined(__AVX2__) && VECTOR_BYTES == 32
#define X86(name) _mm256_##name
#define X86_BYTES 32
typedef __m256i x86_words;
#elif defined(__SSE2__) && VECTOR_BYTES == 16
#define X86(name) _mm_##name
#define X86_BYTES 16
typedef __m128i x86_words;
#else
#define X86_BYTES 0
#endif
#define NATIVE(name) BY_REAL(X86(name##_ps), X86(name##_pd))
#define ON_WORDS(name, a, b) X86(name)((x86_words)(a), (x86_words)(b))

INLINE vec splat(real x) { return x - (vec){0}; }
INLINE vec load(const real *p) { return *(const vec *)p; }
INLINE void store(real *p, vec x) { *(vec *)p = x; }
INLINE real lane_of(vec x, int lane) { return x[lane]; }
INLINE void prefetch(const void *p) { __builtin_prefetch(p); }

INLINE mask less(vec a, vec b) { return (mask)(a < b); }
INLINE mask less_equal(vec a, vec b) { return (mask)(a <= b); }
INLINE mask equal(vec a, vec b) { return (mask)(a == b); }
INLINE vec choose(mask m, vec yes, vec no) { return (vec)((m & (mask)yes) | (~m & (mask)no)); }
INLINE vec vabs(vec x) { return (vec)((mask)x & ~(mask)splat(-0.0)); }
INLINE mask shift_left(mask x, int bits) { return (mask)((vec_bits)x << bits); }
INLINE int count_bits(uint64_t bits) { return __builtin_popcountll(bits); }
INLINE int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }

/* vmin and vmax give b where either is NaN. */
#if X86_BYTES
INLINE vec vmin(vec a, vec b) { return NATIVE(min)(a, b); }
INLINE vec vmax(vec a, vec b) { return NATIVE(max)(a, b); }
INLINE vec vsqrt(vec x) { return NATIVE(sqrt)(x); }
#else
INLINE vec vmin(vec a, vec b) { return choose(less(a, b), a, b); }
INLINE vec vmax(vec a, vec b) { return choose(less(b, a), a, b); }
INLINE vec vsqrt(vec x) {
    FOR_LANES(LANES) x[lane] = BY_REAL(__builtin_sqrtf, __builtin_sqrt)(x[lane]);
    return x;
}
#endif

/* SIGNS(x, 32, ps) or (x, 64, pd): bit i is the sign of element i. */
#if X86_BYTES == 64
#define SIGNS(x, bits, type) _mm512_movepi##bits##_mask((x86_words)(x))
#elif X86_BYTES
#define SIGNS(x, bits, type) X86(movemask_##type)((__typeof__(X86(setzero_##type)()))(x))
#else
#define SIGNS(x, bits, type) ({ \
    unsigned signs = 0; \
    FOR_LANES(8 * VECTOR_BYTES / bits) signs |= (unsigned)((x)[lane] < 0) << lane; \
    signs; })
#endif
INLINE unsigned mask_bits(mask m) { return BY_REAL(SIGNS(m, 32, ps), SIGNS(m, 64, pd)); }

/* x, computed here and now: GCC would reload it at each use, or finish one chain before the next. */
INLINE vec in_register(vec x) {
#if X86_BYTES
    __asm__ volatile("" : "+v"(x));
#endif
    return x;
}

/* SHUFFLE(a, b, F, s): lane i is element F(i, s) of a followed by b. FOR_STRIDES: each power of
 * two below LANES. */
#define LIST2(F, s, i) F((i), s), F((i + 1), s)
#define LIST4(F, s, i) LIST2(F, s, i), LIST2(F, s, i + 2)
#define LIST8(F, s, i) LIST4(F, s, i), LIST4(F, s, i + 4)
#if LANES == 2
#define LIST(F, s) LIST2(F, s, 0)
#define FOR_STRIDES(DO) DO(1)
#elif LANES == 4
#define LIST(F, s) LIST4(F, s, 0)
#define FOR_STRIDES(DO) DO(2) DO(1)
#elif LANES == 8
#define LIST(F, s) LIST8(F, s, 0)
#define FOR_STRIDES(DO) DO(4) DO(2) DO(1)
#else
#define LIST(F, s) LIST8(F, s, 0), LIST8(F, s, 8)
#define FOR_STRIDES(DO) DO(8) DO(4) DO(2) DO(1)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, F, s) __builtin_shufflevector(a, b, LIST(F, s))
#else
#define SHUFFLE(a, b, F, s) __builtin_shuffle(a, b, (mask){LIST(F, s)})
#endif

#define LANE_NUMBER(i, s) i
INLINE mask lane_numbers(lane_int first) { return (mask){LIST(LANE_NUMBER, 0)} + first; }

/* The first `count` lanes, then zeros. Nothing beyond them is read. */
INLINE vec load_first(const real *p, int count) {
#if X86_BYTES == 64
    return NATIVE(maskz_loadu)((1u << count) - 1, p);
#elif X86_BYTES == 32
    return NATIVE(maskload)(p, (x86_words)(lane_numbers(0) < count));
#else
    vec x = {0};
    FOR_LANES(LANES) if (lane < count) x[lane] = p[lane];
    return x;
#endif
}

#define PARTNER(i, s) (i ^ s)
#define FOLD_SUM(s) x = x + SHUFFLE(x, x, PARTNER, s);
#define FOLD_MIN(s) x = vmin(x, SHUFFLE(x, x, PARTNER, s));
#define FOLD_MAX(s) x = vmax(x, SHUFFLE(x, x, PARTNER, s));
INLINE real sum_lanes(vec x) { FOR_STRIDES(FOLD_SUM) return x[0]; }
INLINE real min_lanes(vec x) { FOR_STRIDES(FOLD_MIN) return x[0]; }
INLINE real max_lanes(vec x) { FOR_STRIDES(FOLD_MAX) return x[0]; }

/* Transpose LANES vectors in place, by swapping off-diagonal s x s blocks for each stride s. */
#define UPPER(i, s) (i & s ? LANES + i - s : i)
#define LOWER(i, s) (i & s ? LANES + i : i + s)
#define SWAP_BLOCKS(s)                             \
    _Pragma("GCC unroll 16") FOR_LANES(LANES) if (!(lane & s)) { \
        vec a = rows[lane], b = rows[lane + s];    \
        rows[lane] = SHUFFLE(a, b, UPPER, s);      \
        rows[lane + s] = SHUFFLE(a, b, LOWER, s);  \
    }
INLINE void transpose_lanes(vec *rows) { FOR_STRIDES(SWAP_BLOCKS) }

/* Lane i is the sum of rows[i]: the same swaps, halving the vectors each time. Spoils `rows`. */
#define ADD_BLOCKS(s)                                                     \
    _Pragma("GCC unroll 8") FOR_LANES(s) {                                \
        vec a = rows[lane], b = rows[lane + s];                           \
        rows[lane] = SHUFFLE(a, b, UPPER, s) + SHUFFLE(a, b, LOWER, s);   \
    }
INLINE vec sum_each(vec *rows) { FOR_STRIDES(ADD_BLOCKS) return rows[0]; }

/* Doubles whatever real is, for sums that must not lose digits. */
INLINE wide splat_wide(double x) { return x - (wide){0}; }
INLINE wide load_wide(const double *p) { return *(const wide *)p; }
INLINE void store_wide(double *p, wide x) { *(wide *)p = x; }
INLINE wide load_widened(const real *p) {
#if X86_BYTES > 16 && REAL_BYTES == 4
    return X86(cvtps_pd)(*(const narrow *)p); /* GCC splits the generic form in two */
#else
    return __builtin_convertvector(*(const narrow *)p, wide);
#endif
}
INLINE wide abs_wide(wide x) { return (wide)((mask)x & ~(mask)splat_wide(-0.0)); }
INLINE unsigned less_equal_bits(wide a, wide b) { return SIGNS(a <= b, 64, pd); }
INLINE double sum_wide(wide x) {
    double sum = 0;
    FOR_LANES(WIDE_LANES) sum += x[lane];
    return sum;
}

/* A product that is rounded before it is added, so that builds with and without FMA agree. */
#if X86_BYTES
#define OPAQUE(x) __asm__("" : "+v"(x))
#else
#define OPAQUE(x) __asm__("" : "+m"(x))
#endif
INLINE double unfused(double x) { OPAQUE(x); return x; }
INLINE wide unfused_wide(wide x) { OPAQUE(x); return x; }

/* Integer vectors of 32-bit words, each also read as two int16 or four bytes. */
#define WORD_LANES (VECTOR_BYTES / 4)
typedef VECTOR(int32_t, VECTOR_BYTES) ivec;
typedef VECTOR(uint32_t, VECTOR_BYTES) ivec_bits;
typedef VECTOR(int16_t, VECTOR_BYTES) halves;
typedef VECTOR(uint16_t, VECTOR_BYTES) unsigned_halves;
INLINE ivec splat_word(int32_t x) { return x - (ivec){0}; }
INLINE ivec load_words(const int32_t *p) { return *(const ivec *)p; }
INLINE void store_words(int32_t *p, ivec x) { *(ivec *)p = x; }
typedef VECTOR(int32_t, 4 * LANES) low_words;
INLINE void store_low_words(int32_t *p, mask x) {
    *(low_words *)p = __builtin_convertvector(x, low_words);
}
INLINE unsigned sign_bits(ivec x) { return SIGNS(x, 32, ps); }

/* Each word of sum gains the dot product of its two int16 in a and in b. */
INLINE ivec add_half_products(ivec sum, ivec a, ivec b) {
#if X86_BYTES == 64
    return (ivec)_mm512_dpwssd_epi32((x86_words)sum, (x86_words)a, (x86_words)b);
#elif X86_BYTES
    return sum + (ivec)ON_WORDS(madd_epi16, a, b);
#else
    ivec low_a = (ivec)((ivec_bits)a << 16) >> 16;
    ivec low_b = (ivec)((ivec_bits)b << 16) >> 16;
    return sum + low_a * low_b + (a >> 16) * (b >> 16);
#endif
}

/* Each int16 of sum gains the lesser of its int16 in a and in b. */
INLINE ivec add_half_minima(ivec sum, ivec a, ivec b) {
#if X86_BYTES
    halves minima = (halves)ON_WORDS(min_epi16, a, b);
#else
    halves lesser = (halves)a < (halves)b, minima = (lesser & (halves)a) | (~lesser & (halves)b);
#endif
    return (ivec)((halves)sum + minima);
}

/* Each int16 of sum gains, modulo 2^16, the dot product of its two unsigned bytes in a and signed
 * bytes in b; that product must itself fit an int16. With SUMS_BYTES_BY_WORD, each word does. */
#define SUMS_BYTES_BY_WORD (X86_BYTES == 64)
INLINE ivec add_byte_products(ivec sum, ivec a, ivec b) {
#if SUMS_BYTES_BY_WORD
    return (ivec)_mm512_dpbusd_epi32((x86_words)sum, (x86_words)a, (x86_words)b);
#elif X86_BYTES == 32
    return (ivec)((unsigned_halves)sum + (unsigned_halves)ON_WORDS(maddubs_epi16, a, b));
#else
    halves low_b = (halves)((unsigned_halves)b << 8) >> 8;
    halves products = ((halves)a & 255) * low_b + (halves)((unsigned_halves)a >> 8) * ((halves)b >> 8);
    return (ivec)((unsigned_halves)sum + (unsigned_halves)products);
#endif
}

#define MANTISSA_BITS BY_REAL(23, 52)
#define ROUNDER BY_REAL(0x1.8p23f, 0x1.8p52) /* adding it leaves an integer in the low bits */
#define LN2_HIGH BY_REAL(0x1.62e4p-1f, 0x1.62e42fee00000p-1) /* short: n * LN2_HIGH is exact */
#define LN2_LOW BY_REAL(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33)
#define EXP_LOWEST BY_REAL(-86.0f, -707.0)

INLINE vec polynomial(vec x, const real *coefficients, int count) {
    vec sum = splat(coefficients[0]);
    _Pragma("GCC unroll 16") for (int i = 1; i < count; i++) sum = sum * x + coefficients[i];
    return sum;
}

/* exp(x) within 2 ULP for x from EXP_LOWEST to 88 (float) or 709 (double); exactly 0 below that,
 * -inf included, so never subnormal. x = n ln 2 + r, and exp(r) = 1 + r + r^2 P(r), P a Chebyshev
 * fit on |r| <= ln(2) / 2. */
#define FOR_EACH(count) _Pragma("GCC unroll 4") for (int i = 0; i < (count); i++)
INLINE void vexp_each(vec *x, int count) { /* in place; up to 4 at once, to overlap their chains */
    static const real fit[] = {
#if REAL_BYTES == 4
        0.00139262508, 0.00836323288, 0.0416665542, 0.166665767, 0.5
#else
        2.5100472505694996e-08, 2.7620201591031547e-07, 2.7557268276905696e-06,
        2.4801521057868204e-05, 0.00019841269863171557, 0.0013888888917367081,
        0.008333333333330039, 0.041666666666623824, 0.16666666666666669, 0.5000000000000001
#endif
    };
    vec rounded[4], r[4], sum[4];
    FOR_EACH(count) rounded[i] = x[i] * (real)1.4426950408889634 + ROUNDER;
    FOR_EACH(count) r[i] = x[i] - (rounded[i] - ROUNDER) * LN2_HIGH;
    FOR_EACH(count) r[i] = r[i] - (rounded[i] - ROUNDER) * LN2_LOW, sum[i] = splat(fit[0]);
    _Pragma("GCC unroll 16") for (unsigned term = 1; term < sizeof fit / sizeof *fit; term++)
        FOR_EACH(count) sum[i] = in_register(sum[i] * r[i] + fit[term]);
    FOR_EACH(count) sum[i] = in_register(sum[i] * r[i] + 1);
    FOR_EACH(count) {
        vec_bits scaled = (vec_bits)(sum[i] * r[i] + 1) + ((vec_bits)rounded[i] << MANTISSA_BITS);
        x[i] = (vec)((mask)scaled & less_equal(splat(EXP_LOWEST), x[i]));
    }
}
INLINE vec vexp(vec x) {
    vexp_each(&x, 1);
    return x;
}

/* log(x) within 3 ULP for positive, normal, finite x. x = 2^n m with m in [sqrt(1/2), sqrt(2)),
 * and log(m) = 2 atanh(s), s = (m - 1) / (m + 1), by its series. */
INLINE vec vlog(vec x) {
    static const real series[] = {
#if REAL_BYTES == 8
        2. / 19, 2. / 17, 2. / 15, 2. / 13, 2. / 11,
#endif
        2. / 9, 2. / 7, 2. / 5, 2. / 3};
    vec_bits one = (vec_bits)splat(1), low = (vec_bits)splat(0.7071067811865476);
    vec_bits biased = ((vec_bits)x + (one - low)) >> MANTISSA_BITS;
    vec n = (vec)(biased + (vec_bits)splat(ROUNDER)) - (ROUNDER + BY_REAL(127, 1023));
    vec f = (vec)((vec_bits)x + one - (biased << MANTISSA_BITS)) - 1;
    vec s = f / (f + 2), z = s * s;
    vec log_m = f - s * (f - z * polynomial(z, series, sizeof series / sizeof *series));
    return n * LN2_HIGH + (log_m + n * LN2_LOW);
}
