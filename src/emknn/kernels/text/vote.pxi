# The prototypes most similar to each document, when part of each similarity is already known.


cdef inline real score_floor(const real* scores, Py_ssize_t m, Py_ssize_t k) noexcept nogil:
    """A value that k of the scores reach: the least of the maxima of k or more disjoint sets."""
    cdef Py_ssize_t first = 0, at, stride = (k + LANES - 1) // LANES * LANES
    cdef vec largest, floor = splat(INFINITY)
    while first < stride:
        largest, at = splat(-INFINITY), first
        while at + LANES <= m:
            largest = vmax(largest, load(scores + at))
            at += stride
        floor = vmin(floor, largest)
        first += LANES
    return min_lanes(floor)


cdef inline void select_largest(
    const real* scores, Py_ssize_t m, Py_ssize_t k, real* best, int64_t* numbers
) noexcept nogil:
    """The k largest scores, in order; of equals, the first."""
    cdef Py_ssize_t start, number, place, found = 0
    cdef vec floor = splat(score_floor(scores, m, k))
    cdef unsigned passing
    for start from 0 <= start < m by LANES:
        passing = mask_bits(less_equal(floor, load_some(scores + start, m - start)))
        while passing:
            number = start + lowest_bit(passing)
            passing &= passing - 1
            if number >= m or (found == k and scores[number] <= best[k - 1]):
                continue
            place = min(found, k - 1)
            while place and best[place - 1] < scores[number]:
                best[place], numbers[place] = best[place - 1], numbers[place - 1]
                place -= 1
            best[place], numbers[place] = scores[number], number
            found += found < k


def add_terms_and_select(
    const int64_t[::1] starts, const int32_t[::1] terms, const real[::1] values,
    const int64_t[::1] list_starts, const int32_t[::1] holders, const real[::1] weights,
    real[:, ::1] scores, real[:, ::1] best, int64_t[:, ::1] numbers,
):
    """Add to scores (n, m) the CSR rows' products with the terms' lists, and keep the best."""
    cdef Py_ssize_t i, entry, at
    cdef real* row
    cdef real value
    with nogil:
        for i in range(scores.shape[0]):
            row = &scores[i, 0]
            for entry in range(starts[i], starts[i + 1]):
                value = values[entry]
                for at in range(list_starts[terms[entry]], list_starts[terms[entry] + 1]):
                    row[holders[at]] += value * weights[at]
            select_largest(row, scores.shape[1], best.shape[1], &best[i, 0], &numbers[i, 0])
