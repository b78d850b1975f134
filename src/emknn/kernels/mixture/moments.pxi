# The sums of the M-step. With e = x - centre, a component's row of sums is
#     sum r,  sum r e (d values),  sum r e e^T (the lower triangle by rows, or the diagonal).
# Tied components, and k-means, need only the first two.
# Centres lie near the means, so nothing cancels. Short runs are added up in `real`, and those
# totals in double.
#
# The loops come in two forms: over a whole strip, with lanes as rows, and over a batch of chosen
# rows, with lanes as features.

cdef enum:
    PANEL = 2 * LANES  # features that a batch is cut into
    OUTER_HEIGHT = REGISTERS // 4  # times two vectors: the register tile


cdef inline Py_ssize_t moment_count(Py_ssize_t d, int kind) noexcept nogil:
    if kind == TIED_COVARIANCE or kind == NO_COVARIANCE:
        return 1 + d
    return 1 + d + (d * (d + 1) // 2 if kind == FULL_COVARIANCE else d)


cdef inline vec strip_dot(const vec* a, const vec* b, vec start) noexcept nogil:
    return start + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


cdef inline vec strip_sum(const vec* a, vec start) noexcept nogil:
    return start + ((a[0] + a[1]) + (a[2] + a[3]))


cdef inline void sum_strip_diagonal(
    vec* sums, const vec* strip, Py_ssize_t d, const real* centre, const vec* shares, bint squares
) noexcept nogil:
    cdef vec[DEPTH] r, e, weighted
    cdef Py_ssize_t a, u
    copy_column(r, shares)
    sums[0] = strip_sum(r, sums[0])
    for a in range(d):
        centre_column(e, strip + a * DEPTH, centre[a])
        if squares:
            for u in range(DEPTH):
                weighted[u] = r[u] * e[u]
            sums[1 + a] = strip_sum(weighted, sums[1 + a])
            sums[1 + d + a] = strip_dot(weighted, e, sums[1 + d + a])
        else:
            sums[1 + a] = strip_dot(r, e, sums[1 + a])


cdef inline void sum_strip_full(
    vec* sums, const vec* strip, Py_ssize_t d, const real* centre, const vec* shares, vec* centred
) noexcept nogil:
    """Two rows of the triangle share each load of an earlier column."""
    cdef vec[2][DEPTH] weighted
    cdef vec[DEPTH] e
    cdef vec* upper = sums + 1 + d
    cdef vec* lower
    cdef Py_ssize_t a, b, r, u
    sums[0] = strip_sum(shares, sums[0])
    if d % 2:
        centre_column(e, strip, centre[0])
        for u in range(DEPTH):
            weighted[0][u] = shares[u] * e[u]
        copy_column(centred, e)
        sums[1], upper[0] = strip_sum(weighted[0], sums[1]), strip_dot(weighted[0], e, upper[0])
        upper += 1
    for a in range(d % 2, d, 2):
        lower = upper + a + 1
        for r in range(2):
            centre_column(e, strip + (a + r) * DEPTH, centre[a + r])
            for u in range(DEPTH):
                weighted[r][u] = shares[u] * e[u]
            copy_column(centred + (a + r) * DEPTH, e)
            sums[1 + a + r] = strip_sum(weighted[r], sums[1 + a + r])
            if r == 0:
                upper[a] = strip_dot(weighted[0], e, upper[a])
        lower[a], lower[a + 1] = (
            strip_dot(weighted[0], e, lower[a]), strip_dot(weighted[1], e, lower[a + 1])
        )
        for b in range(a):
            for u in range(DEPTH):
                e[u] = in_register(centred[b * DEPTH + u])
            upper[b] = strip_dot(weighted[0], e, upper[b])
            lower[b] = strip_dot(weighted[1], e, lower[b])
        upper = lower + a + 2


cdef inline void add_widened(double* sums, const real* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        sums[j] += values[j]


cdef void sum_batch_diagonal(
    double* sums, const real** rows, const real* shares, Py_ssize_t count, Py_ssize_t d,
    const real* centre, real* totals, bint squares,
) noexcept nogil:
    """Two rows by two vectors at a time. Needs d >= LANES and an even count."""
    cdef vec[2][2] first, second
    cdef vec[2] origin
    cdef Py_ssize_t[2] at
    cdef vec e, weighted
    cdef Py_ssize_t panel, t, r, u
    for panel in range((d + PANEL - 1) // PANEL):
        for u in range(2):
            at[u] = min(panel * PANEL + u * LANES, d - LANES)  # overlaps store equal totals
            origin[u] = load(centre + at[u])
            for r in range(2):
                first[r][u] = second[r][u] = splat(0)
        for t in range(0, count, 2):
            for r in range(2):
                for u in range(2):
                    e = load(rows[t + r] + at[u]) - origin[u]
                    weighted = splat(shares[t + r]) * e
                    first[r][u] = first[r][u] + weighted
                    second[r][u] = second[r][u] + weighted * e
        for u in range(2):
            store(totals + at[u], first[0][u] + first[1][u])
            store(totals + d + at[u], second[0][u] + second[1][u])
    add_widened(sums + 1, totals, 2 * d if squares else d)


cdef inline void add_outer_tile(
    double* triangle, const vec* panels, Py_ssize_t count, Py_ssize_t a, Py_ssize_t b,
    Py_ssize_t d, int height, int vectors,
) noexcept nogil:
    """Add a tile to the packed triangle: `height` features from a, times `vectors` vectors of
    features from b."""
    cdef const real* left = <const real*>(panels + 2 * (a // PANEL) * (count + 1)) + a % PANEL
    cdef const vec* right = panels + 2 * (b // PANEL) * (count + 1)
    cdef vec[2 * OUTER_HEIGHT] tile, spilled
    cdef double* row
    cdef Py_ssize_t pair, t, r, u
    for r in range(height):
        row = triangle + (a + r) * (a + r + 1) // 2 + b
        prefetch(row)
        prefetch(row + vectors * LANES - 1)
    for u in range(height * vectors // DEPTH):
        fill_column(tile + u * DEPTH, 0)
    for pair in range(0, count, 2):
        for t in range(2):
            for u in range(height * vectors):
                tile[u] = tile[u] + (
                    splat(left[(pair + t) * PANEL + u // vectors])
                    * right[2 * (pair + t) + u % vectors]
                )
    for u in range(height * vectors // DEPTH):
        copy_column(spilled + u * DEPTH, tile + u * DEPTH)
    for r in range(min(height, d - a)):
        row = triangle + (a + r) * (a + r + 1) // 2 + b
        if b + vectors * LANES <= a + r + 1:
            add_widened(row, <real*>(spilled + r * vectors), vectors * LANES)
        else:
            add_widened(row, <real*>(spilled + r * vectors), a + r + 1 - b)


cdef void sum_batch_full(
    double* sums, const real** rows, real* shares, Py_ssize_t count, Py_ssize_t d,
    const real* centre, vec* panels,
) noexcept nogil:
    """Pack Z = sqrt(r) e as (panel, row, PANEL), then add Z^T Z. Needs d >= LANES."""
    cdef vec[2] origin, first
    cdef Py_ssize_t[2] at
    cdef real[PANEL] totals
    cdef vec z, root
    cdef const real* row
    cdef real* packed
    cdef Py_ssize_t panel, a, b, t, u, n_panels = (d + PANEL - 1) // PANEL
    for t in range((count + LANES - 1) // LANES):
        store(shares + t * LANES, vsqrt(load(shares + t * LANES)))
    for panel in range(n_panels):
        b, packed = panel * PANEL, <real*>(panels + 2 * panel * count)
        # A ragged last vector is read further left, and so stored further left. That may reach
        # the row before, in its unused lanes (or the panel's margin).
        for u in range(2):
            at[u] = min(b + u * LANES, d - LANES)
            origin[u], first[u] = load(centre + at[u]), splat(0)
        packed += panel * PANEL + PANEL
        if b + PANEL > d:  # unused lanes are multiplied too, and must not be subnormal
            memset(packed, 0, count * PANEL * sizeof(real))
        for t in range(count):
            root, row = splat(shares[t]), rows[t]
            for u in range(2):
                z = root * (load(row + at[u]) - origin[u])
                first[u] = first[u] + root * z
                store(packed + t * PANEL + at[u] - b, z)
        for u in range(2):
            store(totals + at[u] - at[0], first[u])
        add_widened(sums + 1 + b, totals + b - at[0], min(<Py_ssize_t>PANEL, d - b))
    for panel in range(n_panels):
        a = b = panel * PANEL
        while a + 8 <= b + LANES and a < d:  # these rows end within the panel's first vector
            add_outer_tile(sums + 1 + d, panels + 2, count, a, b, d, 8, 1)
            a += 8
        while a < d:
            add_outer_tile(sums + 1 + d, panels + 2, count, a, b, d, OUTER_HEIGHT, 2)
            a += OUTER_HEIGHT
