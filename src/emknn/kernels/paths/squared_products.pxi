# Products with the squares of geodesic distances, which are never stored. Sums are in double.

cdef enum:
    SQUARED_ROWS = 4
    SQUARED_COLUMNS = 256  # of SQUARED_ROWS rows stay in the first-level cache for all vectors
    GEODESIC_STRIP = 2048  # columns: the rows that nearby points share stay in the second level

geodesic_strip_width = GEODESIC_STRIP


cdef inline void add_squared_tile(
    const real** rows, Py_ssize_t j, Py_ssize_t stop, const real* upcoming,
    const double* x_rows, double* y_rows, const double* x, double* y,
) noexcept nogil:
    """y_rows += S x and y += S' x_rows, where S is the square of columns j to stop of `rows`."""
    cdef wide[SQUARED_ROWS] sums, factors
    cdef wide square, column_sum, x_columns
    cdef double single
    cdef int r
    for r in range(SQUARED_ROWS):
        sums[r], factors[r] = splat_wide(0), splat_wide(x_rows[r])
    while j + WIDE_LANES <= stop:
        prefetch(upcoming + j)
        x_columns, column_sum = load_wide(x + j), load_wide(y + j)
        for r in range(SQUARED_ROWS):
            square = load_widened(rows[r] + j)
            square = square * square
            sums[r] = sums[r] + square * x_columns
            column_sum = column_sum + square * factors[r]
        store_wide(y + j, column_sum)
        j += WIDE_LANES
    for r in range(SQUARED_ROWS):
        y_rows[r] += sum_wide(sums[r])
    for j in range(j, stop):
        for r in range(SQUARED_ROWS):
            single = <double>rows[r][j] * rows[r][j]
            y_rows[r] += single * x[j]
            y[j] += single * x_rows[r]


def add_squared_product(
    const real[:, ::1] distances, Py_ssize_t first, Py_ssize_t stop,
    const double[:, ::1] x, double[:, ::1] y,
):
    """Add to y (vectors, n) the share of x @ distances**2 that rows first to stop account for.

    The matrix is symmetric, so only entries on or above the diagonal tiles are read.
    """
    cdef const real* rows[SQUARED_ROWS]
    cdef double[SQUARED_ROWS] x_rows, y_rows
    cdef Py_ssize_t n = distances.shape[0], i = first, j, end, c, r, count
    cdef double share
    with nogil:
        while i < stop:
            count = min(<Py_ssize_t>SQUARED_ROWS, stop - i)
            for r in range(SQUARED_ROWS):
                rows[r] = &distances[i + min(r, count - 1), 0]
            j, end, share = i, i + count, 0.5  # the diagonal tile is met from both sides
            while j < n:
                for c in range(x.shape[0]):
                    for r in range(SQUARED_ROWS):
                        x_rows[r], y_rows[r] = share * x[c, i + r] if r < count else 0, 0
                    add_squared_tile(
                        rows, j, end, rows[c % SQUARED_ROWS] + SQUARED_COLUMNS,
                        x_rows, y_rows, &x[c, 0], &y[c, 0],
                    )
                    for r in range(count):
                        y[c, i + r] += share * y_rows[r]
                j, end, share = end, min(end + SQUARED_COLUMNS, n), 1
            i += count


cdef inline void extend_geodesics(
    Edges links, Py_ssize_t point, const real* strip, Py_ssize_t stride, Py_ssize_t width,
    real* geodesics,
) noexcept nogil:
    """geodesics = the least, over the point's links, of the weight plus that row of `strip`."""
    cdef vec[4] least
    cdef vec step, one = unit_factor
    cdef const real* row
    cdef Py_ssize_t j = 0, e, u
    while j + 4 * LANES <= width:
        for u in range(4):
            least[u] = splat(INFINITY)
        for e in range(links.starts[point], links.starts[point + 1]):
            row, step = strip + links.heads[e] * stride + j, splat(links.weights[e]) * one
            for u in range(4 * VECTOR_BYTES // 64):  # the CPU does not foresee so many streams
                prefetch(<const char*>row + 1024 + 64 * u)
            for u in range(4):
                least[u] = vmin(load(row + u * LANES) + step, least[u])
        for u in range(4):
            store(geodesics + j + u * LANES, least[u])
        j += 4 * LANES
    for u in range(j, width):
        geodesics[u] = INFINITY
    for e in range(links.starts[point], links.starts[point + 1]):
        row = strip + links.heads[e] * stride
        for u in range(j, width):
            geodesics[u] = min(row[u] + links.weights[e], geodesics[u])


cdef inline double dot_with_squares(
    const real* values, const double* x, Py_ssize_t count
) noexcept nogil:
    cdef wide[4] sums
    cdef wide value
    cdef Py_ssize_t j = 0, u
    for u in range(4):
        sums[u] = splat_wide(0)
    while j + 4 * WIDE_LANES <= count:
        for u in range(4):
            value = load_widened(values + j)
            sums[u] = sums[u] + value * value * load_wide(x + j)
            j += WIDE_LANES
    cdef double total = sum_wide(sums[0] + sums[1] + sums[2] + sums[3])
    for j in range(j, count):
        total += <double>values[j] * values[j] * x[j]
    return total


def project_squared_geodesics(
    links, const Py_ssize_t[::1] points, const real[:, ::1] distances, Py_ssize_t first,
    const double[:, ::1] x, double[:, ::1] products,
):
    """products[i] = x @ g**2 over the strip of columns from `first`, g the geodesics of points[i].

    `links` joins each new point to rows of `distances`.
    """
    cdef Edges g = edges_of(links)
    cdef real[GEODESIC_STRIP] geodesics
    cdef Py_ssize_t i, c, stride = distances.shape[1]
    cdef Py_ssize_t width = min(<Py_ssize_t>GEODESIC_STRIP, stride - first)
    with nogil:
        for i in range(points.shape[0]):
            extend_geodesics(g, points[i], &distances[0, first], stride, width, geodesics)
            for c in range(x.shape[0]):
                products[i, c] = dot_with_squares(geodesics, &x[c, first], width)
