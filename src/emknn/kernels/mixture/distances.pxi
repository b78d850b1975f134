# Squared Mahalanobis distances from a strip to components. The mean is always subtracted first,
# so data far from the origin loses no digits.


cdef enum:
    BAND = 6  # rows of a whitener in a register tile, which is half a strip wide


cdef inline void centre_column(vec* out, const vec* column, real centre) noexcept nogil:
    cdef vec subtrahend = splat(centre)
    cdef int u
    for u in range(DEPTH):
        out[u] = column[u] - subtrahend


cdef inline void add_whitened(
    vec[2]* y, int first, const real* factors, Py_ssize_t d, const vec* half_column
) noexcept nogil:
    """The tile's rows from `first` on take one more column."""
    cdef vec left = half_column[0], right = half_column[1], factor
    cdef int r
    for r in range(first, BAND):
        factor = splat(factors[r * d])
        y[r][0], y[r][1] = y[r][0] + factor * left, y[r][1] + factor * right


cdef inline void whiten_band(
    vec* out, const vec* centred, Py_ssize_t d, Py_ssize_t j, const real* band, vec* whitened
) noexcept nogil:
    """For half a strip, add the squares of rows j to j + BAND of W (x - mean)."""
    cdef vec[BAND][2] y
    cdef Py_ssize_t i, r, u
    for r in range(BAND):
        y[r][0] = y[r][1] = splat(0)
    for i in range(j):
        add_whitened(y, 0, band + i, d, centred + i * DEPTH)
        prefetch(band + (BAND + (i & 7)) * d + i)  # the next band: a wide mixture is beyond L2
    band, centred = band + j, centred + j * DEPTH
    add_whitened(y, 0, band, d, centred)  # the corner, spelt out so that y stays in registers
    add_whitened(y, 1, band + 1, d, centred + 1 * DEPTH)
    add_whitened(y, 2, band + 2, d, centred + 2 * DEPTH)
    add_whitened(y, 3, band + 3, d, centred + 3 * DEPTH)
    add_whitened(y, 4, band + 4, d, centred + 4 * DEPTH)
    add_whitened(y, 5, band + 5, d, centred + 5 * DEPTH)
    for u in range(2):
        out[u] = out[u] + (y[0][u] * y[0][u] + y[1][u] * y[1][u] + y[2][u] * y[2][u]) + (
            y[3][u] * y[3][u] + y[4][u] * y[4][u] + y[5][u] * y[5][u]
        )
    if whitened:
        for r in range(BAND):
            whitened[(j + r) * DEPTH], whitened[(j + r) * DEPTH + 1] = y[r][0], y[r][1]


cdef inline void repeat_last_row(vec* column) noexcept nogil:
    column[2] = column[3] = splat(lane_of(column[1], LANES - 1))


cdef inline void triangular_distances(
    vec* out, const vec* strip, Py_ssize_t d, const real* mean, const real* whitener,
    const vec* limit, vec* centred, vec* whitened, Py_ssize_t rows_left,
) noexcept nogil:
    """out = |W (x - mean)|^2 for a lower-triangular W: a few rows singly, then bands.

    The first j terms cost only j^2 / 2, so stop, with a lower bound, once every row has reached
    its `limit`. `centred` is scratch; `whitened`, if given, receives W (x - mean).
    Where the `rows_left` fit in half a strip, the other half just repeats the last.
    """
    cdef vec[DEPTH] y, total
    cdef Py_ssize_t i, j, u, half, ragged = d % BAND
    fill_column(total, 0)
    for j in range(min(ragged, BAND - 1)):
        centre_column(y, strip + j * DEPTH, mean[j])
        copy_column(centred + j * DEPTH, y)
        for u in range(DEPTH):
            y[u] = y[u] * splat(whitener[j * d + j])
        for i in range(j):
            for u in range(DEPTH):
                y[u] = y[u] + splat(whitener[j * d + i]) * centred[i * DEPTH + u]
        for u in range(DEPTH):
            total[u] = total[u] + y[u] * y[u]
        if whitened:
            copy_column(whitened + j * DEPTH, y)
    copy_column(out, total)
    for j in range(ragged, d, 6):
        if limit and not rows_above(limit, out):
            return
        for i in range(BAND):
            centre_column(centred + (j + i) * DEPTH, strip + (j + i) * DEPTH, mean[j + i])
        for half in range(0, DEPTH if 2 * rows_left > STRIP else 2, 2):
            whiten_band(
                out + half, centred + half, d, j, whitener + j * d,
                whitened + half if whitened else NULL,
            )
        if 2 * rows_left <= STRIP:
            repeat_last_row(out)
            for i in range(BAND if whitened else 0):
                repeat_last_row(whitened + (j + i) * DEPTH)


cdef inline void axis_tile(
    vec* out, const vec* strip, Py_ssize_t d, const real* means, const real* scales, int count,
    bint scaled, Stream* stream,
) noexcept nogil:
    """One or two components, which share each load of the strip."""
    cdef vec[2][DEPTH] total
    cdef vec x, z
    cdef Py_ssize_t j, r, u
    for r in range(count):
        fill_column(total[r], 0)
    for j in range(d):
        fetch_more(stream)
        for u in range(DEPTH):
            x = in_register(strip[j * DEPTH + u])
            for r in range(count):
                z = x - splat(means[r * d + j])
                if scaled:
                    z = z * splat(scales[r * d + j])
                total[r][u] = total[r][u] + z * z
    for r in range(count):
        copy_column(out + r * DEPTH, total[r])


cdef inline void axis_distances(
    vec* out, const vec* strip, Py_ssize_t d, const real* means, const real* scales, bint scaled,
    Py_ssize_t k, const real* upcoming,
) noexcept nogil:
    """Column c of out = sum_j (scales[c, j] (x_j - means[c, j]))^2, with scales only if `scaled`.

    The rows at `upcoming` are fetched meanwhile.
    """
    cdef Stream stream = Stream(<const char*>upcoming, STRIP * sizeof(real) // ((k + 1) // 2) + 1)
    cdef Py_ssize_t c
    for c in range(0, k - 1, 2):
        axis_tile(out + c * DEPTH, strip, d, means + c * d, scales + c * d, 2, scaled, &stream)
    if k % 2:
        c = k - 1
        axis_tile(out + c * DEPTH, strip, d, means + c * d, scales + c * d, 1, scaled, &stream)


def capped_square_distances(
    const real[:, ::1] X, const real[:, ::1] centres, const real[::1] caps, real[:, :] out
):
    """out[c, i] = min(caps[i], |X[i] - centres[c]|^2), the inner step of k-means++."""
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1], k = centres.shape[0], start = 0, c, t
    cdef Scratch scratch = Scratch()
    cdef vec* strip = take_columns(scratch, d)
    cdef vec* distances = take_columns(scratch, k)
    cdef const real* first = &centres[0, 0]
    cdef Py_ssize_t[STRIP] rows
    with nogil:
        while start < n:
            choose_strip_rows(rows, start, n, NULL)
            load_strip(strip, &X[0, 0], d, rows)
            axis_distances(distances, strip, d, first, first, False, k, &X[start, 0] + STRIP * d)
            for c in range(k):
                for t in range(min(<Py_ssize_t>STRIP, n - start)):
                    out[c, start + t] = min(caps[start + t], (<real*>distances)[c * STRIP + t])
            start += STRIP
