# k-means inside each class, for all classes in one pass. Lanes are rows of one class.

cdef enum:
    CENTRE_TILE = 4
    ROW_VECTORS = 2
    ROW_TILE = ROW_VECTORS * LANES


cdef inline void nearest_to_columns(
    const real* columns, Py_ssize_t d, const real* centres, Py_ssize_t m, vec* least, vec* places
) noexcept nogil:
    """For ROW_TILE rows, transposed: the least squared distance to m centres, and to which."""
    cdef vec[CENTRE_TILE][ROW_VECTORS] squares
    cdef (const real*)[CENTRE_TILE] tile
    cdef Py_ssize_t first, j, c, u
    cdef vec gap
    for u in range(ROW_VECTORS):
        least[u], places[u] = splat(INFINITY), splat(0)
    for first from 0 <= first < m by CENTRE_TILE:
        for c in range(CENTRE_TILE):
            tile[c] = centres + min(first + c, m - 1) * d  # a repeat never wins
            for u in range(ROW_VECTORS):
                squares[c][u] = splat(0)
        for j in range(d):
            for c in range(CENTRE_TILE):
                for u in range(ROW_VECTORS):
                    gap = load(columns + j * ROW_TILE + u * LANES) - splat(tile[c][j])
                    squares[c][u] = squares[c][u] + gap * gap
        for c in range(CENTRE_TILE):
            for u in range(ROW_VECTORS):
                places[u] = choose(less(squares[c][u], least[u]), splat(first + c), places[u])
                least[u] = vmin(least[u], squares[c][u])


def nearest_of_own_class(
    const real[:, ::1] X, const int64_t[::1] codes, const int64_t[::1] rows,
    const real[:, ::1] centres, const int64_t[::1] class_starts,
    int64_t[::1] numbers, real[::1] squares,
):
    """For the `rows` of X, best sorted by their codes: the nearest centre among those from
    class_starts[code] to class_starts[code + 1], and the squared distance. Of equals, the first."""
    cdef Py_ssize_t code, count, u, j, first, at = 0, d = X.shape[1]
    cdef Scratch scratch = Scratch()
    cdef real* columns = <real*>scratch.take(d * ROW_TILE * sizeof(real))
    cdef vec[ROW_VECTORS] least, places
    memset(columns, 0, d * ROW_TILE * sizeof(real))
    with nogil:
        while at < rows.shape[0]:
            code, count = codes[rows[at]], 0
            while count < min(ROW_TILE, rows.shape[0] - at) and codes[rows[at + count]] == code:
                for j in range(d):
                    columns[j * ROW_TILE + count] = X[rows[at + count], j]
                count += 1
            first = class_starts[code]
            nearest_to_columns(
                columns, d, &centres[first, 0], class_starts[code + 1] - first, least, places
            )
            for u in range(count):
                numbers[rows[at + u]] = first + <Py_ssize_t>lane_of(places[u // LANES], u % LANES)
                squares[rows[at + u]] = lane_of(least[u // LANES], u % LANES)
            at += count


def sum_by_group(
    const real[:, ::1] X, const int64_t[::1] groups, const double[::1] weights,
    double[:, ::1] sums, double[::1] masses,
):
    """Add each weighted row, and its weight, to its group's. A negative group is none."""
    cdef Py_ssize_t i, j
    cdef double* total
    with nogil:
        for i in range(X.shape[0]):
            if groups[i] >= 0:
                total = &sums[groups[i], 0]
                masses[groups[i]] += weights[i]
                for j in range(X.shape[1]):
                    total[j] += weights[i] * X[i, j]
