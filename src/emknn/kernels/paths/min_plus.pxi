# The two steps of blocked Floyd-Warshall: close a small square, and multiply in (min, +).

cdef enum:
    MIN_PLUS_ROWS = 4
    MIN_PLUS_VECTORS = 2
    MIN_PLUS_COLUMNS = MIN_PLUS_VECTORS * LANES
    MIN_PLUS_DEPTH = 128

pivots_per_block = MIN_PLUS_DEPTH


def scatter_edges(graph, Py_ssize_t first, real[:, ::1] rows):
    """Rows `first` onwards of the weight matrix: infinite without an edge, zero on the diagonal."""
    cdef Edges g = edges_of(graph)
    cdef Py_ssize_t i, j, e
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(rows.shape[1]):
                rows[i, j] = INFINITY
            rows[i, first + i] = 0
            for e in range(g.starts[first + i], g.starts[first + i + 1]):
                rows[i, g.heads[e]] = min(g.weights[e], rows[i, g.heads[e]])


def close_square(real[:, :] square):
    """Floyd-Warshall in place on a square whose rows are contiguous."""
    cdef Py_ssize_t i, j, k, n = square.shape[0]
    cdef real* row
    cdef real* pivot_row
    cdef real to_pivot
    with nogil:
        for k in range(n):
            for i in range(n):
                row, pivot_row, to_pivot = &square[i, 0], &square[k, 0], square[i, k]
                if i == k or to_pivot == INFINITY:
                    continue
                j = 0
                while j + LANES <= n:
                    store(row + j, vmin(splat(to_pivot) + load(pivot_row + j), load(row + j)))
                    j += LANES
                for j in range(j, n):
                    row[j] = min(to_pivot + pivot_row[j], row[j])


cdef inline void min_plus_tile(
    real** cells, const real** left, const vec* panel, Py_ssize_t depth
) noexcept nogil:
    """The register tile: cells[r][:] = min(cells[r][:], left[r][k] + panel[k, :]) over k."""
    cdef vec[MIN_PLUS_ROWS][MIN_PLUS_VECTORS] least
    cdef vec step, one = unit_factor
    cdef Py_ssize_t k, r, u
    for r in range(MIN_PLUS_ROWS):
        for u in range(MIN_PLUS_VECTORS):
            least[r][u] = load(cells[r] + u * LANES)
    for k in range(depth):
        for r in range(MIN_PLUS_ROWS):
            step = splat(left[r][k]) * one
            for u in range(MIN_PLUS_VECTORS):
                least[r][u] = vmin(step + panel[k * MIN_PLUS_VECTORS + u], least[r][u])
    for r in range(MIN_PLUS_ROWS):
        for u in range(MIN_PLUS_VECTORS):
            store(cells[r] + u * LANES, least[r][u])


def min_plus(real[:, :] result, const real[:, :] left, const real[:, :] right):
    """result = min(result, left (min, +) right). Rows are contiguous in all three.

    `left` has at most MIN_PLUS_DEPTH columns, and `result` at least MIN_PLUS_COLUMNS. Taking a
    minimum twice changes nothing, so tiles at the edges simply overlap their neighbours.
    """
    cdef vec[MIN_PLUS_DEPTH * MIN_PLUS_VECTORS] panel
    cdef real* cells[MIN_PLUS_ROWS]
    cdef const real* left_rows[MIN_PLUS_ROWS]
    cdef Py_ssize_t n_rows = result.shape[0], n_columns = result.shape[1], depth = left.shape[1]
    cdef Py_ssize_t i, j = 0, k, r, u
    with nogil:
        while j < n_columns:
            j = min(j, n_columns - MIN_PLUS_COLUMNS)
            for k in range(depth):
                for u in range(MIN_PLUS_VECTORS):
                    panel[k * MIN_PLUS_VECTORS + u] = load(&right[k, j] + u * LANES)
            i = 0
            while i < n_rows:
                for r in range(MIN_PLUS_ROWS):
                    k = min(i + r, n_rows - 1)
                    cells[r], left_rows[r] = &result[k, j], &left[k, 0]
                    prefetch(cells[r] + 2 * MIN_PLUS_COLUMNS)
                min_plus_tile(cells, left_rows, panel, depth)
                i += MIN_PLUS_ROWS
            j += MIN_PLUS_COLUMNS
