# The vector header, as Cython sees it. Declared as numbers, vectors take ordinary operators.
# Mix them with scalars only through splat, and test a mask only through mask_bits.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

cdef extern from "simd.h" nogil:
    ctypedef double real  # float or double, by build
    ctypedef long long lane_int  # the signed integer as wide as real
    ctypedef double vec  # LANES reals
    ctypedef long long mask  # LANES lane_ints: all ones or zero; takes &, | and ~
    ctypedef double wide  # WIDE_LANES doubles
    ctypedef int ivec  # WORD_LANES int32

    enum:
        LANES
        WIDE_LANES
        WORD_LANES
        VECTOR_BYTES
        REGISTERS
        SUMS_BYTES_BY_WORD
    const real REAL_EPSILON, REAL_MIN, REAL_MAX, EXP_LOWEST
    const real ROUNDER  # adding it rounds to an integer, and leaves that in the low bits

    int probe_cpu()

    vec splat(real)
    vec load(const real*)
    vec load_first(const real*, int count)
    void store(real*, vec)
    real lane_of(vec, int)
    vec in_register(vec)
    void prefetch(const void*)

    mask less(vec, vec)
    mask less_equal(vec, vec)
    mask equal(vec, vec)
    vec choose(mask, vec yes, vec no)
    mask lane_numbers(lane_int first)  # first, first + 1, ...
    mask shift_left(mask, int bits)
    unsigned mask_bits(mask)
    int count_bits(uint64_t)
    int lowest_bit(uint64_t nonzero)

    vec vabs(vec)
    vec vmin(vec, vec)
    vec vmax(vec, vec)
    vec vsqrt(vec)
    vec vexp(vec)
    void vexp_each(vec* values, int count)  # in place; count <= 4
    vec vlog(vec)

    real sum_lanes(vec)
    real min_lanes(vec)
    real max_lanes(vec)
    void transpose_lanes(vec* rows)
    vec sum_each(vec* rows)

    wide splat_wide(double)
    wide load_wide(const double*)
    void store_wide(double*, wide)
    wide load_widened(const real*)
    wide abs_wide(wide)
    unsigned less_equal_bits(wide, wide)
    double sum_wide(wide)
    double unfused(double)
    wide unfused_wide(wide)

    ivec splat_word(int32_t)
    ivec load_words(const int32_t*)
    void store_words(int32_t*, ivec)
    void store_low_words(int32_t*, mask)  # LANES of them
    unsigned sign_bits(ivec)
    ivec add_half_products(ivec total, ivec, ivec)
    ivec add_half_minima(ivec total, ivec, ivec)
    ivec add_byte_products(ivec total, ivec unsigned_bytes, ivec signed_bytes)


lanes = LANES


def cpu_level():
    return probe_cpu()
