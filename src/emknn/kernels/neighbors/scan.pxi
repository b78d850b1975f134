# Direct differences in `real`, with rows as lanes.
#
# A *panel* is PANEL_ROWS rows transposed: for each feature, two vectors. A *total* is a distance
# before its root. Totals have no cancellation, so their error is relative; see `total_limit`.

cdef enum:
    PANEL_ROWS = 2 * LANES
    SCAN_QUERIES = 4  # times two vectors: the register tile

panel_rows = PANEL_ROWS


cdef void pack_panel(
    const real* X, Py_ssize_t d, const int32_t* rows, Py_ssize_t count, real* panel
) noexcept nogil:
    """Transpose the first min(count, PANEL_ROWS) of `rows`; spare lanes repeat the last."""
    cdef const real* sources[PANEL_ROWS]
    cdef vec[LANES] square
    cdef Py_ssize_t i, j, half, step
    for i in range(PANEL_ROWS):
        sources[i] = X + rows[min(i, count - 1)] * d
    for half in range(2):
        for step in range(d // LANES):
            for i in range(LANES):
                square[i] = load(sources[half * LANES + i] + step * LANES)
            transpose_lanes(square)
            for i in range(LANES):
                store(panel + (step * LANES + i) * PANEL_ROWS + half * LANES, square[i])
    for j in range(d // LANES * LANES, d):
        for i in range(PANEL_ROWS):
            panel[j * PANEL_ROWS + i] = sources[i][j]


cdef vec gap_power(vec gap, real p) noexcept nogil:
    """|gap|^p; 0 on underflow, and just under the largest real on overflow."""
    cdef vec size = vabs(gap), highest = splat(88 if sizeof(real) == 4 else 709)
    cdef vec power = vexp(vmin(splat(p) * vlog(vmax(size, splat(REAL_MIN))), highest))
    return choose(less(size, splat(REAL_MIN)), splat(0), power)


cdef inline vec add_gaps(vec total, vec gap, MetricCode code, real p) noexcept nogil:
    if code == MANHATTAN:
        return total + vabs(gap)
    if code == CHEBYSHEV:
        return vmax(total, vabs(gap))
    if code == MINKOWSKI:
        return total + gap_power(gap, p)
    return total + gap * gap


cdef inline void tile_totals(
    const real* panel, const real** points, int count, Py_ssize_t d, MetricCode code, real p,
    vec* totals,
) noexcept nogil:
    cdef vec[2 * SCAN_QUERIES] running
    cdef vec low, high, point
    cdef Py_ssize_t j, u
    for u in range(2 * count):
        running[u] = splat(0)
    for j in range(d):
        low, high = load(panel + j * PANEL_ROWS), load(panel + j * PANEL_ROWS + LANES)
        for u in range(count):
            point = splat(points[u][j])
            running[2 * u] = add_gaps(running[2 * u], low - point, code, p)
            running[2 * u + 1] = add_gaps(running[2 * u + 1], high - point, code, p)
    for u in range(2 * count):
        totals[u] = running[u]


cdef inline void panel_totals(
    const real* panel, const real** points, int count, Py_ssize_t d, MetricCode code, real p,
    vec* totals,
) noexcept nogil:
    """Two vectors of totals for each of `count` points. Constant codes give a loop each."""
    if code == MANHATTAN:
        tile_totals(panel, points, count, d, MANHATTAN, p, totals)
    elif code == CHEBYSHEV:
        tile_totals(panel, points, count, d, CHEBYSHEV, p, totals)
    elif code == MINKOWSKI:
        tile_totals(panel, points, count, d, MINKOWSKI, p, totals)
    else:
        tile_totals(panel, points, count, d, SQEUCLIDEAN, p, totals)


cdef inline void block_totals(
    const real* panel, const real* first, Py_ssize_t count, Py_ssize_t d, MetricCode code, real p,
    vec* totals,
) noexcept nogil:
    """panel_totals for the min(count, SCAN_QUERIES) consecutive points from `first`."""
    cdef const real* points[SCAN_QUERIES]
    cdef Py_ssize_t u
    for u in range(SCAN_QUERIES):
        points[u] = first + min(u, count - 1) * d
    if count == 1:
        panel_totals(panel, points, 1, d, code, p, totals)
    else:
        panel_totals(panel, points, SCAN_QUERIES, d, code, p, totals)


cdef inline real total_limit(Judge judge, Py_ssize_t q) noexcept nogil:
    """No row within reach has a computed total above this.

    Each gap is rounded once, its square once, and d terms of one sign are added: a relative error
    under (d + 3) eps. Underflow adds less than REAL_MIN a term. A power exp(p log gap) adds p eps
    for the gap, and 4 eps on an exponent of at most 709.
    """
    cdef double limit = judge.reach(q), roundings = 2 * judge.d + 16
    if judge.code == MINKOWSKI:
        limit, roundings = pow(limit, judge.p), roundings + 4 * judge.p + 4096
    elif judge.code != MANHATTAN and judge.code != CHEBYSHEV:
        limit *= limit
    limit = limit * (1 + roundings * REAL_EPSILON) + (judge.d + 1.0) * REAL_MIN
    return limit if limit < REAL_MAX else INFINITY


cdef inline void propose_panel(
    Judge judge, Py_ssize_t q, const vec* totals, const int32_t* rows, Py_ssize_t count,
    real* limit,
) noexcept nogil:
    cdef uint64_t near = mask_bits(less_equal(totals[0], splat(limit[0])))
    cdef int lane
    near |= <uint64_t> mask_bits(less_equal(totals[1], splat(limit[0]))) << LANES
    while near:
        lane = lowest_bit(near)
        near &= near - 1
        if lane < count and (<const real*> totals)[lane] <= limit[0]:
            if judge.propose(q, rows[lane]):
                limit[0] = total_limit(judge, q)


def scan_rows(Judge judge, const real[:, ::1] view, const int32_t[::1] rows):
    """Propose those of view[rows] within reach of each query."""
    cdef vec[2 * SCAN_QUERIES] totals
    cdef Py_ssize_t q, u, start, n = rows.shape[0], m = judge.keepers.count, d = view.shape[1]
    cdef real* panel = <real*> judge.keepers.borrow(PANEL_ROWS * d * sizeof(real))
    cdef real* limits = <real*> judge.keepers.borrow(m * sizeof(real))
    with nogil:
        for q in range(m):
            limits[q] = total_limit(judge, q)
        for start from 0 <= start < n by PANEL_ROWS:
            pack_panel(&view[0, 0], d, &rows[start], n - start, panel)
            for q from 0 <= q < m by SCAN_QUERIES:
                block_totals(panel, &judge.points[q, 0], m - q, d, judge.code, judge.p, totals)
                for u in range(min(<Py_ssize_t> SCAN_QUERIES, m - q)):
                    propose_panel(
                        judge, q + u, &totals[2 * u], &rows[start], n - start, &limits[q + u]
                    )


cdef inline vec roots_of(vec totals, MetricCode code, real p) noexcept nogil:
    if code == EUCLIDEAN:
        return vsqrt(totals)
    return gap_power(totals, 1 / p) if code == MINKOWSKI else totals


def fill_distances(
    const real[:, ::1] X, const real[:, ::1] Y, MetricCode code, real p, real[:, ::1] panels,
    real[:, :] out,
):
    """out[i, j] = distance(X[i], Y[j]); out's rows are contiguous, and `panels` is scratch."""
    cdef vec[2 * SCAN_QUERIES] totals
    cdef int32_t[PANEL_ROWS] rows
    cdef Py_ssize_t i, j, u, half, column, m = X.shape[0], n = Y.shape[0], d = X.shape[1]
    with nogil:
        for j in range(PANEL_ROWS):
            rows[j] = j
        for j from 0 <= j < n by PANEL_ROWS:
            pack_panel(&Y[j, 0], d, rows, n - j, &panels[j // PANEL_ROWS, 0])
        for i from 0 <= i < m by SCAN_QUERIES:
            for j from 0 <= j < n by PANEL_ROWS:
                block_totals(&panels[j // PANEL_ROWS, 0], &X[i, 0], m - i, d, code, p, totals)
                for u in range(min(<Py_ssize_t> SCAN_QUERIES, m - i)):
                    for half in range(2 if j + LANES < n else 1):
                        column = j + half * LANES
                        store_some(
                            &out[i + u, column], roots_of(totals[2 * u + half], code, p), n - column
                        )
