# Sums over the features, in `real`, for many pairs of a point and a row.
#
# A *total* is a distance before its root or, under the angular metrics, a dot product. A *panel*
# is PANEL_ROWS rows transposed, so that rows are lanes: for each feature, two vectors. Wide rows
# are summed a *slab* of features at a time, which keeps the panels in the cache and the error low.

cdef enum:
    PANEL_ROWS = 2 * LANES
    TILE_POINTS = 6  # times two vectors: the register tile
    CHUNK_ROWS = 512
    CHUNK_STRIDE = CHUNK_ROWS + PANEL_ROWS  # not a power of two, for the cache's sake
    SLAB_BYTES = 384
    WIDE_BATCH = 22 * TILE_POINTS  # points that share one packing of a slab

panel_rows = PANEL_ROWS


cdef inline void pack_strip(
    const real* X, Py_ssize_t stride, Py_ssize_t width, const int32_t* rows, Py_ssize_t first,
    Py_ssize_t count, real* out, Py_ssize_t out_stride,
) noexcept nogil:
    """A vector for each feature, from LANES of the `count` rows; spare lanes repeat the last."""
    cdef const real* sources[LANES]
    cdef const real* later[LANES]
    cdef Py_ssize_t i
    for i in range(LANES):
        sources[i] = X + rows[min(first + i, count - 1)] * stride
        later[i] = X + rows[min(first + i + PANEL_ROWS, count - 1)] * stride
    transpose_rows(sources, later, width, out, out_stride)


cdef void pack_panel(
    const real* X, Py_ssize_t stride, Py_ssize_t width, const int32_t* rows, Py_ssize_t count,
    real* panel,
) noexcept nogil:
    cdef Py_ssize_t first
    for first from 0 <= first < PANEL_ROWS by LANES:
        pack_strip(X, stride, width, rows, first, count, panel + first, PANEL_ROWS)


cdef vec gap_power(vec gap, real p) noexcept nogil:
    """|gap|^p; 0 on underflow, and just under the largest real on overflow."""
    cdef vec size = vabs(gap), highest = splat(88 if sizeof(real) == 4 else 709)
    cdef vec power = vexp(vmin(splat(p) * vlog(vmax(size, splat(REAL_MIN))), highest))
    return choose(less(size, splat(REAL_MIN)), splat(0), power)


cdef inline vec add_gaps(vec total, vec gap, MetricCode code, real p) noexcept nogil:
    if code == MANHATTAN:
        # p is 1: the same sum, but on the pipes that multiply, which would otherwise stay idle.
        return total + vabs(gap) * splat(p) if VECTOR_BYTES > 16 else total + vabs(gap)
    if code == CHEBYSHEV:
        return vmax(total, vabs(gap))
    if code == MINKOWSKI:
        return total + gap_power(gap, p)
    return total + gap * gap


cdef inline vec add_terms(vec total, vec a, vec b, MetricCode code, real p) noexcept nogil:
    return total + a * b if code == INNER_PRODUCT else add_gaps(total, a - b, code, p)


cdef inline vec join_totals(vec a, vec b, MetricCode code) noexcept nogil:
    return vmax(a, b) if code == CHEBYSHEV else a + b


cdef struct Tiling:  # consecutive points against consecutive panels
    const real* points
    const real* panels
    real* totals  # (points, CHUNK_STRIDE)
    Py_ssize_t point_stride, width, rows
    real p
    bint resume  # from the totals of earlier slabs


cdef inline void tile_totals(Tiling t, int count, MetricCode code) noexcept nogil:
    cdef vec[2 * TILE_POINTS] running
    cdef vec low, high, point
    cdef Py_ssize_t row, j, u
    cdef real* total
    for row from 0 <= row < t.rows by PANEL_ROWS:
        for u in range(2 * count):
            running[u] = splat(0)
        for j in range(t.width):
            low, high = in_register(load(t.panels)), in_register(load(t.panels + LANES))
            t.panels += PANEL_ROWS
            for u in range(count):
                point = splat(t.points[u * t.point_stride + j])
                running[2 * u] = add_terms(running[2 * u], low, point, code, t.p)
                running[2 * u + 1] = add_terms(running[2 * u + 1], high, point, code, t.p)
        for u in range(2 * count):
            total = t.totals + u // 2 * CHUNK_STRIDE + row + u % 2 * LANES
            store(total, join_totals(running[u], load(total), code) if t.resume else running[u])


cdef inline void tiles_totals(Tiling t, Py_ssize_t count, MetricCode code) noexcept nogil:
    cdef int taken, most = 1 if code == MINKOWSKI else TILE_POINTS - 2 * (code != INNER_PRODUCT)
    while count:
        taken = most if count >= most else min(count, 2)
        if taken == most:
            tile_totals(t, most, code)
        elif taken == 2:
            tile_totals(t, 2, code)
        else:
            tile_totals(t, 1, code)
        count -= taken
        t.points += taken * t.point_stride
        t.totals += taken * CHUNK_STRIDE


cdef void panel_totals(const Tiling* t, Py_ssize_t count, MetricCode code) noexcept nogil:
    """Totals for `count` points. Constant codes give a loop each."""
    if code == MANHATTAN:
        tiles_totals(t[0], count, MANHATTAN)
    elif code == CHEBYSHEV:
        tiles_totals(t[0], count, CHEBYSHEV)
    elif code == MINKOWSKI:
        tiles_totals(t[0], count, MINKOWSKI)
    elif code == INNER_PRODUCT:
        tiles_totals(t[0], count, INNER_PRODUCT)
    else:
        tiles_totals(t[0], count, SQEUCLIDEAN)


cdef inline vec lengthwise_totals(
    const real* point, const real** rows, Py_ssize_t d, MetricCode code, real p
) noexcept nogil:
    """One point against LANES rows as they lie, with features as lanes."""
    cdef vec[LANES] running
    cdef vec x, total
    cdef Py_ssize_t i, j, whole = d & -LANES
    for i in range(LANES):
        running[i] = splat(0)
    for j from 0 <= j < whole by LANES:
        x = load(point + j)
        for i in range(LANES):
            running[i] = add_terms(running[i], load(rows[i] + j), x, code, p)
    if whole < d:
        x = load_first(point + whole, d - whole)
        for i in range(LANES):
            running[i] = add_terms(running[i], load_first(rows[i] + whole, d - whole), x, code, p)
    if code != CHEBYSHEV:
        return sum_each(running)
    transpose_lanes(running)
    total = running[0]
    for i in range(1, LANES):
        total = vmax(total, running[i])
    return total


@cython.final
cdef class Sweep:
    """The totals between a batch of points and a chunk of rows, one such pair at a time.

    Transposing does not pay for one or two points, so those go `lengthwise`.
    """

    cdef const real* X
    cdef int32_t[CHUNK_ROWS] rows  # the chunk
    cdef Py_ssize_t d, slab, count, batch, additions
    cdef MetricCode code
    cdef bint lengthwise, packed
    cdef real p
    cdef real* panels
    cdef real* totals  # (batch, CHUNK_STRIDE)
    cdef Scratch scratch

    cdef int prepare(
        self, const real[:, ::1] X, Py_ssize_t points, bint lengthwise, MetricCode code, real p
    ) except -1:
        """Afterwards, no term goes through more than `additions` roundings of a sum."""
        cdef Py_ssize_t d = X.shape[1], slabs = 1 + (d * sizeof(real) - 1) // SLAB_BYTES
        cdef Py_ssize_t rows = min(<Py_ssize_t> CHUNK_ROWS, X.shape[0] + PANEL_ROWS)
        self.X, self.d, self.code, self.p = &X[0, 0], d, code, p
        self.lengthwise, self.slab = lengthwise and 4 * d > LANES, (d + slabs - 1) // slabs
        self.additions = d // LANES + LANES if self.lengthwise else self.slab + slabs
        self.batch = min(points, <Py_ssize_t> (WIDE_BATCH if slabs > 1 else 2 * TILE_POINTS))
        self.scratch = Scratch()
        self.totals = <real*> self.scratch.take(self.batch * CHUNK_STRIDE * sizeof(real))
        if not self.lengthwise:
            self.panels = <real*> self.scratch.take(rows * self.slab * sizeof(real))
        return 0

    cdef void take_chunk(self, const int32_t* rows, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        """Up to CHUNK_ROWS of the n rows, from `first` on; without `rows`, as they come in X."""
        cdef Py_ssize_t i
        self.count, self.packed = min(<Py_ssize_t> CHUNK_ROWS, n - first), False
        for i in range(self.count):
            self.rows[i] = rows[first + i] if rows else first + i

    cdef void sum_batch(self, const real* points, Py_ssize_t count) noexcept nogil:
        """Fill the totals of `count` consecutive points."""
        cdef Tiling t = Tiling(points, self.panels, self.totals, self.d, 0, self.count, self.p, 0)
        cdef Py_ssize_t i, first
        if self.lengthwise:
            self.sum_lengthwise(points, count)
            return
        for first from 0 <= first < self.d by self.slab:
            t.points, t.width, t.resume = points + first, min(self.slab, self.d - first), first > 0
            for i from 0 <= i < (0 if self.packed else self.count) by PANEL_ROWS:
                pack_panel(
                    self.X + first, self.d, t.width, &self.rows[i], self.count - i,
                    self.panels + i * t.width,
                )
            panel_totals(&t, count, self.code)
        self.packed = self.slab == self.d

    cdef void sum_lengthwise(self, const real* points, Py_ssize_t count) noexcept nogil:
        cdef const real* rows[LANES]
        cdef const real* point
        cdef Py_ssize_t first, i, d = self.d
        cdef vec total
        for first from 0 <= first < self.count by LANES:
            for i in range(LANES):
                rows[i] = self.X + self.rows[min(first + i, self.count - 1)] * d
            for i in range(count):
                point = points + i * d
                if self.code == MANHATTAN:
                    total = lengthwise_totals(point, rows, d, MANHATTAN, self.p)
                elif self.code == INNER_PRODUCT:
                    total = lengthwise_totals(point, rows, d, INNER_PRODUCT, self.p)
                elif self.code == SQEUCLIDEAN:
                    total = lengthwise_totals(point, rows, d, SQEUCLIDEAN, self.p)
                else:
                    total = lengthwise_totals(point, rows, d, self.code, self.p)
                store(self.totals + i * CHUNK_STRIDE + first, total)
