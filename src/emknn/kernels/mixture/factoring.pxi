# From covariances C = L L^T to whiteners W = L^-1, in double, by one sweep: row i of L^T and of W
# are rows i of C and of I, less the same combination of their earlier rows, over the same pivot.
#
# Columns are kept in bands of SWEEP, each contiguous. Band q holds the rows of L^T that reach it,
# (q + 1) SWEEP of them, and then those of W, so row p of W is the band's row p + SWEEP.

cdef enum:
    SWEEP = 3 * WIDE_LANES


cdef inline void eliminate(
    double* band, const double* factors, Py_ssize_t first, Py_ssize_t i, int height
) noexcept nogil:
    """Row i + r of the band loses factors[p, r] times row p, for p from `first` up to i."""
    cdef wide[4][3] rest
    cdef Py_ssize_t p, r, u
    for r in range(height):
        for u in range(3):
            rest[r][u] = load_wide(band + (i + r) * SWEEP + u * WIDE_LANES)
    for p in range(first, i):
        for r in range(height):
            for u in range(3):
                rest[r][u] -= (
                    splat_wide(factors[p * SWEEP + r])
                    * load_wide(band + p * SWEEP + u * WIDE_LANES)
                )
    for r in range(height):
        for u in range(3):
            store_wide(band + (i + r) * SWEEP + u * WIDE_LANES, rest[r][u])


cdef void sweep_square(
    double* band, Py_ssize_t first, const double* factors, Py_ssize_t top, Py_ssize_t count,
    double* pivots,
) noexcept nogil:
    """Finish `count` rows from `top` in a band that is zero above row `first`.

    `factors` is the band of L^T whose diagonal they cross. It goes first, and finds the pivots.
    """
    cdef int height = min(4, <int>WIDE_LANES)  # divides SWEEP
    cdef Py_ssize_t r, j
    cdef double* row
    for r in range(count):
        if r % height == 0:
            eliminate(band, factors + r, first, top + r, height)
        else:
            eliminate(band, factors + r, top + r - r % height, top + r, 1)
        row = band + (top + r) * SWEEP
        if band == factors:
            pivots[r] = 1 / sqrt(row[r])
        for j in range(3):
            store_wide(row, load_wide(row) * splat_wide(pivots[r]))
            row += WIDE_LANES


cdef void invert_cholesky(
    const double* covariance, real* whitener, Py_ssize_t d, double* bands
) noexcept nogil:
    """If C is not positive definite, the diagonal of W is not finite."""
    cdef Py_ssize_t n_bands = (d + SWEEP - 1) // SWEEP, size = (n_bands + 1) * SWEEP * SWEEP
    cdef Py_ssize_t own, q, top, count, left, r, j
    cdef double[SWEEP] pivots
    cdef double* band
    for own in range(n_bands):
        top = own * SWEEP
        count = min(<Py_ssize_t>SWEEP, d - top)
        for q in range(own, n_bands):
            band, left = bands + q * size, q * SWEEP
            for r in range(top, top + SWEEP):
                for j in range(SWEEP):
                    band[r * SWEEP + j] = (
                        covariance[r * d + left + j] if r < d and left + j < d else 0
                    )
            sweep_square(band, 0, bands + own * size, top, count, pivots)
        memset(whitener + top * d, 0, count * d * sizeof(real))
        for q in range(own + 1):
            band, left = bands + q * size + SWEEP * SWEEP, q * SWEEP
            memset(band + top * SWEEP, 0, SWEEP * SWEEP * sizeof(double))
            for r in range(count if q == own else 0):
                band[(top + r) * SWEEP + r] = 1
            sweep_square(band, left, bands + own * size, top, count, pivots)
            for r in range(top, top + count):
                for j in range(min(<Py_ssize_t>SWEEP, r + 1 - left)):
                    whitener[r * d + left + j] = band[r * SWEEP + j]


cdef double log_determinant(
    const real* whitener, Py_ssize_t height, Py_ssize_t width, Py_ssize_t d
) noexcept nogil:
    """Not finite unless the diagonal is positive. One logarithm serves a long run of factors."""
    cdef Py_ssize_t a, stride = width + 1 if height > 1 else 1
    cdef double product = 1, total = 0
    for a in range(width):
        product *= whitener[a * stride]
        if not 1e-100 < product < 1e100:
            total, product = total + log(product), 1
    return (total + log(product)) * (d // width)


def factor_covariances(
    const double[:, :, ::1] covariances, Py_ssize_t d, real[:, :, ::1] whiteners,
    double[::1] log_dets,
):
    """Fill whiteners W, with W^T W = C^-1, and log det W. Returns whether every C allowed it."""
    cdef Py_ssize_t c, a, height = covariances.shape[1], width = covariances.shape[2]
    cdef Scratch scratch = Scratch()
    cdef double* bands = <double*>scratch.take((height > 1) * (d + 2 * SWEEP) ** 2 * sizeof(double))
    cdef double total = 0
    with nogil:
        for c in range(covariances.shape[0]):
            if height > 1:
                invert_cholesky(&covariances[c, 0, 0], &whiteners[c, 0, 0], d, bands)
            else:
                for a in range(width):
                    whiteners[c, 0, a] = 1 / sqrt(covariances[c, 0, a])
            log_dets[c] = log_determinant(&whiteners[c, 0, 0], height, width, d)
            total += log_dets[c]
    return isfinite(total) != 0


def measure_whiteners(const real[:, :, ::1] whiteners, Py_ssize_t d, double[::1] log_dets):
    """Fill log det W. Returns whether each has a positive diagonal, and only zeros above it."""
    cdef Py_ssize_t c, a, b, height = whiteners.shape[1], width = whiteners.shape[2]
    cdef const real* row
    cdef mask zero = equal(splat(0), splat(0))
    cdef double total = 0
    for c in range(whiteners.shape[0]):
        log_dets[c] = log_determinant(&whiteners[c, 0, 0], height, width, d)
        total += log_dets[c]
        for a in range(height - 1):
            row, b = &whiteners[c, a, 0], a + 1
            while b + LANES <= height:
                zero = zero & equal(load(row + b), splat(0))
                b += LANES
            for b in range(b, height):
                total += NAN if row[b] else 0
    return isfinite(total) and not mask_bits(~zero)


def are_symmetric(const double[:, :, ::1] stacked, double tolerance):
    """To that share of the root of the two diagonal entries."""
    cdef Py_ssize_t c, a, b
    cdef double gap
    cdef bint lopsided = False
    for c in range(stacked.shape[0]):
        for a in range(stacked.shape[1]):
            for b in range(a):
                if gap := stacked[c, a, b] - stacked[c, b, a]:
                    lopsided |= (gap / stacked[c, a, a]) * (gap / stacked[c, b, b]) > tolerance ** 2
    return not lopsided
