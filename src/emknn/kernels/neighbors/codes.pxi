# Points as small integers, for the screen.
#
# code(x) = round(C(scale (x - centre))), where C clips each coordinate to a box and then pulls
# each *group* of coordinates into a ball. Both are projections onto convex sets, so C brings no
# two points further apart. With r(x) the length of what rounding changed, the triangle
# inequality gives, for outliers too,
#
#     |code(q) - code(x)| <= scale |q - x| + r(q) + r(x).
#
# The screen needs |a - b|^2 = size(a) + size(b) - 2 overlap(a, b): squared norms and a dot product.
# Manhattan distance has the same form, |a - b| = sum a + sum b - 2 sum min(a, b), and the same
# bound in its own norm, without the ball.
#
# A 32-bit word holds two int16 or four bytes. The box and ball keep sums from overflowing:
# - HALVES: one group. Norms stay near 16,000, so sums of products stay far below 2^31.
# - BYTES: rows are stored plus 90, unsigned, so a pair of products is at most 2 x 180 x 90 < 2^15.
#   A group is the low (or high) halves of a *run* of 16 words, which one int16 sums. Rounded, its
#   norm is at most 178 + sqrt(32) / 2 < 181, so by Cauchy-Schwarz that sum is below 2^15 too.
# - MINIMA: one int16 sums a run of 16 values of at most 2,000.

from libc.math cimport rint


cdef enum CodeKind:  # as Kind in backend/neighbors/screen.py
    BYTES
    HALVES
    MINIMA


cdef enum:
    RUN_WORDS = 16
    BYTE_BOX = 90
    BYTE_BALL = 178
    HALF_BALL = 16000
    MINIMA_BOX = 2000
    CODE_PANEL_ROWS = 2 * WORD_LANES

code_limits = RUN_WORDS, BYTE_BOX, BYTE_BALL, HALF_BALL, MINIMA_BOX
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


@cython.final
cdef class Coder:
    cdef const double[::1] centre
    cdef double scale, box
    cdef CodeKind kind
    cdef Py_ssize_t d, padded, runs
    cdef readonly Py_ssize_t words

    def __init__(self, centre, scale, kind):
        self.centre, self.scale, self.kind, self.d = centre, scale, kind, len(centre)
        self.words = (self.d + 3) // 4 if self.kind == BYTES else (self.d + 1) // 2
        self.runs = (self.words + RUN_WORDS - 1) // RUN_WORDS
        self.box = BYTE_BOX if kind == BYTES else HALF_BALL if kind == HALVES else MINIMA_BOX
        self.padded = self.d + 4 * RUN_WORDS

    cdef double encode(
        self, const real* point, int byte_offset, double* values, int32_t* code, int32_t* size
    ) noexcept nogil:
        """Write the words and the size; return r. values: 2 x padded of scratch, first zeroed."""
        cdef Py_ssize_t j, d = self.d, words = self.words
        cdef const double* centre = &self.centre[0]
        cdef double* rounded = values + self.padded
        cdef double x, factor = 1, scale = self.scale, total = 0, rounding = 0
        cdef double box = self.box
        for j in range(d):
            x = (point[j] - centre[j]) * scale
            x = x if x < box else box
            values[j] = x if x > -box else -box
        if self.kind == BYTES:
            pull_byte_groups(values, d)
        elif self.kind == HALVES:
            factor = pull_factor(sum_of_squares(values, d), HALF_BALL)
        for j in range(d):
            x = values[j] * factor
            rounded[j] = rint(x)
            values[j] = x - rint(x)
        if self.kind == BYTES:
            for j in range(4 * words):
                (<uint8_t*> code)[j] = <uint8_t> (<int32_t> rounded[j] + byte_offset)
        else:
            for j in range(words):
                code[j] = <int32_t> rounded[2 * j] & 0xFFFF | <int32_t> rounded[2 * j + 1] * 0x10000
        if self.kind == MINIMA:
            for j in range(d):
                total, rounding = total + rounded[j], rounding + fabs(values[j])
        else:
            total, rounding = sum_of_squares(rounded, d), sqrt(sum_of_squares(values, d))
        size[0] = <int32_t> total
        return rounding + 1e-9 * d  # and float64's own, on values no larger than the box

    cdef void start_runs(self, const int32_t* code, int32_t* starts) noexcept nogil:
        """For each run of a query, two int16 that undo the rows' offset: -90 x its groups' sums."""
        cdef Py_ssize_t run, j
        cdef uint32_t low, high
        cdef const int8_t* values = <const int8_t*> code
        for run in range(self.runs):
            low = high = 0
            for j in range(RUN_WORDS * run, min(RUN_WORDS * (run + 1), self.words)):
                low -= BYTE_BOX * (values[4 * j] + values[4 * j + 1])
                high -= BYTE_BOX * (values[4 * j + 2] + values[4 * j + 3])
            starts[run] = <int32_t> (low & 0xFFFFU | high << 16)

    def fill_panels(
        self, const real[:, ::1] points, const int32_t[::1] rows, int32_t[:, ::1] panels
    ):
        """Encode points[rows], repeating the last to fill a panel; return the largest r.

        A panel holds its rows side by side: each word in turn, and last floor(size / 2).
        """
        cdef double[::1] values = numpy.zeros(2 * self.padded)
        cdef int32_t[::1] code = numpy.empty(self.words + 1, numpy.int32)
        cdef Py_ssize_t slot, j, last = rows.shape[0] - 1
        cdef double rounding, largest = 0
        cdef const real* point
        cdef int32_t* lane
        with nogil:
            for slot in range(panels.shape[0] * CODE_PANEL_ROWS):
                point = &points[rows[min(slot, last)], 0]
                rounding = self.encode(point, BYTE_BOX, &values[0], &code[0], &code[self.words])
                largest = max(largest, rounding)
                code[self.words] >>= 1
                lane = &panels[slot // CODE_PANEL_ROWS, slot % CODE_PANEL_ROWS]
                for j in range(self.words + 1):
                    lane[j * CODE_PANEL_ROWS] = code[j]
        return largest
