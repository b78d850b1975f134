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
#
# The arithmetic is in `real`, with rows as lanes. Centring and scaling leave a relative error of
# eps in each coordinate. A pull adds that of its norm, summed 64 terms at a time: together under
# (72 + d / 64) eps of the point's length, which is counted into r.

cdef enum CodeKind:  # as Kind in backend/neighbors/screen.py
    BYTES
    HALVES
    MINIMA


cdef enum:
    RUN_WORDS = 16
    RUN_BYTES = 4 * RUN_WORDS
    BYTE_BOX = 90
    BYTE_BALL = 178
    HALF_BALL = 16000
    MINIMA_BOX = 2000
    CODE_PANEL_ROWS = 2 * WORD_LANES

code_limits = RUN_WORDS, BYTE_BOX, BYTE_BALL, HALF_BALL, MINIMA_BOX
code_panel_rows = CODE_PANEL_ROWS


cdef inline vec pull_factor(vec squared_norm, real ball) noexcept nogil:
    return splat(ball) / vsqrt(vmax(squared_norm, splat(ball * ball)))


@cython.final
cdef class Coder:
    cdef const real[::1] centre
    cdef double scale, arithmetic_error
    cdef real box
    cdef CodeKind kind
    cdef Py_ssize_t d, padded, runs
    cdef readonly Py_ssize_t words

    def __init__(self, centre, real scale, kind):
        self.centre, self.scale, self.kind, self.d = centre, scale, kind, len(centre)
        self.words = (self.d + 3) // 4 if self.kind == BYTES else (self.d + 1) // 2
        self.runs = (self.words + RUN_WORDS - 1) // RUN_WORDS
        self.box = BYTE_BOX if kind == BYTES else HALF_BALL if kind == HALVES else MINIMA_BOX
        self.padded = (self.d + 3) // 4 * 4
        cdef double boxes = self.d if kind == MINIMA else sqrt(self.d) if kind == BYTES else 1
        cdef double roundings = 4 if kind == MINIMA else 72 + self.d / 64.0
        self.arithmetic_error = roundings * REAL_EPSILON * boxes * self.box

    cdef inline vec clip_and_pull(self, real* strip, CodeKind kind) noexcept nogil:
        """C, in place; but under HALVES the pull is only returned, as a factor."""
        cdef vec x, total = splat(0), scale = splat(self.scale), box = splat(self.box)
        cdef vec[2] squares
        cdef Py_ssize_t run, word, j, u, end, d = self.d
        cdef const real* centre = &self.centre[0]
        for run from 0 <= run < d by RUN_BYTES:
            squares[0] = squares[1] = splat(0)
            end = min(run + RUN_BYTES, d)
            for word from run <= word < end by 4:
                for u in range(4):
                    j, x = word + u, splat(0)
                    if j < d:
                        x = (load(strip + j * LANES) - splat(centre[j])) * scale
                        x = vmin(vmax(x, -box), box)
                    store(strip + j * LANES, x)
                    squares[u // 2] += x * x
            total += squares[0] + squares[1]
            if kind == BYTES and max_lanes(vmax(squares[0], squares[1])) > BYTE_BALL * BYTE_BALL:
                for u in range(2):
                    squares[u] = pull_factor(squares[u], BYTE_BALL)
                for word from run <= word < end by 4:
                    for u in range(4):
                        j = word + u
                        store(strip + j * LANES, load(strip + j * LANES) * squares[u // 2])
        return pull_factor(total, HALF_BALL) if kind == HALVES else splat(1)

    cdef inline vec encode_as(
        self, CodeKind kind, real* strip, lane_int offset, int32_t* code, Py_ssize_t stride
    ) noexcept nogil:
        cdef vec x, shifted, rounding = splat(0), factor = self.clip_and_pull(strip, kind)
        cdef mask whole, word, size = <mask> splat(0)
        cdef int bits = 8 if kind == BYTES else 16
        cdef Py_ssize_t j, u
        for j in range(self.words):
            word = <mask> splat(0)
            for u in range(32 // bits):
                x = load(strip + (j * (32 // bits) + u) * LANES)
                x = x * factor if kind == HALVES else x
                shifted = x + splat(ROUNDER)
                whole = <mask> shifted - <mask> splat(ROUNDER)
                x -= shifted - splat(ROUNDER)
                rounding += vabs(x) if kind == MINIMA else x * x
                size += whole if kind == MINIMA else whole * whole
                word |= shift_left((whole + offset) & <lane_int> ((1 << bits) - 1), bits * u)
            store_low_words(code + j * stride, word)
        store_low_words(code + self.words * stride, size)
        rounding = rounding if kind == MINIMA else vsqrt(rounding)
        return rounding * splat(1 + (self.d + 8) * REAL_EPSILON) + splat(self.arithmetic_error)

    cdef vec encode(
        self, const real* points, const int32_t* rows, Py_ssize_t first, Py_ssize_t count,
        lane_int byte_offset, real* strip, int32_t* code, Py_ssize_t stride,
    ) noexcept nogil:
        """Encode LANES of the `count` rows side by side: each word in turn, and last the size.

        Returns their r. `strip` is scratch for `padded` vectors.
        """
        pack_strip(points, self.d, self.d, rows, first, count, strip, LANES)
        if self.kind == BYTES:  # constant kinds give a loop each
            return self.encode_as(BYTES, strip, byte_offset, code, stride)
        if self.kind == HALVES:
            return self.encode_as(HALVES, strip, 0, code, stride)
        return self.encode_as(MINIMA, strip, 0, code, stride)

    cdef void start_runs(self, const int32_t* code, int32_t* starts) noexcept nogil:
        """Undo the rows' offset: for each run of a query, two int16 of -90 x its groups' sums.

        Where bytes are summed by word, the first start is instead the total of them all.
        """
        cdef Py_ssize_t run, j
        cdef uint32_t low, high, total = 0
        cdef const int8_t* values = <const int8_t*> code
        for run in range(self.runs):
            low = high = 0
            for j in range(RUN_WORDS * run, min(RUN_WORDS * (run + 1), self.words)):
                low -= BYTE_BOX * (values[4 * j] + values[4 * j + 1])
                high -= BYTE_BOX * (values[4 * j + 2] + values[4 * j + 3])
            starts[run] = <int32_t> (low & 0xFFFFU | high << 16)
            total += low + high
        if SUMS_BYTES_BY_WORD:
            starts[0] = <int32_t> total

    def fill_panels(
        self, const real[:, ::1] points, const int32_t[::1] rows, int32_t[:, ::1] panels
    ):
        """Encode points[rows], repeating the last to fill a panel; return the largest r.

        A panel holds its rows side by side: each word in turn, and last floor(size / 2).
        """
        cdef Scratch scratch = Scratch()
        cdef real* strip = <real*> scratch.take(self.padded * VECTOR_BYTES)
        cdef Py_ssize_t slot, lane
        cdef vec rounding, largest = splat(0)
        cdef int32_t* code
        with nogil:
            for slot from 0 <= slot < panels.shape[0] * CODE_PANEL_ROWS by LANES:
                code = &panels[slot // CODE_PANEL_ROWS, slot % CODE_PANEL_ROWS]
                rounding = self.encode(
                    &points[0, 0], &rows[0], slot, rows.shape[0], BYTE_BOX, strip, code,
                    CODE_PANEL_ROWS,
                )
                largest = vmax(largest, rounding)
                for lane in range(LANES):
                    code[self.words * CODE_PANEL_ROWS + lane] >>= 1
        return max_lanes(largest)
