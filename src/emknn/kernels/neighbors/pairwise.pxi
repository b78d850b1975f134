# A tile of the distance matrix: totals, then their roots or cosines.
#
# No input is checked beforehand. Instead a tile reports whether it can be *trusted*: NaN, infinity
# and overflow all show in the distances, and underflow in the rows' lengths.

cdef double SAFE_LENGTH = 1e12 if sizeof(real) == 4 else 1e130  # and its inverse


cdef bint fill_inverse_norms(
    const real* rows, Py_ssize_t count, Py_ssize_t d, real* inverses
) noexcept nogil:
    """1 / length, or 0 for a row without a direction; and whether their products are safe."""
    cdef Py_ssize_t i
    cdef double squares, lowest = SAFE_LENGTH ** -2, highest = SAFE_LENGTH ** 2
    cdef bint safe = True
    for i in range(count):
        squares = ordered_sum(rows + i * d, rows + i * d, d, INNER_PRODUCT)
        safe &= (squares == 0) | ((squares > lowest) & (squares < highest))
        inverses[i] = squares if squares >= SHORTEST_NORM * SHORTEST_NORM else INFINITY
    for i in range(count):
        inverses[i] = 1 / sqrt(inverses[i])
    return safe


cdef inline vec distances_from(vec totals, vec scales, MetricCode code, real p) noexcept nogil:
    if code == EUCLIDEAN:
        return vsqrt(totals)
    if code == COSINE:
        return vmin(splat(2), vmax(splat(0), splat(1) - totals * scales))
    if code == INNER_PRODUCT:
        return splat(0) - totals
    return gap_power(totals, 1 / p) if code == MINKOWSKI else totals


@cython.final
cdef class DistanceTile:
    """Writes out[i, j], the distance from X[i] to Y[j]. `out` may be in any memory order."""

    cdef const real[:, ::1] X, Y
    cdef real[:, :] out
    cdef MetricCode code
    cdef real p
    cdef real* x_scales
    cdef real* y_scales
    cdef Scratch scratch
    cdef bint safe_lengths
    cdef real[LANES] largest, poison

    def __cinit__(self, const real[:, ::1] X, const real[:, ::1] Y, MetricCode code, real p, out):
        self.X, self.Y, self.out, self.code, self.p = X, Y, out, code, p
        self.safe_lengths = True
        if code == COSINE:
            self.scratch = Scratch()
            self.x_scales = <real*> self.scratch.take(X.shape[0] * sizeof(real))
            self.y_scales = <real*> self.scratch.take((Y.shape[0] + LANES) * sizeof(real))
            memset(self.y_scales + Y.shape[0], 0, LANES * sizeof(real))

    cdef void scale(self, const real* rows, Py_ssize_t count, real* scales) noexcept nogil:
        if self.code == COSINE:
            self.safe_lengths &= fill_inverse_norms(rows, count, self.X.shape[1], scales)

    cdef inline void write_as(
        self, MetricCode code, const real* totals, Py_ssize_t i, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        cdef vec found, scales = splat(0), largest = load(self.largest), poison = load(self.poison)
        cdef real* out = &self.out[i, first]
        cdef const real* y_scales = self.y_scales + first if code == COSINE else NULL
        cdef real x_scale = self.x_scales[i] if code == COSINE else 0, p = self.p
        cdef Py_ssize_t j, lane, step = self.out.strides[1] // <Py_ssize_t> sizeof(real)
        for j from 0 <= j < count by LANES:
            if code == COSINE:
                scales = splat(x_scale) * load(y_scales + j)
            found = distances_from(load(totals + j), scales, code, p)
            largest, poison = vmax(largest, vabs(found)), poisoned(poison, found)
            if step == 1 and j + LANES <= count:
                store(out + j, found)
            else:
                for lane in range(min(<Py_ssize_t> LANES, count - j)):
                    out[(j + lane) * step] = lane_of(found, lane)
        store(self.largest, largest)
        store(self.poison, poison)

    cdef void write(
        self, const real* totals, Py_ssize_t i, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        """Row i, for `count` columns from `first`. Totals are read in whole vectors."""
        if self.code == EUCLIDEAN:
            self.write_as(EUCLIDEAN, totals, i, first, count)
        elif self.code == COSINE:
            self.write_as(COSINE, totals, i, first, count)
        else:
            self.write_as(self.code, totals, i, first, count)

    cdef bint trusted(self) noexcept:
        cdef double largest = max_lanes(load(self.largest))
        if not self.safe_lengths or sum_lanes(load(self.poison)) != 0:
            return False
        return self.code == COSINE or sizeof(real) == 8 or largest * SAFE_LENGTH > 1

    cdef int fill(self, bint lengthwise) except -1:
        cdef Py_ssize_t i, first, start, m = self.X.shape[0], n = self.Y.shape[0]
        cdef bint angular = self.code == COSINE or self.code == INNER_PRODUCT
        cdef MetricCode summed = INNER_PRODUCT if angular else gap_code(self.code)
        cdef Sweep sweep = Sweep.__new__(Sweep)
        sweep.prepare(self.Y, m, lengthwise, summed, self.p)
        with nogil:
            self.scale(&self.X[0, 0], m, self.x_scales)
            for start from 0 <= start < n by CHUNK_ROWS:
                sweep.take_chunk(NULL, start, n)
                if self.code == COSINE:
                    self.scale(&self.Y[start, 0], sweep.count, self.y_scales + start)
                for first from 0 <= first < m by sweep.batch:
                    sweep.sum_batch(&self.X[first, 0], min(sweep.batch, m - first))
                    for i in range(first, min(first + sweep.batch, m)):
                        self.write(sweep.totals + (i - first) * CHUNK_STRIDE, i, start, sweep.count)
        return 0


def fill_distances(X, Y, code, p, bint lengthwise, out):
    """Return whether the result can be trusted."""
    cdef DistanceTile tile = DistanceTile.__new__(DistanceTile, X, Y, code, p, out)
    tile.fill(lengthwise)
    return tile.trusted()
