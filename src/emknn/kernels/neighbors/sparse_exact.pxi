# Distances between sparse rows, from the columns that they share.
#
# The *overlap* of two rows is their dot product or, for Manhattan distance, the sum of the lesser
# magnitudes where signs agree. With each row's *size* (`fill_sizes`), a total is size + size -
# 2 overlap. Where that cancels, the rows are merged and their differences summed instead.


cdef struct Floor:  # a row that can still be kept has an overlap of at least slope x size + offset
    double slope, offset


@cython.final
cdef class SparseJudge:
    """Distances between the queries and the rows of X, given both sides' sizes."""

    cdef Compressed X, queries
    cdef const double[::1] row_sizes, query_sizes
    cdef MetricCode code
    cdef double p

    def __init__(self, X, row_sizes, queries, query_sizes, metric):
        self.X, self.row_sizes = X, row_sizes
        self.queries, self.query_sizes = queries, query_sizes
        self.code, self.p = metric.code, metric.p

    cdef double merged_total(
        self, Py_ssize_t q, double query_unit, Py_ssize_t row, double row_unit
    ) noexcept nogil:
        """Direct differences of query / query_unit and row / row_unit, before the root."""
        cdef int64_t a = self.queries.starts[q], a_end = self.queries.starts[q + 1]
        cdef int64_t b = self.X.starts[row], b_end = self.X.starts[row + 1]
        cdef double total = 0, gap, query_factor = 1 / query_unit, row_factor = 1 / row_unit
        cdef bint in_query, in_row
        while a < a_end and b < b_end:
            in_query = self.queries.indices[a] <= self.X.indices[b]
            in_row = self.X.indices[b] <= self.queries.indices[a]
            gap = unfused(in_query * query_factor * self.queries.values[a])
            gap -= unfused(in_row * row_factor * self.X.values[b])
            total = add_gap(total, gap, self.code, self.p)
            a, b = a + in_query, b + in_row
        for a in range(a, a_end):
            total = add_gap(total, query_factor * self.queries.values[a], self.code, self.p)
        for b in range(b, b_end):
            total = add_gap(total, row_factor * self.X.values[b], self.code, self.p)
        return total

    cdef inline double from_overlap(
        self, MetricCode code, Py_ssize_t q, Py_ssize_t row, double overlap
    ) noexcept nogil:
        cdef double total, query_size = self.query_sizes[q], row_size = self.row_sizes[row]
        if code == INNER_PRODUCT:
            return 0 - overlap
        if code == COSINE:
            if not (query_size and row_size):
                return 1
            total = min(1 - overlap / (query_size * row_size), 2.0)
            if total < CANCELLED:
                total = self.merged_total(q, query_size, row, row_size) / 2
            return total
        total = query_size + row_size - 2 * overlap
        if total < CANCELLED * (query_size + row_size):
            total = self.merged_total(q, 1, row, 1)
        return root_of(total, code, 2)

    cdef void fill_from_overlaps(
        self, Py_ssize_t q, Py_ssize_t first, Py_ssize_t count, const double* overlaps, double* out
    ) noexcept nogil:
        cdef Py_ssize_t i
        if self.code == COSINE:  # a constant code gives a loop of its own
            for i in range(count):
                out[i] = self.from_overlap(COSINE, q, first + i, overlaps[i])
        else:
            for i in range(count):
                out[i] = self.from_overlap(self.code, q, first + i, overlaps[i])

    cdef inline Floor overlap_floor(self, Py_ssize_t q, double worst) noexcept nogil:
        """1e-6 is above the relative error of a float64 sum of 2^31 terms."""
        cdef double size = self.query_sizes[q]
        if worst == INFINITY or self.code == INNER_PRODUCT:
            return Floor(0, -worst)
        if self.code == COSINE:  # a row without a direction is at 1, whatever its overlap
            return Floor((1 - worst - 1e-6) * size, -SHORTEST_NORM * size if size else -INFINITY)
        if self.code == EUCLIDEAN:
            worst *= worst
        return Floor((1 - 1e-6) / 2, (size * (1 - 1e-6) - worst * (1 + 1e-6)) / 2 - 1e-300)

    def merge_all(self, Py_ssize_t first_query, double[:, ::1] out):
        """out[i, row] = the distance from query first_query + i, for metrics of differences."""
        cdef Py_ssize_t i, row
        with nogil:
            for row in range(out.shape[1]):
                for i in range(out.shape[0]):
                    out[i, row] = root_of(
                        self.merged_total(first_query + i, 1, row, 1), self.code, self.p
                    )
