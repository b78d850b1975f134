# A strip is STRIP rows, transposed so that lanes are rows: column j is the DEPTH vectors from
# strip[j * DEPTH]. Any number of features then fills the vectors, and a parameter is one splat.

cimport cython

cdef enum:
    DEPTH = 4
    STRIP = DEPTH * LANES  # at most 64: one bit a row in a uint64

cdef enum CovarianceKind:
    FULL_COVARIANCE, TIED_COVARIANCE, DIAGONAL_COVARIANCE, SPHERICAL_COVARIANCE
    NO_COVARIANCE  # sums for means alone


cdef struct Stream:
    # Memory that a loop fetches for later, a little at each turn.
    const char* next
    Py_ssize_t pace


cdef inline void fetch_more(Stream* stream) noexcept nogil:
    prefetch(stream.next)
    stream.next += stream.pace


cdef vec* take_columns(Scratch scratch, Py_ssize_t count) except NULL:
    return <vec*>scratch.take(count * DEPTH * sizeof(vec))


cdef inline void copy_column(vec* out, const vec* column) noexcept nogil:
    # GCC would turn a loop into a memcpy by halves, which stalls the next load.
    out[0], out[1], out[2], out[3] = column[0], column[1], column[2], column[3]


cdef inline void fill_column(vec* out, real value) noexcept nogil:
    out[0] = out[1] = out[2] = out[3] = splat(value)


cdef inline void choose_strip_rows(
    Py_ssize_t* rows, Py_ssize_t start, Py_ssize_t n, const int64_t* order
) noexcept nogil:
    """The next rows, in `order` if there is one. Past the end, the last row is repeated."""
    cdef Py_ssize_t t
    for t in range(STRIP):
        rows[t] = start + t
    for t in range(n - start, STRIP):
        rows[t] = n - 1
    if order:
        for t in range(STRIP):
            rows[t] = order[rows[t]]


cdef inline bint are_consecutive(const Py_ssize_t* rows) noexcept nogil:
    cdef Py_ssize_t t, uneven = 0
    for t in range(STRIP):
        uneven |= rows[t] - rows[0] - t
    return not uneven


cdef inline void load_narrow(vec* strip, const real* first_row, int width) noexcept nogil:
    """With a constant width the compiler turns this into shuffles."""
    cdef real[3 * STRIP] columns
    cdef int t, j
    for t in range(STRIP):
        for j in range(width):
            columns[j * STRIP + t] = first_row[t * width + j]
    for j in range(width):
        copy_column(strip + j * DEPTH, <vec*>columns + j * DEPTH)


cdef void load_strip(
    vec* strip, const real* matrix, Py_ssize_t width, const Py_ssize_t* rows
) noexcept nogil:
    cdef const real* sources[LANES]
    cdef Py_ssize_t u, t
    if width <= 3 and are_consecutive(rows):
        if width == 1:
            copy_column(strip, <const vec*>(matrix + rows[0]))
        elif width == 2:
            load_narrow(strip, matrix + 2 * rows[0], 2)
        else:
            load_narrow(strip, matrix + 3 * rows[0], 3)
        return
    for u in range(DEPTH):
        for t in range(LANES):
            sources[t] = matrix + rows[u * LANES + t] * width
        transpose_rows(sources, NULL, width, <real*>(strip + u), STRIP)


cdef void store_strip(
    const vec* strip, real* matrix, Py_ssize_t width, const Py_ssize_t* rows
) noexcept nogil:
    """The inverse of load_strip."""
    cdef vec[LANES] square
    cdef Py_ssize_t u, t, j, step
    if width < LANES:
        for j in range(width):
            for t in range(STRIP):
                matrix[rows[t] * width + j] = (<const real*>strip)[j * STRIP + t]
        return
    for u in range(DEPTH):
        for step in range((width + LANES - 1) // LANES):
            j = min(step * LANES, width - LANES)
            for t in range(LANES):
                square[t] = strip[(j + t) * DEPTH + u]
            transpose_lanes(square)
            for t in range(LANES):
                store(matrix + rows[u * LANES + t] * width + j, square[t])


cdef inline void load_row_weights(
    vec* column, const real* weights, const Py_ssize_t* rows, Py_ssize_t rows_left
) noexcept nogil:
    """Ones if there are no weights; zero for the repeats that fill the last strip."""
    cdef Py_ssize_t t
    if weights:
        load_strip(column, weights, 1, rows)
    else:
        fill_column(column, 1)
    for t in range(rows_left, STRIP):
        (<real*>column)[t] = 0


cdef inline uint64_t rows_above(const vec* column, const vec* bound) noexcept nogil:
    """Bit t is set if row t of the column exceeds its bound."""
    cdef uint64_t bits = 0
    cdef int u
    for u in range(DEPTH):
        bits |= <uint64_t>mask_bits(less(bound[u], column[u])) << (u * LANES)
    return bits
