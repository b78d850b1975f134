# The E-step of one strip: log(weight * density * prior) for each component, then log-sum-exp.

from libc.math cimport M_PI, log


cdef struct Shares:
    # How a strip's rows are shared among components. Only live components get any.
    vec* columns  # (k, STRIP) responsibilities; valid for live components
    Py_ssize_t n_live
    Py_ssize_t* live  # (n_live,) their numbers
    uint64_t* live_rows  # (n_live,) a bit for each row that they have a share of


cdef void reserve_shares(Shares* shares, Scratch scratch, Py_ssize_t k) except *:
    shares.columns = take_columns(scratch, k)
    shares.live = <Py_ssize_t*>scratch.take(k * sizeof(Py_ssize_t))
    shares.live_rows = <uint64_t*>scratch.take(k * sizeof(uint64_t))


cdef inline void find_live(Shares* shares, Py_ssize_t k, const vec* bound) noexcept nogil:
    """List the columns that exceed `bound` anywhere, without a branch to mispredict."""
    cdef Py_ssize_t c, count = 0
    cdef uint64_t bits
    for c in range(k):
        bits = rows_above(shares.columns + c * DEPTH, bound)
        shares.live[count], shares.live_rows[count] = c, bits
        count += bits != 0
    shares.n_live = count


cdef inline void clear_dead_columns(Shares* shares, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t c, i = 0
    for c in range(k if shares.n_live < k else 0):
        if i < shares.n_live and shares.live[i] == c:
            i += 1
        else:
            fill_column(shares.columns + c * DEPTH, 0)


@cython.final
cdef class Expectation:
    """The E-step over one block X (n, d). The caller keeps all arrays but `order` alive.

    whiteners is (k, d, d) for full, (1, d, d) tied, (k, 1, d) diagonal and (k, 1, 1) spherical
    covariances, and log_dets their log-determinants. A responsibility below exp(-cutoff) of the
    row's largest becomes zero; cutoff 0 gives the whole row to the first best component.
    `order`, for full covariances, lists the rows grouped by their likely component.
    """
    cdef Scratch scratch
    cdef int kind
    cdef Py_ssize_t n, d, k, leader
    cdef real power, cutoff
    cdef const real *X
    cdef const real *means
    cdef const real *whiteners
    cdef const real *origin  # tied: rows and means are whitened about this point
    cdef const real *log_prior
    cdef const int64_t *labels
    cdef const int64_t *component_classes
    cdef const int64_t *order
    cdef const int64_t[::1] kept_order
    cdef real *log_scales  # log(weight * normalising constant)
    cdef real *slopes  # log density falls by slope * distance
    cdef vec *strip
    cdef vec *centred
    cdef vec *whitened
    cdef vec *offsets  # what the prior and the labels add, if there are any
    cdef vec *top  # the largest log term of each row
    cdef vec *log_likelihood
    cdef Shares shares
    cdef Py_ssize_t[STRIP] rows

    def __init__(
        self, const real[:, ::1] X, int kind, const double[::1] weights, const real[:, ::1] means,
        const real[:, :, ::1] whiteners, const double[::1] log_dets, real power, real cutoff,
        const int64_t[::1] labels=None, const int64_t[::1] component_classes=None,
        const real[:, ::1] log_prior=None, const int64_t[::1] order=None,
    ):
        cdef Py_ssize_t c, d = X.shape[1], k = means.shape[0], heaviest = 0
        self.n, self.d, self.k = X.shape[0], d, k
        self.kind, self.power, self.cutoff = kind, power, cutoff
        self.X, self.means, self.whiteners = &X[0, 0], &means[0, 0], &whiteners[0, 0, 0]
        self.scratch = Scratch()
        self.strip = take_columns(self.scratch, 3 * d + 2)
        self.centred, self.whitened = self.strip + d * DEPTH, self.strip + 2 * d * DEPTH
        self.top = self.strip + 3 * d * DEPTH
        self.log_likelihood = self.top + DEPTH
        reserve_shares(&self.shares, self.scratch, k)
        if labels is not None:
            self.labels, self.component_classes = &labels[0], &component_classes[0]
        if log_prior is not None:
            self.log_prior = &log_prior[0, 0]
        if order is not None:
            self.order, self.kept_order = &order[0], order
        if self.labels or self.log_prior:
            self.offsets = take_columns(self.scratch, k)
        self.log_scales = <real*>self.scratch.take(2 * k * sizeof(real))
        self.slopes = self.log_scales + k
        for c in range(k):
            self.log_scales[c] = (
                log(weights[c]) + log_dets[c % log_dets.shape[0]] - 0.5 * d * log(2 * M_PI)
            )
            self.slopes[c] = 0.5 * self.whiteners[c] ** 2 if kind == SPHERICAL_COVARIANCE else 0.5
            if weights[c] > weights[heaviest]:
                heaviest = c
        if kind == TIED_COVARIANCE:
            self.origin = &means[heaviest, 0]
            self.whiten_means(<real*>self.scratch.take(k * d * sizeof(real)))

    cdef void whiten_means(self, real* out) noexcept nogil:
        cdef Py_ssize_t start = 0
        while start < self.k:
            choose_strip_rows(self.rows, start, self.k, NULL)
            load_strip(self.strip, self.means, self.d, self.rows)
            self.whiten_strip(self.k - start)
            store_strip(self.whitened, out, self.d, self.rows)
            start += STRIP
        self.means = out

    cdef void whiten_strip(self, Py_ssize_t rows_left) noexcept nogil:
        triangular_distances(
            self.top, self.strip, self.d, self.origin, self.whiteners, NULL, self.centred,
            self.whitened, rows_left,
        )

    cdef void load_offsets(self) noexcept nogil:
        cdef vec[DEPTH] label
        cdef mask barred
        cdef Py_ssize_t c, u
        if self.log_prior:
            load_strip(self.offsets, self.log_prior, self.k, self.rows)
        if not self.labels:
            return
        for u in range(STRIP):
            (<real*>label)[u] = self.labels[self.rows[u]]
        for c in range(self.k):
            for u in range(DEPTH):
                barred = less_equal(splat(0), label[u])
                barred = barred & ~equal(label[u], splat(self.component_classes[c]))
                self.offsets[c * DEPTH + u] = choose(
                    barred, splat(-INFINITY),
                    self.offsets[c * DEPTH + u] if self.log_prior else splat(0),
                )

    cdef inline vec log_peak(self, Py_ssize_t c, int u) noexcept nogil:
        """The log term of rows at distance zero."""
        cdef vec peak = splat(self.log_scales[c])
        return peak + self.offsets[c * DEPTH + u] if self.offsets else peak

    cdef inline void distances_to_log_terms(self, Py_ssize_t c, vec* top) noexcept nogil:
        cdef vec* column = self.shares.columns + c * DEPTH
        cdef vec slope = splat(self.slopes[c])
        cdef vec[DEPTH] terms
        cdef int u
        for u in range(DEPTH):
            terms[u] = self.log_peak(c, u) - slope * column[u]
        for u in range(DEPTH):
            column[u], top[u] = terms[u], vmax(terms[u], top[u])

    cdef void score_grouped(self, Py_ssize_t rows_left) noexcept nogil:
        """Full covariances, for rows that come grouped by component. Begin with the component
        that won the last row, so that the others can be left once they fall below the cutoff."""
        cdef vec[DEPTH] limit
        cdef vec reach = splat(self.cutoff / min(self.power, 1) + 1)  # 1 outweighs rounding
        cdef vec* column
        cdef Py_ssize_t step, u, d = self.d, c = self.leader
        fill_column(self.top, -INFINITY)
        for step in range(self.k):
            column = self.shares.columns + c * DEPTH
            for u in range(DEPTH):
                limit[u] = splat(2) * (self.log_peak(c, u) - self.top[u] + reach)
                limit[u] = limit[u] + splat(8 * REAL_EPSILON) * vabs(self.top[u])
            triangular_distances(
                column, self.strip, d, self.means + c * d, self.whiteners + c * d * d, limit,
                self.centred, NULL, rows_left,
            )
            self.distances_to_log_terms(c, self.top)
            if lane_of(column[DEPTH - 1], LANES - 1) == lane_of(self.top[DEPTH - 1], LANES - 1):
                self.leader = c
            c = c + 1 if c + 1 < self.k else 0

    cdef inline void full_distances(self, Py_ssize_t d, Py_ssize_t rows_left) noexcept nogil:
        """For points in a plane or in space, a constant d keeps everything in registers."""
        cdef vec[3 * DEPTH] local
        cdef vec* columns = self.shares.columns
        cdef const vec* strip = self.strip
        cdef const real* means = self.means
        cdef const real* whiteners = self.whiteners
        cdef Py_ssize_t c
        for c in range(self.k):
            triangular_distances(
                columns + c * DEPTH, strip, d, means + c * d, whiteners + c * d * d, NULL,
                &local[0] if d <= 3 else self.centred, NULL, rows_left,
            )

    cdef void score(self, Py_ssize_t start) noexcept nogil:
        """Fill the columns with the log terms of the strip at `start`, and `top`."""
        cdef vec[DEPTH] top
        cdef Py_ssize_t c, d = self.d, rows_left = self.n - start
        cdef const real* upcoming = self.X + (start + STRIP) * d
        cdef const vec* strip = self.strip
        cdef vec* columns = self.shares.columns
        choose_strip_rows(self.rows, start, self.n, self.order)
        load_strip(self.strip, self.X, d, self.rows)
        if self.offsets:
            self.load_offsets()
        if self.order:
            self.score_grouped(rows_left)
            return
        if self.kind == FULL_COVARIANCE:
            if d == 2:
                self.full_distances(2, rows_left)
            elif d == 3:
                self.full_distances(3, rows_left)
            else:
                self.full_distances(d, rows_left)
        elif self.kind == DIAGONAL_COVARIANCE:
            axis_distances(columns, strip, d, self.means, self.whiteners, True, self.k, upcoming)
        else:
            if self.kind == TIED_COVARIANCE:
                self.whiten_strip(rows_left)
                strip = self.whitened
            axis_distances(columns, strip, d, self.means, self.means, False, self.k, upcoming)
        fill_column(top, -INFINITY)
        for c in range(self.k):
            self.distances_to_log_terms(c, top)
        copy_column(self.top, top)

    cdef void find_winners(self, vec* winners) noexcept nogil:
        """The first component that reaches each row's top."""
        cdef vec[DEPTH] first
        cdef const vec* columns = self.shares.columns
        cdef Py_ssize_t c, u
        fill_column(first, 0)
        for c in range(self.k - 1, -1, -1):
            for u in range(DEPTH):
                first[u] = choose(equal(columns[c * DEPTH + u], self.top[u]), splat(c), first[u])
        copy_column(winners, first)
        copy_column(self.log_likelihood, self.top)

    cdef void share_hard(self, const vec* row_weights) noexcept nogil:
        cdef vec[DEPTH] winners, zero
        cdef Py_ssize_t c, u
        self.find_winners(winners)
        fill_column(zero, 0)
        for c in range(self.k):
            for u in range(DEPTH):
                self.shares.columns[c * DEPTH + u] = choose(
                    equal(winners[u], splat(c)), row_weights[u], zero[u]
                )
        find_live(&self.shares, self.k, zero)

    cdef void exponentiate(self, real power, bint keep, vec* totals) noexcept nogil:
        """Sum exp(power * (term - top)) over live components; `keep` stores the summands."""
        cdef vec[DEPTH] total
        cdef vec[DEPTH] top, summands
        cdef vec z, lowest = splat(-self.cutoff), factor = splat(power)
        cdef vec* column
        cdef Py_ssize_t i, u
        fill_column(total, 0)
        copy_column(top, self.top)
        for i in range(self.shares.n_live):
            column = self.shares.columns + self.shares.live[i] * DEPTH
            for u in range(DEPTH):
                z = factor * (column[u] - top[u])
                summands[u] = choose(less(lowest, z), z, splat(-INFINITY))
            vexp_each(summands, DEPTH)
            for u in range(DEPTH):
                total[u] = total[u] + summands[u]
            if keep:
                copy_column(column, summands)
        copy_column(totals, total)

    cdef void share(self, const vec* row_weights, bint sum_only) noexcept nogil:
        """Log terms to responsibilities times row weights, and each row's log-likelihood.

        A row with no finite term (NaN, or overflow) gets a log-likelihood that is not finite.
        With `sum_only` just their unweighted sum is right, which takes a quarter of the logarithms.
        """
        cdef vec[DEPTH] bound, total
        cdef vec* column
        cdef Py_ssize_t i, u
        if self.cutoff == 0:
            self.share_hard(row_weights)
            return
        for u in range(DEPTH):  # below top even where top is too large to feel the cutoff
            bound[u] = self.top[u] - splat(self.cutoff / min(self.power, 1))
            bound[u] = bound[u] - splat(2 * REAL_EPSILON) * vabs(self.top[u])
        find_live(&self.shares, self.k, bound)
        if self.shares.n_live == 1:
            copy_column(self.shares.columns + self.shares.live[0] * DEPTH, row_weights)
            copy_column(self.log_likelihood, self.top)
            return
        self.exponentiate(1, self.power == 1, total)
        if sum_only:
            copy_column(self.log_likelihood, self.top)
            self.log_likelihood[0] += vlog((total[0] * total[1]) * (total[2] * total[3]))
        else:
            for u in range(DEPTH):
                self.log_likelihood[u] = self.top[u] + vlog(total[u])
        if self.power != 1:
            self.exponentiate(self.power, True, total)
        for u in range(DEPTH):
            total[u] = row_weights[u] / total[u]
        for i in range(self.shares.n_live):
            column = self.shares.columns + self.shares.live[i] * DEPTH
            for u in range(DEPTH):
                column[u] = column[u] * total[u]

    cdef inline wide weighted_log_likelihood(self, const vec* row_weights) noexcept nogil:
        cdef wide total = splat_wide(0)
        cdef Py_ssize_t part
        for part in range(STRIP // WIDE_LANES):
            total = total + (
                load_widened(<real*>self.log_likelihood + part * WIDE_LANES)
                * load_widened(<const real*>row_weights + part * WIDE_LANES)
            )
        return total
