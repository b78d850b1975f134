# The sums of the M-step. With e = x - centre, a component's row of sums is
#     sum r,  sum r e (d values),  sum r e e^T (the lower triangle by rows, or the diagonal).
# Centres lie near the means, so nothing cancels. Short runs are added up in `real`, and those
# totals in double.
#
# A component with a share in many rows of a strip takes the whole strip, with lanes as rows.
# Otherwise it queues just its rows, and later sums a batch of them with lanes as features.

from libc.math cimport sqrt

cdef enum:
    QUEUE_LENGTH = 192  # rows in a batch
    STRIPS_IN_A_RUN = 64
    PANEL = 2 * LANES  # features that a batch is cut into


cdef struct StripOfX:
    Py_ssize_t* rows
    vec* columns
    bint loaded  # queues read the rows where they lie, and need no columns


cdef inline Py_ssize_t moment_count(Py_ssize_t d, bint full) noexcept nogil:
    return 1 + d + (d * (d + 1) // 2 if full else d)


cdef inline vec strip_dot(const vec* a, const vec* b, vec start) noexcept nogil:
    return start + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


cdef inline vec strip_sum(const vec* a, vec start) noexcept nogil:
    return start + ((a[0] + a[1]) + (a[2] + a[3]))


cdef inline void sum_strip_diagonal(
    vec* sums, const vec* strip, Py_ssize_t d, const real* centre, const vec* shares
) noexcept nogil:
    cdef vec[DEPTH] r, e, weighted
    cdef Py_ssize_t a, u
    copy_column(r, shares)
    sums[0] = strip_sum(r, sums[0])
    for a in range(d):
        centre_column(e, strip + a * DEPTH, centre[a])
        for u in range(DEPTH):
            weighted[u] = r[u] * e[u]
        sums[1 + a] = strip_sum(weighted, sums[1 + a])
        sums[1 + d + a] = strip_dot(weighted, e, sums[1 + d + a])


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
            upper[b], lower[b] = strip_dot(weighted[0], e, upper[b]), strip_dot(weighted[1], e, lower[b])
        upper = lower + a + 2


cdef inline void add_widened(double* sums, const real* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        sums[j] += values[j]


cdef void sum_batch_diagonal(
    double* sums, const real** rows, const real* shares, Py_ssize_t count, Py_ssize_t d,
    const real* centre, real* totals,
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
    add_widened(sums + 1, totals, 2 * d)


cdef inline void add_outer_tile(
    double* triangle, const vec* panels, Py_ssize_t count, Py_ssize_t a, Py_ssize_t b,
    Py_ssize_t d, int vectors,
) noexcept nogil:
    """Add a tile of 8 registers to the packed triangle: 8 / vectors features from a, times
    `vectors` vectors of features from b."""
    cdef const real* left = <const real*>(panels + 2 * (a // PANEL) * (count + 1)) + a % PANEL
    cdef const vec* right = panels + 2 * (b // PANEL) * (count + 1)
    cdef vec[8] tile, spilled
    cdef double* row
    cdef Py_ssize_t pair, t, r, u, height = 8 // vectors
    for r in range(height):
        row = triangle + (a + r) * (a + r + 1) // 2 + b
        prefetch(row)
        prefetch(row + vectors * LANES - 1)
    fill_column(tile, 0)
    fill_column(tile + DEPTH, 0)
    for pair in range(0, count, 2):
        for t in range(2):
            for u in range(8):
                tile[u] = tile[u] + (
                    splat(left[(pair + t) * PANEL + u // vectors])
                    * right[2 * (pair + t) + u % vectors]
                )
    copy_column(spilled, tile)
    copy_column(spilled + DEPTH, tile + DEPTH)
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
            add_outer_tile(sums + 1 + d, panels + 2, count, a, b, d, 1)
            a += 8
        while a < d:
            add_outer_tile(sums + 1 + d, panels + 2, count, a, b, d, 2)
            a += 4


cdef Py_ssize_t rows_worth_a_strip(Py_ssize_t d, bint full) noexcept nogil:
    """The number of queued rows that take as many cycles as a whole strip: 0 if a queue never
    pays, and over STRIP if a strip never does."""
    cdef Py_ssize_t width = moment_count(d, full), panels = (d + PANEL - 1) // PANEL
    cdef Py_ssize_t a_strip = 2 * width + width // 2, a_row = 5 + 4 * panels
    if full:
        a_row += 2 * panels * ((d + 3) // 4 + PANEL // 4)
    if d < LANES or 4 * a_strip <= STRIP * a_row:
        return 0
    return STRIP + 1 if full and width > 12 * STRIP else a_strip // a_row


@cython.final
cdef class MomentSums:
    """Adds strips to k rows of sums. finish() must follow the last one."""
    cdef StripScratch scratch
    cdef const real *X
    cdef const real *centres
    cdef double *sums
    cdef Py_ssize_t d, k, width, strip_from
    cdef bint full
    cdef vec *runs  # (k, width) sums of whole strips, lane by lane
    cdef Py_ssize_t *strips_in_run
    cdef vec *work
    cdef Py_ssize_t *queued
    cdef const real **queued_rows
    cdef real *queued_shares

    @staticmethod
    cdef MomentSums create(
        const real* X, Py_ssize_t d, const real* centres, Py_ssize_t k, bint full, double* sums
    ):
        cdef MomentSums self = MomentSums.__new__(MomentSums)
        cdef Py_ssize_t slots = k * (QUEUE_LENGTH + STRIP), work = d * STRIP
        self.X, self.d, self.centres, self.k, self.full, self.sums = X, d, centres, k, full, sums
        self.width, self.scratch = moment_count(d, full), StripScratch()
        self.strip_from = rows_worth_a_strip(d, full)
        self.queued = <Py_ssize_t*>self.scratch.take(2 * k * sizeof(Py_ssize_t))
        self.strips_in_run = self.queued + k
        memset(self.queued, 0, 2 * k * sizeof(Py_ssize_t))
        if self.strip_from <= STRIP:
            self.runs = <vec*>self.scratch.take(k * self.width * sizeof(vec))
        if self.strip_from:
            self.queued_rows = <const real**>self.scratch.take(slots * sizeof(real*))
            self.queued_shares = <real*>self.scratch.take(slots * sizeof(real))
            if full:
                work = (d + PANEL) * (QUEUE_LENGTH + STRIP + 2)
        self.work = <vec*>self.scratch.take(work * sizeof(real))
        if full:  # a ragged panel's unused lanes are multiplied too, and must not be subnormal
            memset(self.work, 0, work * sizeof(real))
        return self

    cdef void add(self, const Shares* shares, StripOfX* strip) noexcept nogil:
        cdef const vec* column
        cdef vec[3 * DEPTH] local
        cdef vec* run
        cdef Py_ssize_t i, c, d = self.d
        for i in range(shares.n_live):
            c = shares.live[i]
            column = shares.columns + c * DEPTH
            if self.strip_from and count_bits(shares.live_rows[i]) < self.strip_from:
                self.enqueue(c, <const real*>column, shares.live_rows[i], strip.rows)
                continue
            if not strip.loaded:
                load_strip(strip.columns, self.X, self.d, strip.rows)
                strip.loaded = True
            run = self.runs + c * self.width
            if not self.strips_in_run[c]:
                memset(run, 0, self.width * sizeof(vec))
            if not self.full:
                sum_strip_diagonal(run, strip.columns, d, self.centres + c * d, column)
            elif d == 2:  # a constant d keeps everything in registers
                sum_strip_full(run, strip.columns, 2, self.centres + c * 2, column, local)
            elif d == 3:
                sum_strip_full(run, strip.columns, 3, self.centres + c * 3, column, local)
            else:
                sum_strip_full(run, strip.columns, d, self.centres + c * d, column, self.work)
            self.strips_in_run[c] += 1
            if self.strips_in_run[c] == STRIPS_IN_A_RUN:
                self.end_run(c)

    cdef inline void enqueue(
        self, Py_ssize_t c, const real* column, uint64_t bits, const Py_ssize_t* rows
    ) noexcept nogil:
        cdef Py_ssize_t t, count = self.queued[c], d = self.d
        cdef const real** queued_rows = self.queued_rows + c * (QUEUE_LENGTH + STRIP)
        cdef real* queued_shares = self.queued_shares + c * (QUEUE_LENGTH + STRIP)
        cdef const real* X = self.X
        while bits:
            t = lowest_bit(bits)
            queued_rows[count], queued_shares[count] = X + rows[t] * d, column[t]
            count += 1
            bits &= bits - 1
        self.queued[c] = count
        if count >= QUEUE_LENGTH:
            self.sum_queue(c)

    cdef void sum_queue(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t t, count = self.queued[c]
        cdef const real** rows = self.queued_rows + c * (QUEUE_LENGTH + STRIP)
        cdef real* shares = self.queued_shares + c * (QUEUE_LENGTH + STRIP)
        cdef double* sums = self.sums + c * self.width
        cdef const real* centre = self.centres + c * self.d
        cdef vec mass = splat(0)
        while count % LANES:
            rows[count], shares[count] = centre, 0
            count += 1
        for t in range(count // LANES):
            mass = mass + load(shares + t * LANES)
        sums[0] += sum_lanes(mass)
        if self.full:
            sum_batch_full(sums, rows, shares, count, self.d, centre, self.work)
        else:
            sum_batch_diagonal(sums, rows, shares, count, self.d, centre, <real*>self.work)
        self.queued[c] = 0

    cdef void end_run(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(c * self.width, (c + 1) * self.width):
            self.sums[i] += sum_lanes(self.runs[i])
        self.strips_in_run[c] = 0

    cdef void finish(self) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(self.k):
            if self.strips_in_run[c]:
                self.end_run(c)
            if self.queued[c]:
                self.sum_queue(c)


@cython.final
cdef class MixtureSums:
    """All the sums that a kind of covariance needs: a row for each component and, if tied, one
    full row for all the data about the first centre, which costs d^2 a row instead of k d^2."""
    cdef MomentSums each, pooled
    cdef bint tied

    def __init__(self, const real[:, ::1] X, int kind, const real[:, ::1] centres, double[::1] out):
        cdef Py_ssize_t d = X.shape[1], k = centres.shape[0]
        self.tied = kind == TIED_COVARIANCE
        self.each = MomentSums.create(
            &X[0, 0], d, &centres[0, 0], k, kind == FULL_COVARIANCE, &out[0]
        )
        if self.tied:
            self.pooled = MomentSums.create(
                &X[0, 0], d, &centres[0, 0], 1, True, &out[k * self.each.width]
            )

    cdef void add(self, const Shares* shares, StripOfX* strip) noexcept nogil:
        cdef vec[DEPTH] total, zero
        cdef Py_ssize_t i, u, only
        cdef uint64_t bits
        cdef Shares whole
        self.each.add(shares, strip)
        if self.tied:
            fill_column(zero, 0)
            fill_column(total, 0)
            for i in range(shares.n_live):
                for u in range(DEPTH):
                    total[u] = total[u] + shares.columns[shares.live[i] * DEPTH + u]
            whole.columns, whole.live, whole.live_rows = total, &only, &bits
            find_live(&whole, 1, zero)
            self.pooled.add(&whole, strip)

    cdef void finish(self) noexcept nogil:
        self.each.finish()
        if self.tied:
            self.pooled.finish()
