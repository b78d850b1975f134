# Guess which few of many values are the least, without a branch on any of them.
#
# A search that proposes these first, and in order, has nearly its final reach at once: few other
# rows are measured, and few that were kept are displaced. A wrong guess costs only time.
#
# The values are dealt into about twice as many groups as are wanted. Each carries its position in
# its lowest bits, so each group's minimum says where it came from, and no two minima are equal.

cdef enum:
    MOST_CANDIDATES = 4096  # positions that fit in the tag
    MOST_LIKELIEST = 256
    LIKELIEST_ROOM = 2 * MOST_LIKELIEST + 2 * LANES


cdef inline vec tagged(vec values, Py_ssize_t first) noexcept nogil:
    """Infinity becomes NaN, which no minimum takes."""
    cdef mask high = <mask> vmax(values, splat(REAL_MIN)) & <lane_int> -MOST_CANDIDATES
    return <vec> (high | lane_numbers(first))


cdef Py_ssize_t find_likeliest(
    const real* values, Py_ssize_t count, Py_ssize_t wanted, int32_t* positions
) noexcept nogil:
    """Write up to `wanted` distinct positions, the best first, and return how many.

    `values` is infinite from count up to a multiple of 2 LANES. `positions` has LIKELIEST_ROOM,
    and wanted is at most MOST_LIKELIEST.
    """
    cdef real[LIKELIEST_ROOM] minima
    cdef lane_int[2 * LANES] ranks
    cdef lane_int tag
    cdef vec low, high, other
    cdef mask low_rank, high_rank
    cdef Py_ssize_t first, i, u, found = 0
    cdef Py_ssize_t groups = (min(count, 2 * wanted + 1) + 2 * LANES - 1) & -2 * LANES
    for first from 0 <= first < groups by 2 * LANES:
        low, high = tagged(splat(REAL_MAX), first), tagged(splat(REAL_MAX), first + LANES)
        for i from first <= i < count by groups:
            low = vmin(tagged(load(values + i), i), low)
            high = vmin(tagged(load(values + i + LANES), i + LANES), high)
        store(minima + first, low)
        store(minima + first + LANES, high)
    for first from 0 <= first < groups by 2 * LANES:
        low, high = load(minima + first), load(minima + first + LANES)
        low_rank = high_rank = <mask> splat(0)
        for i from 0 <= i < groups by 4:
            for u in range(4):
                other = splat(minima[i + u])
                low_rank -= less(other, low)
                high_rank -= less(other, high)
        store(<real*> ranks, <vec> low_rank)
        store(<real*> ranks + LANES, <vec> high_rank)
        for u in range(2 * LANES):
            memcpy(&tag, minima + first + u, sizeof(tag))
            positions[ranks[u]] = tag & MOST_CANDIDATES - 1
    while found < min(wanted, groups) and positions[found] < count:
        found += 1
    return found
