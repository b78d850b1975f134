# From sums to parameters, and from covariances to whiteners, in double. These are kernels because
# on small data a dozen NumPy calls would cost more than the pass over the rows.

from libc.math cimport isfinite, sqrt


cdef inline double second_moment(
    const double* row, Py_ssize_t d, bint full, Py_ssize_t a
) noexcept nogil:
    """Entry (a, a) in a row of sums."""
    return row[1 + d + (a * (a + 3) // 2 if full else a)]


cdef void scale_floors(
    double[::1] floors, const double* sums, bint full, const real[:, ::1] centres, double total
) noexcept nogil:
    """Multiply each floor by min(1, the feature's variance over all rows). A feature that is
    constant to rounding has no scale, and takes the mean of the others' floors."""
    cdef Py_ssize_t k = centres.shape[0], d = centres.shape[1], c, a, n_varying = 0
    cdef const double* row
    cdef double mean, gap, variance, floor_total = 0
    for a in range(d):
        mean = variance = 0
        for c in range(k):
            row = sums + c * moment_count(d, full)
            mean += (row[0] * (<double>centres[c, a] - centres[0, a]) + row[1 + a]) / total
        for c in range(k):
            row = sums + c * moment_count(d, full)
            gap = <double>centres[c, a] - centres[0, a] - mean
            variance += second_moment(row, d, full, a) + gap * (2 * row[1 + a] + gap * row[0])
        variance /= total
        if variance > (2 * REAL_EPSILON * (centres[0, a] + mean)) ** 2:
            floors[a] *= min(1, variance)
            floor_total += floors[a]
            n_varying += 1
        else:
            floors[a] = -floors[a]
    for a in range(d):
        if floors[a] < 0:
            floors[a] = floor_total / n_varying if n_varying else -floors[a]


cdef void add_scatter(
    double* lower, const double* row, Py_ssize_t d, double factor
) noexcept nogil:
    """Add factor * the scatter of a full row of sums about its own mean."""
    cdef const double* second = row + 1 + d
    cdef double shift
    cdef Py_ssize_t a, b
    for a in range(d):
        shift = row[1 + a] / row[0]
        for b in range(a + 1):
            lower[a * d + b] += factor * (second[b] - shift * row[1 + b])
        second += a + 1


cdef void subtract_between(
    double* lower, const double* sums, const real[:, ::1] centres, double total, double* gap
) noexcept nogil:
    """Within-component covariance = total covariance - that of the components' means."""
    cdef Py_ssize_t k = centres.shape[0], d = centres.shape[1], c, a, b
    cdef const double* pooled = sums + k * moment_count(d, False)
    cdef const double* row
    for c in range(k):
        row = sums + c * moment_count(d, False)
        if row[0] > 0:
            for a in range(d):
                gap[a] = <double>centres[c, a] - centres[0, a] + row[1 + a] / row[0]
                gap[a] -= pooled[1 + a] / pooled[0]
                for b in range(a + 1):
                    lower[a * d + b] -= row[0] / total * gap[a] * gap[b]


cdef void regularise(
    double* covariance, Py_ssize_t d, bint square, const double* floors, double ridge,
    double shrinkage,
) noexcept nogil:
    """Shrink towards a sphere, raise the diagonal, and fill in a square's upper triangle."""
    cdef Py_ssize_t a, b, stride = d + 1 if square else 1
    cdef double variance, sphere = 0
    for a in range(d):
        covariance[a * stride] = max(0, covariance[a * stride])
        sphere += covariance[a * stride] / d
    for a in range(d):
        variance = (1 - shrinkage) * covariance[a * stride] + shrinkage * sphere
        covariance[a * stride] = (1 + ridge) * variance + floors[a]
        for b in range(a if square else 0):
            covariance[a * d + b] *= 1 - shrinkage
            covariance[b * d + a] = covariance[a * d + b]


def estimate_gaussians(
    const double[::1] all_sums, int summed_kind, const real[:, ::1] centres, int kind,
    bint scaled, double ridge, double shrinkage, double[::1] floors, double[::1] weights,
    real[:, ::1] means, double[:, :, ::1] covariances,
):
    """Fill weights, means and (zeroed) covariances; if `scaled`, fit the floors to the data.

    Returns the total mass, and the cancellation: the largest ratio of a second moment to the
    variance got from it. Both are NaN if a sum is not finite. An empty component stays put.
    """
    cdef Py_ssize_t k = centres.shape[0], d = centres.shape[1], c, a
    cdef bint full = summed_kind == FULL_COVARIANCE, tied = kind == TIED_COVARIANCE
    cdef Py_ssize_t width = moment_count(d, full)
    cdef const double* sums = &all_sums[0]
    cdef const double* row
    cdef Scratch scratch = Scratch()
    cdef double* variances = <double*>scratch.take(d * sizeof(double))
    cdef double total = 0, cancellation = 0, mass, shift, square
    cdef double* covariance = &covariances[0, 0, 0]
    for c in range(k):
        total += sums[c * width]
    if scaled:
        scale_floors(floors, sums, full, centres, total)
    for c in range(k):
        row = sums + c * width
        mass = row[0] if row[0] > 0 else INFINITY
        weights[c] = max(row[0] / total, 1e-30)  # its logarithm must be finite
        for a in range(d):
            shift, square = row[1 + a] / mass, second_moment(row, d, full, a) / mass
            if not isfinite(square + row[0]):
                return NAN, NAN
            means[c, a], variances[a] = centres[c, a] + shift, max(0, square - shift * shift)
            cancellation = max(cancellation, square / (variances[a] + floors[a] + 1e-300))
        if full and row[0] > 0:
            add_scatter(&covariances[0 if tied else c, 0, 0], row, d, 1 / (total if tied else mass))
        if kind == FULL_COVARIANCE:
            regularise(&covariances[c, 0, 0], d, True, &floors[0], ridge, shrinkage)
        elif not tied:
            regularise(variances, d, False, &floors[0], 0, shrinkage)
            for a in range(d):
                if kind == DIAGONAL_COVARIANCE:
                    covariances[c, 0, a] = variances[a]
                else:
                    covariances[c, 0, 0] += variances[a] / d
    if summed_kind == TIED_COVARIANCE:
        row = sums + k * width
        add_scatter(covariance, row, d, 1 / total)
        subtract_between(covariance, sums, centres, total, variances)
        for a in range(d):
            square = second_moment(row, d, True, a) / total
            square /= max(0, covariance[a * d + a]) + floors[a] + 1e-300
            cancellation = max(cancellation, square)
    if tied:
        regularise(covariance, d, True, &floors[0], ridge, shrinkage)
    return total, cancellation


cdef enum:
    SWEEP = 8 * WIDE_LANES  # columns that an elimination keeps in registers


cdef inline void eliminate(
    double* out, const double* rows, Py_ssize_t stride, const double* factors, Py_ssize_t first,
    Py_ssize_t last, double scale,
) noexcept nogil:
    """out = scale * (out - sum of factors[p] * rows[p] for p in [first, last)), SWEEP wide."""
    cdef wide[8] rest
    cdef Py_ssize_t p, u
    for u in range(8):
        rest[u] = load_wide(out + u * WIDE_LANES)
    for p in range(first, last):
        for u in range(8):
            rest[u] -= splat_wide(factors[p]) * load_wide(rows + p * stride + u * WIDE_LANES)
    for u in range(8):
        store_wide(out + u * WIDE_LANES, rest[u] * splat_wide(scale))


cdef double invert_cholesky(
    const double* covariance, real* whitener, Py_ssize_t d, Py_ssize_t stride, double* upper,
    double* inverse, double* factors,
) noexcept nogil:
    """W = L^-1 where C = L L^T; returns log det W, or NaN if C is not positive definite.

    One sweep: row i of L^T and of W are rows i of C and of I, less the same combination of their
    earlier rows, over the same pivot.
    """
    cdef Py_ssize_t i, p, part, at
    cdef double pivot, log_det = 0
    for i in range(d):
        pivot = covariance[i * d + i]
        for p in range(i):
            factors[p] = upper[p * stride + i]
            pivot -= factors[p] * factors[p]
        if not 0 < pivot < INFINITY:
            return NAN
        pivot = 1 / sqrt(pivot)
        log_det += log(pivot)
        memcpy(upper + i * stride, covariance + i * d, d * sizeof(double))
        memset(upper + i * stride + d, 0, (stride - d) * sizeof(double))
        memset(inverse + i * stride, 0, stride * sizeof(double))
        inverse[i * stride + i] = 1
        for part in range((d + SWEEP - 1) // SWEEP):
            at = part * SWEEP
            if at + SWEEP > i:
                eliminate(upper + i * stride + at, upper + at, stride, factors, 0, i, pivot)
            if at <= i:
                eliminate(inverse + i * stride + at, inverse + at, stride, factors, at, i, pivot)
        for p in range(d):
            whitener[i * d + p] = inverse[i * stride + p]
    return log_det


def factor_covariances(
    const double[:, :, ::1] covariances, Py_ssize_t d, real[:, :, ::1] whiteners,
    double[::1] log_dets,
):
    """Fill whiteners W, with W^T W = C^-1, and log det W. Returns whether every C allowed it."""
    cdef Py_ssize_t c, a, width = covariances.shape[2]
    cdef Py_ssize_t stride = (d + SWEEP - 1) // SWEEP * SWEEP + 8  # no power of two, for the cache
    cdef bint square = covariances.shape[1] > 1
    cdef Scratch scratch = Scratch()
    cdef double* work = <double*>scratch.take(square * (2 * d + 1) * stride * sizeof(double))
    cdef double scale, total = 0
    with nogil:
        for c in range(covariances.shape[0]):
            if square:
                log_dets[c] = invert_cholesky(
                    &covariances[c, 0, 0], &whiteners[c, 0, 0], d, stride, work,
                    work + d * stride, work + 2 * d * stride,
                )
            else:
                log_dets[c] = 0
                for a in range(width):
                    whiteners[c, 0, a] = scale = 1 / sqrt(covariances[c, 0, a])
                    log_dets[c] += log(scale) * (d // width)
            total += log_dets[c]
    return isfinite(total) != 0


def are_whiteners(const real[:, :, ::1] stacked):
    """Whether each has a positive diagonal, and only zeros above it."""
    cdef Py_ssize_t c, a, b, height = stacked.shape[1], width = stacked.shape[2]
    cdef bint wrong = False
    for c in range(stacked.shape[0]):
        for a in range(width):
            wrong |= not 0 < stacked[c, a % height, a] < INFINITY
            for b in range(a + 1, height):
                wrong |= stacked[c, a, b] != 0
    return not wrong
