# Rows of class scores, which may be much shorter than a vector.


cdef inline real sum_of(const real* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef vec sums = splat(0)
    while at + LANES <= count:
        sums = sums + load(values + at)
        at += LANES
    cdef real total = sum_lanes(sums) if at else 0
    while at < count:
        total += values[at]
        at += 1
    return total


cdef inline real largest_of(const real* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at
    cdef real largest = values[0]
    cdef vec lanes_largest
    if count < LANES:
        for at in range(1, count):
            largest = max(largest, values[at])
        return largest
    lanes_largest = load(values + count - LANES)
    for at in range(count // LANES):
        lanes_largest = vmax(lanes_largest, load(values + at * LANES))
    return max_lanes(lanes_largest)


cdef void softmax_in_place(real* rows, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Shares stop at e^-40, since subnormal numbers would slow all that follows."""
    cdef Py_ssize_t i, c, at
    cdef real common
    for i in range(n):
        common = largest_of(rows + i * k, k)
        for c in range(k):
            rows[i * k + c] -= common
    for at from 0 <= at < n * k by LANES:
        store_some(rows + at, vexp(vmax(load_some(rows + at, n * k - at), splat(-40))), n * k - at)
    for i in range(n):
        common = 1 / sum_of(rows + i * k, k)
        for c in range(k):
            rows[i * k + c] *= common


def softmax_rows(real[:, ::1] rows, const int64_t[::1] codes, real labelled_weight):
    """In place. A row whose code is not negative gets `labelled_weight` there, and 0 elsewhere."""
    cdef Py_ssize_t i, n = rows.shape[0], k = rows.shape[1], step = 1 + 4096 // k
    with nogil:
        for i from 0 <= i < n by step:
            softmax_in_place(&rows[i, 0], min(step, n - i), k)
        for i in range(0 if codes is None else n):
            if codes[i] >= 0:
                memset(&rows[i, 0], 0, k * sizeof(real))
                rows[i, codes[i]] = labelled_weight


def centre_rows(real[:, ::1] rows):
    """Subtract from each row its mean."""
    cdef Py_ssize_t i, c, k = rows.shape[1]
    cdef real mean
    with nogil:
        for i in range(rows.shape[0]):
            mean = sum_of(&rows[i, 0], k) / k
            for c in range(k):
                rows[i, c] -= mean


def share_votes(
    const real[:, ::1] similarities, const int64_t[:, ::1] codes, real sharpness,
    real[:, ::1] shares,
):
    """Add to shares (n, classes) each row's similarities^sharpness, scaled to sum to one.

    A row's similarities fall, from at most 1. If all are 0, the first takes the whole vote.
    """
    cdef Py_ssize_t i, j, k = similarities.shape[1]
    cdef Scratch scratch = Scratch()
    cdef real* votes = <real*>scratch.take((k + LANES) * sizeof(real))
    cdef real scale
    cdef vec ratios, powers
    with nogil:
        for i in range(similarities.shape[0]):
            scale = 1 / max(similarities[i, 0], REAL_MIN)
            for j from 0 <= j < k by LANES:
                ratios = load_some(&similarities[i, j], k - j) * splat(scale)
                powers = vexp(splat(sharpness) * vlog(vmax(ratios, splat(REAL_MIN))))
                store(votes + j, choose(less(splat(0), ratios), powers, splat(sharpness == 0)))
            votes[0] = 1
            scale = 1 / sum_of(votes, k)
            for j in range(k):
                shares[i, codes[i, j]] += scale * votes[j]
