# Squared Mahalanobis distances from a strip to components. The mean is always subtracted first,
# so data far from the origin loses no digits.


cdef inline void add_whitened(
    vec[DEPTH]* y, int first, const real* factors, Py_ssize_t d, const vec* column
) noexcept nogil:
    """Rows `first` to 2 of the register tile take one more column."""
    cdef int r, u
    for r in range(first, 3):
        for u in range(DEPTH):
            y[r][u] = y[r][u] + splat(factors[r * d]) * column[u]


cdef inline void centre_column(vec* out, const vec* column, real centre) noexcept nogil:
    cdef int u
    for u in range(DEPTH):
        out[u] = column[u] - splat(centre)


cdef inline void add_squares(vec* total, const vec* column, vec* copy) noexcept nogil:
    cdef int u
    for u in range(DEPTH):
        total[u] = total[u] + column[u] * column[u]
    if copy:
        copy_column(copy, column)


cdef inline void triangular_distances(
    vec* out, const vec* strip, Py_ssize_t d, const real* mean, const real* whitener,
    const vec* limit, vec* centred, vec* whitened,
) noexcept nogil:
    """out = |W (x - mean)|^2 for a lower-triangular W, three rows of W at a time.

    The first j terms cost only j^2 / 2, so stop, with a lower bound, once every row has reached
    its `limit`. `centred` is scratch; `whitened`, if given, receives W (x - mean).
    """
    cdef vec[3][DEPTH] y
    cdef vec[DEPTH] total
    cdef const real* factors
    cdef Py_ssize_t i, j, r, u, ragged = d % 3
    fill_column(total, 0)
    if ragged:
        centre_column(centred, strip, mean[0])
        for u in range(DEPTH):
            y[0][u] = splat(whitener[0]) * centred[u]
        add_squares(total, y[0], whitened)
    if ragged == 2:
        centre_column(centred + DEPTH, strip + DEPTH, mean[1])
        for u in range(DEPTH):
            y[0][u] = splat(whitener[d]) * centred[u] + splat(whitener[d + 1]) * centred[DEPTH + u]
        add_squares(total, y[0], whitened + DEPTH if whitened else NULL)
    copy_column(out, total)
    for j in range(ragged, d, 3):
        if limit and not rows_above(limit, out):
            return
        for r in range(3):
            centre_column(centred + (j + r) * DEPTH, strip + (j + r) * DEPTH, mean[j + r])
            fill_column(y[r], 0)
        factors = whitener + j * d
        for i in range(0, j - 2, 4):
            for r in range(3):  # the next rows of W, which for a wide mixture is beyond L2
                prefetch(factors + (3 + r) * d + i)
            for r in range(4):
                add_whitened(y, 0, factors + i + r, d, centred + (i + r) * DEPTH)
        for i in range((j + 1) // 4 * 4, j + 1):
            add_whitened(y, 0, factors + i, d, centred + i * DEPTH)
        add_whitened(y, 1, factors + j + 1, d, centred + (j + 1) * DEPTH)
        add_whitened(y, 2, factors + j + 2, d, centred + (j + 2) * DEPTH)
        if whitened:
            for r in range(3):
                copy_column(whitened + (j + r) * DEPTH, y[r])
        for u in range(DEPTH):
            out[u] = out[u] + y[0][u] * y[0][u] + y[1][u] * y[1][u] + y[2][u] * y[2][u]


cdef inline void axis_distances(
    vec* out, const vec* strip, Py_ssize_t d, const real* means, const real* scales, Py_ssize_t k,
    const real* upcoming,
) noexcept nogil:
    """Column c of out = sum_j (scales[c, j] (x_j - means[c, j]))^2; no scales means ones.

    Two components share each load of the strip. The rows at `upcoming` are fetched meanwhile.
    """
    cdef vec[2][DEPTH] total
    cdef Py_ssize_t[2] pair
    cdef vec x, z
    cdef const char* ahead = <const char*>upcoming
    cdef Py_ssize_t c, j, r, u, pace = STRIP * sizeof(real) // ((k + 1) // 2) + 1
    for c in range(0, k, 2):
        for r in range(2):
            pair[r] = min(c + r, k - 1)
            fill_column(total[r], 0)
        if scales:
            for j in range(d):
                prefetch(ahead)
                ahead += pace
                for u in range(DEPTH):
                    x = strip[j * DEPTH + u]
                    for r in range(2):
                        z = (x - splat(means[pair[r] * d + j])) * splat(scales[pair[r] * d + j])
                        total[r][u] = total[r][u] + z * z
        else:
            for j in range(d):
                prefetch(ahead)
                ahead += pace
                for u in range(DEPTH):
                    x = strip[j * DEPTH + u]
                    for r in range(2):
                        z = x - splat(means[pair[r] * d + j])
                        total[r][u] = total[r][u] + z * z
        for r in range(2):
            copy_column(out + pair[r] * DEPTH, total[r])


def capped_square_distances(
    const real[:, ::1] X, const real[:, ::1] centres, const real[::1] caps, real[:, :] out
):
    """out[c, i] = min(caps[i], |X[i] - centres[c]|^2), the inner step of k-means++."""
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1], k = centres.shape[0], start = 0, c, t
    cdef StripScratch scratch = StripScratch()
    cdef vec* strip = scratch.take_columns(d)
    cdef vec* distances = scratch.take_columns(k)
    cdef Py_ssize_t[STRIP] rows
    with nogil:
        while start < n:
            choose_strip_rows(rows, start, n, NULL)
            load_strip(strip, &X[0, 0], d, rows)
            axis_distances(distances, strip, d, &centres[0, 0], NULL, k, &X[0, 0] + (start + STRIP) * d)
            for c in range(k):
                for t in range(min(<Py_ssize_t>STRIP, n - start)):
                    out[c, start + t] = min(caps[start + t], (<real*>distances)[c * STRIP + t])
            start += STRIP
