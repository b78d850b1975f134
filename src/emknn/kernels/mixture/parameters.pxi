# From sums to parameters, in double. These are kernels because on small data a dozen NumPy calls
# would cost more than the pass over the rows.

from libc.math cimport isfinite, sqrt


def guess_means(const real[:, ::1] X, real[:, ::1] means):
    """Each becomes the mean of a few rows from all over X; exact where a feature is constant."""
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1], count = min(n, 16), t, a
    cdef real share = 1.0 / count
    cdef const real* row
    memcpy(&means[0, 0], &X[0, 0], d * sizeof(real))
    for t in range(count):
        row = &X[t * n // count, 0]
        for a in range(d):
            means[0, a] += share * (row[a] - X[0, a])
    for t in range(1, means.shape[0]):
        memcpy(&means[t, 0], &means[0, 0], d * sizeof(real))


def share_centre(
    const double[::1] weights, const real[:, ::1] means, const double[:, :] variances, bint tied,
    real[:, ::1] centre,
):
    """centre (1, d) = the weighted mean of the means; exact in a feature where they agree.

    Returns the largest ratio of a squared distance from it to a variance (k or 1, d or 1), in the
    worst component or, if `tied`, on average; 0 if there are no variances.
    """
    cdef Py_ssize_t k = means.shape[0], d = means.shape[1], c, a
    cdef double total = 0, worst = 0, shift, gap, variance, between, within
    for c in range(k):
        total += weights[c]
    for a in range(d):
        shift = between = within = 0
        for c in range(k):
            shift += weights[c] * (<double>means[c, a] - means[0, a])
        centre[0, a] = means[0, a] + shift / total
        for c in range(0 if variances is None else k):
            gap = <double>means[c, a] - centre[0, a]
            variance = variances[min(c, variances.shape[0] - 1), min(a, variances.shape[1] - 1)]
            between, within = between + weights[c] * gap * gap, within + weights[c] * variance
            if not tied and gap * gap > worst * variance:
                worst = gap * gap / variance
        if tied and between > worst * within:
            worst = between / within
    return worst


cdef inline double second_moment(
    const double* row, Py_ssize_t d, bint full, Py_ssize_t a
) noexcept nogil:
    """Entry (a, a) in a row of sums."""
    return row[1 + d + (a * (a + 3) // 2 if full else a)]


cdef void scale_floors(
    double[::1] floors, const double* sums, Py_ssize_t k, int kind, const real[:, ::1] centres,
    double total,
) noexcept nogil:
    """Multiply each floor by min(1, the feature's variance over all rows). A feature that is
    constant to rounding has no scale, and takes the mean of the others' floors."""
    cdef Py_ssize_t d = centres.shape[1], width = moment_count(d, kind), c, a, n_varying = 0
    cdef bint full = kind == FULL_COVARIANCE, own = centres.shape[0] > 1
    cdef const double* row
    cdef double mean, gap, variance, floor_total = 0
    for a in range(d):
        mean = variance = 0
        for c in range(k):
            row = sums + c * width
            mean += row[0] * (<double>centres[c * own, a] - centres[0, a]) + row[1 + a]
        mean /= total
        for c in range(k):
            row = sums + c * width
            gap = <double>centres[c * own, a] - centres[0, a] - mean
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


cdef double estimate_tied(
    double* lower, const double* sums, Py_ssize_t k, Py_ssize_t d, const double* floors,
    double* gap,
) noexcept nogil:
    """The total covariance less that of the components' means. Returns the cancellation."""
    cdef const double* pooled = sums + k * (1 + d)
    cdef const double* row
    cdef double weighted, cancellation = 0
    cdef Py_ssize_t c, a, b
    add_scatter(lower, pooled, d, 1 / pooled[0])
    for c in range(k):
        row = sums + c * (1 + d)
        for a in range(d if row[0] > 0 else 0):
            gap[a] = row[1 + a] / row[0] - pooled[1 + a] / pooled[0]
        for a in range(d if row[0] > 0 else 0):
            weighted = row[0] / pooled[0] * gap[a]
            for b in range(a + 1):
                lower[a * d + b] -= weighted * gap[b]
    for a in range(d):
        weighted = second_moment(pooled, d, True, a) / pooled[0]
        if not isfinite(weighted):
            return NAN
        cancellation = max(cancellation, weighted / (max(0, lower[a * d + a]) + floors[a] + 1e-300))
    return cancellation


cdef double estimate_variances(
    double* variances, const double* row, Py_ssize_t d, bint full, bint spherical,
    const double* floors,
) noexcept nogil:
    """Of one component. Returns the cancellation: in the worst variance, or else in their sum."""
    cdef double mass = row[0] if row[0] > 0 else INFINITY
    cdef double square, floored, squares = 0, kept = 0, worst = 0
    cdef Py_ssize_t a
    for a in range(d):
        square = second_moment(row, d, full, a) / mass
        variances[a] = max(0, square - (row[1 + a] / mass) * (row[1 + a] / mass))
        floored = variances[a] + floors[a] + 1e-300
        squares, kept = squares + square, kept + floored
        if square > worst * floored:
            worst = square / floored
    if not isfinite(squares + row[0]):
        return NAN
    return squares / kept if spherical else worst


cdef void regularise(
    double* covariance, Py_ssize_t d, bint square, const double* floors, double ridge,
    double shrinkage,
) noexcept nogil:
    """Shrink towards a sphere, raise the diagonal, and fill in a square's upper triangle."""
    cdef Py_ssize_t a, b, top, stride = d + 1 if square else 1
    cdef double variance, sphere = 0
    for a in range(d):
        covariance[a * stride] = max(0, covariance[a * stride])
        sphere += covariance[a * stride]
    for a in range(d):
        variance = (1 - shrinkage) * covariance[a * stride] + shrinkage * sphere / d
        covariance[a * stride] = (1 + ridge) * variance + floors[a]
    if not square:
        return
    for a in range(d if shrinkage else 0):
        for b in range(a):
            covariance[a * d + b] *= 1 - shrinkage
    for top in range(0, d, 64):  # so few rows that their column stays in the cache
        for b in range(min(top + 64, d)):
            for a in range(max(top, b + 1), min(top + 64, d)):
                covariance[b * d + a] = covariance[a * d + b]


def estimate_gaussians(
    const double[::1] all_sums, int summed_kind, const real[:, ::1] centres, int kind,
    bint scaled, double ridge, double shrinkage, double least_weight, double[::1] floors,
    double[::1] weights, real[:, ::1] means, double[:, :, ::1] covariances,
):
    """Fill weights, means and (zeroed) covariances from sums about k centres or one; if `scaled`,
    fit the floors to the data. The mean of an empty component is left as it is.

    Returns the total mass, and the cancellation: the largest ratio of a second moment to the
    variance got from it. Both are NaN if a sum is not finite.
    """
    cdef Py_ssize_t k = means.shape[0], d = means.shape[1], c, a
    cdef bint full = summed_kind == FULL_COVARIANCE, own = centres.shape[0] > 1
    cdef Py_ssize_t width = moment_count(d, summed_kind)
    cdef const double* sums = &all_sums[0]
    cdef const double* row
    cdef Scratch scratch = Scratch()
    cdef double* variances = <double*>scratch.take(d * sizeof(double))
    cdef double* covariance
    cdef double total = 0, cancellation = 0, lost
    for c in range(k):
        total += sums[c * width]
    if scaled and summed_kind == TIED_COVARIANCE:
        scale_floors(floors, sums + k * width, 1, FULL_COVARIANCE, centres, total)
    elif scaled:
        scale_floors(floors, sums, k, summed_kind, centres, total)
    for c in range(k):
        row = sums + c * width
        weights[c] = row[0] / total if row[0] > least_weight * total else least_weight
        for a in range(d if row[0] > 0 else 0):
            means[c, a] = centres[c * own, a] + row[1 + a] / row[0]
        if summed_kind == TIED_COVARIANCE:
            continue
        covariance = &covariances[0 if kind == TIED_COVARIANCE else c, 0, 0]
        lost = estimate_variances(
            covariance if kind == DIAGONAL_COVARIANCE else variances, row, d, full,
            kind == SPHERICAL_COVARIANCE, &floors[0],
        )
        if not lost >= 0:
            return NAN, NAN
        cancellation = max(cancellation, lost)
        if full and row[0] > 0:
            add_scatter(covariance, row, d, 1 / (total if kind == TIED_COVARIANCE else row[0]))
        if kind == SPHERICAL_COVARIANCE:
            for a in range(d):
                covariance[0] += variances[a] + floors[a]
            covariance[0] /= d
        elif kind != TIED_COVARIANCE:
            regularise(covariance, d, full, &floors[0], ridge * full, shrinkage)
    if summed_kind == TIED_COVARIANCE and total > 0:
        cancellation = estimate_tied(&covariances[0, 0, 0], sums, k, d, &floors[0], variances)
    if kind == TIED_COVARIANCE:
        regularise(&covariances[0, 0, 0], d, True, &floors[0], ridge, shrinkage)
    return (total if cancellation >= 0 else NAN), cancellation
