# The distance that decides. Every dense search only proposes rows; this file measures them, by
# direct differences in float64, so the answer cannot depend on the search.

from libc.math cimport fabs, pow, sqrt


cdef enum MetricCode:  # as Code in backend/neighbors/metrics.py
    EUCLIDEAN
    SQEUCLIDEAN
    MANHATTAN
    CHEBYSHEV
    MINKOWSKI
    COSINE
    INNER_PRODUCT


cdef enum:
    LONG_ROW = 64  # features

cdef double DOUBLE_EPSILON = 2.0 ** -52
cdef double SHORTEST_NORM = 1e-140  # the square of a shorter one nears underflow: it counts as 0
cdef double CANCELLED = 2.0 ** -10  # a difference below this share of its terms is taken afresh


cdef inline void ordered_sums(
    const real* a, const real** rows, int count, Py_ssize_t d, MetricCode code,
    const double* divisors, double* totals,
) noexcept nogil:
    """Sums of (a - b)^2, |a - b| or a b, for up to WIDE_LANES rows b at once.

    Each is taken as NumPy adds: eight running sums, then the rest. Two `divisors`, if given, go
    under a and b first.
    """
    cdef wide[8] running
    cdef double[8] sums
    cdef wide x, y
    cdef double total, left, right
    cdef Py_ssize_t i, j, u, step, vectors = 8 // WIDE_LANES, whole = d // 8 * 8
    for u in range(count * vectors):
        running[u] = splat_wide(0)
    for step in range(d // 8):
        for u in range(vectors):
            j = 8 * step + u * WIDE_LANES
            x = load_widened(a + j)
            if divisors:
                x /= splat_wide(divisors[0])
            for i in range(count):
                y = load_widened(rows[i] + j)
                if divisors:
                    y /= splat_wide(divisors[1])
                if code == MANHATTAN:
                    running[i * vectors + u] += abs_wide(x - y)
                elif code == INNER_PRODUCT:
                    running[i * vectors + u] += unfused_wide(x * y)
                else:
                    running[i * vectors + u] += unfused_wide((x - y) * (x - y))
    for i in range(count):
        total = 0
        if whole:
            for u in range(vectors):
                store_wide(&sums[u * WIDE_LANES], running[i * vectors + u])
            total = (sums[0] + sums[1]) + (sums[2] + sums[3])
            total += (sums[4] + sums[5]) + (sums[6] + sums[7])
        for j in range(whole, d):
            left, right = a[j], rows[i][j]
            if divisors:
                left, right = left / divisors[0], right / divisors[1]
            if code == MANHATTAN:
                total += fabs(left - right)
            elif code == INNER_PRODUCT:
                total += unfused(left * right)
            else:
                total += unfused((left - right) * (left - right))
        totals[i] = total


cdef inline double ordered_sum(
    const real* a, const real* b, Py_ssize_t d, MetricCode code
) noexcept nogil:
    cdef double total
    ordered_sums(a, &b, 1, d, code, NULL, &total)
    return total


cdef inline double squares_at_least(const real* a, const real* b, Py_ssize_t d) noexcept nogil:
    """A lower bound, from whole vectors in `real`: (d + 8) eps covers d rounded squares' sum."""
    cdef vec gap, low = splat(0), high = splat(0)
    cdef Py_ssize_t j
    for j from 0 <= j <= d - 2 * LANES by 2 * LANES:
        gap = load(a + j) - load(b + j)
        low += gap * gap
        gap = load(a + j + LANES) - load(b + j + LANES)
        high += gap * gap
    return sum_lanes(low + high) * (1 - (d + 8.0) * REAL_EPSILON) - <double> d * REAL_MIN


cdef inline double add_gap(double total, double gap, MetricCode code, double p) noexcept nogil:
    """One coordinate's part in a distance, before `root_of`."""
    if code == CHEBYSHEV:
        return max(total, fabs(gap))
    if code == MANHATTAN:
        return total + fabs(gap)
    return total + (pow(fabs(gap), p) if code == MINKOWSKI else unfused(gap * gap))


cdef inline double root_of(double total, MetricCode code, double p) noexcept nogil:
    if code == EUCLIDEAN:
        return sqrt(total)
    return pow(total, 1 / p) if code == MINKOWSKI else total


cdef inline double usable_norm(double squared) noexcept nogil:
    return sqrt(squared) if squared >= SHORTEST_NORM * SHORTEST_NORM else 0


cdef double norm_of(const real* x, Py_ssize_t d) noexcept nogil:
    return usable_norm(ordered_sum(x, x, d, INNER_PRODUCT))


def row_norms(const real[:, ::1] X, double[::1] norms):
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.shape[0]):
            norms[i] = norm_of(&X[i, 0], X.shape[1])


def fill_unit_rows(const real[:, ::1] X, real[:, ::1] out):
    """Each row over its length, to within two roundings; a row without a direction gives zeros."""
    cdef Py_ssize_t i, j, d = X.shape[1]
    cdef double factor
    with nogil:
        for i in range(X.shape[0]):
            factor = norm_of(&X[i, 0], d)
            factor = 1 / factor if factor else 0
            for j in range(d):
                (&out[i, 0])[j] = (&X[i, 0])[j] * factor


cdef double cosine_distance(
    const real* query, double query_norm, const real* x, double norm, double product, Py_ssize_t d
) noexcept nogil:
    """1 - cos, which keeps ties between whole numbers; or half the squared chord if it cancels."""
    cdef double[2] norms = [query_norm, norm]
    if not (query_norm and norm):
        return 1
    cdef double distance = 1 - product / (query_norm * norm)
    if distance >= CANCELLED:
        return min(distance, 2.0)
    ordered_sums(query, &x, 1, d, SQEUCLIDEAN, norms, &distance)
    return distance / 2


@cython.final
cdef class DenseRows:
    """The rows, numbered from `first_row`; the links to their copies, or None; and the metric."""

    cdef const real[:, ::1] X
    cdef const int32_t[::1] next_copy
    cdef const double[::1] weights
    cdef double* norms  # of wide rows, once measured; every thread would write the same value
    cdef MetricCode code
    cdef double p
    cdef int64_t first_row

    def __init__(self, X, next_copy, metric, first_row=0):
        self.X, self.next_copy, self.first_row = X, next_copy, first_row
        self.code, self.p, self.weights = metric.code, metric.p, metric.weights
        if self.code == COSINE and self.X.shape[1] >= LONG_ROW:
            self.norms = <double*> calloc(self.X.shape[0], sizeof(double))

    def __dealloc__(self):
        free(self.norms)

    cdef inline double norm(self, Py_ssize_t row) noexcept nogil:
        if not self.norms:
            return norm_of(&self.X[row, 0], self.X.shape[1])
        if not self.norms[row]:
            self.norms[row] = norm_of(&self.X[row, 0], self.X.shape[1])
        return self.norms[row]


@cython.final
cdef class Judge:
    """Measures the rows proposed for a block of queries, and says how far a search must look.

    Searches work on a *view* of the rows (backend/neighbors/views.py), in which a row that may
    still be kept lies within `reach` of the query.
    """

    cdef Keepers keepers
    cdef DenseRows rows
    cdef const real[:, ::1] queries, points  # as given, and in the view
    cdef const double[::1] slack
    cdef double* query_norms
    cdef MetricCode code
    cdef double p, gain, longest_row
    cdef Py_ssize_t d
    cdef bint looks_first  # in float32, where widening a long row costs more than reading it
    cdef readonly int64_t measured

    def __cinit__(self, Keepers keepers, DenseRows rows, const real[:, ::1] queries):
        cdef Py_ssize_t q, row
        self.keepers, self.rows, self.queries, self.points = keepers, rows, queries, queries
        self.code, self.p, self.d = rows.code, rows.p, rows.X.shape[1]
        self.gain, self.slack = 1, None
        self.looks_first = (
            sizeof(real) == 4 and self.d >= LONG_ROW and self.code == EUCLIDEAN
            and rows.weights is None
        )
        if self.code == COSINE or self.code == INNER_PRODUCT:
            self.query_norms = <double*> keepers.borrow(keepers.count * sizeof(double))
            for q in range(keepers.count):
                self.query_norms[q] = norm_of(&queries[q, 0], self.d)
                if self.is_settled(q) and not keepers.of[q].size:
                    for row in range(min(keepers.wanted, rows.X.shape[0])):
                        keep(&keepers.of[q], 1, rows.first_row + row)

    cdef inline bint is_settled(self, Py_ssize_t q) noexcept nogil:
        """A query without a direction is at 1 from every row, so the first rows are its nearest."""
        return self.code == COSINE and self.keepers.k and not self.query_norms[q]

    def look_through(self, points, slack, double gain, double longest_row):
        """Use another view than the rows themselves."""
        self.points, self.slack, self.gain, self.longest_row = points, slack, gain, longest_row

    cdef inline void measure_some(
        self, Py_ssize_t q, const int32_t* rows, int count, double* distances
    ) noexcept nogil:
        """Up to WIDE_LANES rows."""
        cdef const real* a = &self.queries[q, 0]
        cdef const real* b[WIDE_LANES]
        cdef Py_ssize_t i, d = self.d
        for i in range(count):
            b[i] = &self.rows.X[rows[i], 0]
        if self.rows.weights is not None or self.code == CHEBYSHEV or self.code == MINKOWSKI:
            for i in range(count):
                distances[i] = self.measure_slowly(a, b[i])
        elif self.code == EUCLIDEAN or self.code == SQEUCLIDEAN:
            ordered_sums(a, b, count, d, SQEUCLIDEAN, NULL, distances)
            for i in range(count if self.code == EUCLIDEAN else 0):
                distances[i] = sqrt(distances[i])
        elif self.code == MANHATTAN:
            ordered_sums(a, b, count, d, MANHATTAN, NULL, distances)
        else:
            ordered_sums(a, b, count, d, INNER_PRODUCT, NULL, distances)
            for i in range(count):
                distances[i] = 0 - distances[i] if self.code == INNER_PRODUCT else cosine_distance(
                    a, self.query_norms[q], b[i], self.rows.norm(rows[i]), distances[i], d
                )

    cdef double measure_slowly(self, const real* a, const real* b) noexcept nogil:
        cdef double gap, total = 0
        cdef Py_ssize_t j
        for j in range(self.d):
            gap = <double> a[j] - b[j]
            if self.rows.weights is None:
                total = add_gap(total, gap, self.code, self.p)
            else:
                total += add_gap(0, gap, self.code, self.p) * self.rows.weights[j]
        return root_of(total, self.code, self.p)

    cdef inline void fetch(self, Py_ssize_t row) noexcept nogil:
        """Start a row on its way from memory."""
        cdef size_t line
        for line in range(min(1 + self.d * sizeof(real) // 64, <size_t> 64)):
            prefetch(<const char*> &self.rows.X[row, 0] + 64 * line)

    cdef inline bint offer(self, Keeper* keeper, double distance, Py_ssize_t row) noexcept nogil:
        """Offer a row with its copies; true if `reach` may have shrunk."""
        if not keep(keeper, distance, self.rows.first_row + row):
            return False
        if self.rows.next_copy is not None:
            row = self.rows.next_copy[row]
            while row >= 0 and keep(keeper, distance, row):
                row = self.rows.next_copy[row]
        return True

    cdef bint propose(self, Py_ssize_t q, int32_t row) noexcept nogil:
        """Measure and offer a row that will probably be turned down."""
        cdef double distance, worst = self.keepers.of[q].worst.distance
        if self.is_settled(q):
            return False
        self.measured += 1
        if self.looks_first:
            if squares_at_least(&self.queries[q, 0], &self.rows.X[row, 0], self.d) > worst * worst:
                return False
        self.measure_some(q, &row, 1, &distance)
        return self.offer(&self.keepers.of[q], distance, row)

    cdef void propose_all(self, Py_ssize_t q, const int32_t* rows, Py_ssize_t count) noexcept nogil:
        """Up to MOST_LIKELIEST rows, measured before any is offered, so that the work overlaps."""
        cdef double[MOST_LIKELIEST] distances
        cdef Py_ssize_t i, whole = count - count % WIDE_LANES
        if self.is_settled(q):
            return
        self.measured += count
        for i from 0 <= i < whole by WIDE_LANES:
            self.measure_some(q, rows + i, WIDE_LANES, distances + i)
        for i in range(whole, count):
            self.measure_some(q, rows + i, 1, distances + i)
        for i in range(count):
            self.offer(&self.keepers.of[q], distances[i], rows[i])

    cdef inline double reach(self, Py_ssize_t q) noexcept nogil:
        # `rounding` is above the error of a float64 sum of d terms, relative to their size.
        cdef double worst = self.keepers.of[q].worst.distance, lengths
        cdef double rounding = 4 * (self.d + 8) * DOUBLE_EPSILON
        if self.code == SQEUCLIDEAN:
            worst = sqrt(worst)
        elif self.code == COSINE:  # the chord between unit vectors
            worst = 0 if self.is_settled(q) else sqrt(2 * worst + rounding)
        elif self.code == INNER_PRODUCT:  # likewise, once rows are lifted onto a sphere
            lengths = self.query_norms[q] * self.longest_row
            worst = sqrt(max(2 + 2 * worst / lengths, 0.0) + rounding) if lengths else INFINITY
        worst = self.gain * (worst * (1 + rounding) + SHORTEST_NORM)
        return worst if self.slack is None else worst + self.slack[q]

    def measure_all(self, const int32_t[::1] rows):
        """The plain scan: propose to each query each of `rows` or, given None, every row."""
        cdef Py_ssize_t q, i, start, chunk = 1 + 4096 // self.d
        cdef Py_ssize_t n = self.rows.X.shape[0] if rows is None else rows.shape[0]
        with nogil:
            for start from 0 <= start < n by chunk:
                for q in range(self.keepers.count):
                    for i in range(start, min(start + chunk, n)):
                        self.propose(q, i if rows is None else rows[i])
