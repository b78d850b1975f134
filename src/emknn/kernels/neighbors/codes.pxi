# Points as small integers, for the screen.
#
# code(x) = round(C(scale (x - centre))), where C clips each coordinate to a box and then pulls
# each *group* of coordinates into a ball. Both are projections onto convex sets, so C brings no
# two points further apart. With r(x) the length of what rounding changed, the triangle
# inequality gives, for outliers too,
#
#     |code(q) - code(x)| <= scale |q - x| + r(q) + r(x).
#
# A 32-bit word holds two int16 or four bytes. The box and ball keep products from overflowing:
# - int16: one group. Norms stay near 16,000, so sums of products stay far below 2^31.
# - bytes: rows are stored plus 90, unsigned, so a pair of products is at most 2 x 180 x 90 < 2^15.
#   A group is the low (or high) halves of RUN_WORDS words, which one int16 sums. Rounded, its norm
#   is at most 178 + sqrt(32) / 2 < 181, so by Cauchy-Schwarz that sum is below 2^15 as well.

from libc.math cimport rint

cdef enum:
    RUN_WORDS = 16
    BYTE_BOX = 90
    BYTE_BALL = 178
    HALF_BALL = 16000
    CODE_PANEL_ROWS = 2 * WORD_LANES

code_limits = RUN_WORDS, BYTE_BOX, BYTE_BALL, HALF_BALL
code_panel_rows = CODE_PANEL_ROWS


cdef double sum_of_squares(const double* values, Py_ssize_t count) noexcept nogil:
    """`values` is zero from count up to a multiple of 2 WIDE_LANES."""
    cdef wide low, high, low_sum = splat_wide(0), high_sum = splat_wide(0)
    cdef Py_ssize_t j
    for j from 0 <= j < count by 2 * WIDE_LANES:
        low, high = load_wide(values + j), load_wide(values + j + WIDE_LANES)
        low_sum += low * low
        high_sum += high * high
    return sum_wide(low_sum + high_sum)


cdef inline double pull_factor(double squared_norm, double ball) noexcept nogil:
    return 1 if squared_norm <= ball * ball else ball / sqrt(squared_norm)


cdef void pull_byte_groups(double* values, Py_ssize_t count) noexcept nogil:
    """`values` is zero from count up to a multiple of a run."""
    cdef double[8] sums
    cdef wide[8] running
    cdef wide x
    cdef Py_ssize_t start, j, u
    cdef double low, high
    for start from 0 <= start < count by 4 * RUN_WORDS:
        for u in range(8 // WIDE_LANES):
            running[u] = splat_wide(0)
            for j in range(0, 4 * RUN_WORDS, 8):
                x = load_wide(values + start + j + u * WIDE_LANES)
                running[u] += x * x
            store_wide(&sums[u * WIDE_LANES], running[u])
        low = pull_factor(sums[0] + sums[1] + sums[4] + sums[5], BYTE_BALL)
        high = pull_factor(sums[2] + sums[3] + sums[6] + sums[7], BYTE_BALL)
        if low < 1 or high < 1:
            for j in range(start, start + 4 * RUN_WORDS, 4):
                for u in range(4):
                    values[j + u] *= low if u < 2 else high


def encode_points(
    const real[:, ::1] points, const double[::1] centre, double scale, bint in_bytes,
    int byte_offset, double[:, ::1] scratch, int32_t[:, ::1] codes, int32_t[::1] squared_norms,
    double[::1] roundings,
):
    """Fill each point's words, |code|^2 and r. scratch: zeros, (2, d rounded up to 64)."""
    cdef Py_ssize_t i, j, d = points.shape[1], width = codes.shape[1]
    cdef double* values = &scratch[0, 0]
    cdef double* rounded = &scratch[1, 0]
    cdef double x, factor = 1, box = BYTE_BOX if in_bytes else HALF_BALL
    cdef const real* point
    cdef const double* origin = &centre[0]
    cdef uint8_t* as_bytes
    cdef int16_t* as_halves
    with nogil:
        for i in range(points.shape[0]):
            point = &points[i, 0]
            for j in range(d):
                x = (point[j] - origin[j]) * scale
                x = x if x < box else box
                values[j] = x if x > -box else -box
            if in_bytes:
                pull_byte_groups(values, d)
            else:
                factor = pull_factor(sum_of_squares(values, d), HALF_BALL)
            for j in range(d):
                x = values[j] * factor
                rounded[j] = rint(x)
                values[j] = x - rint(x)
            squared_norms[i] = <int32_t> sum_of_squares(rounded, d)
            # The constant covers the float64 rounding of values no larger than the box.
            roundings[i] = sqrt(sum_of_squares(values, d)) + 1e-9 * d
            as_bytes, as_halves = <uint8_t*> &codes[i, 0], <int16_t*> &codes[i, 0]
            if in_bytes:
                for j in range(4 * width):
                    as_bytes[j] = <uint8_t> (<int32_t> rounded[j] + byte_offset)
            else:
                for j in range(2 * width):
                    as_halves[j] = <int16_t> <int32_t> rounded[j]


def byte_run_starts(const int32_t[:, ::1] codes, int32_t[:, ::1] starts):
    """For each query and run, the two int16 that undo the rows' offset: -90 x its groups' sums."""
    cdef Py_ssize_t q, run, j
    cdef int32_t[2] sums
    cdef const int8_t* code
    with nogil:
        for q in range(codes.shape[0]):
            code = <const int8_t*> &codes[q, 0]
            for run in range(starts.shape[1]):
                sums[0] = sums[1] = 0
                for j in range(4 * RUN_WORDS * run, 4 * min(RUN_WORDS * (run + 1), codes.shape[1])):
                    sums[j >> 1 & 1] -= BYTE_BOX * code[j]
                starts[q, run] = <int32_t> (<uint32_t> sums[0] & 0xFFFFU | <uint32_t> sums[1] << 16)
