# Neighbours among sparse rows. Euclidean, cosine and inner-product distances all follow from dot
# products, which are summed in float64 for a chunk of rows at a time:
# - the few *common* columns, which make most of the products, with queries as lanes;
# - the others by walking each column's list of rows (an inverted index).
# Either way common columns are added first, so a sum does not depend on the batch.

cdef enum:
    QUERY_LANES = 32

query_lanes = QUERY_LANES


@cython.final
cdef class Compressed:
    """CSR, or CSC: `indices` are sorted within each stretch of `starts`."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] indices
    cdef const real[::1] values

    def __init__(self, starts, indices, values):
        self.starts, self.indices, self.values = starts, indices, values

    def squared_norms(self, double[::1] out):
        cdef Py_ssize_t i, entry
        cdef double total
        with nogil:
            for i in range(out.shape[0]):
                total = 0
                for entry in range(self.starts[i], self.starts[i + 1]):
                    total += <double> self.values[entry] * self.values[entry]
                out[i] = total

    def transpose(self, int64_t[::1] ends, int32_t[::1] indices, real[::1] values):
        """Fill the columns' lists. `ends` comes holding where each starts."""
        cdef Py_ssize_t i, entry, place
        with nogil:
            for i in range(self.starts.shape[0] - 1):
                for entry in range(self.starts[i], self.starts[i + 1]):
                    place = ends[self.indices[entry]]
                    ends[self.indices[entry]] = place + 1
                    indices[place], values[place] = i, self.values[entry]

    def renumber(
        self, const int32_t[::1] numbers, int64_t[::1] starts, int32_t[::1] indices,
        real[::1] values,
    ):
        """Keep the columns whose number is not -1. The outputs have one spare place."""
        cdef Py_ssize_t i, entry, place = 0
        with nogil:
            for i in range(self.starts.shape[0] - 1):
                starts[i] = place
                for entry in range(self.starts[i], self.starts[i + 1]):
                    indices[place], values[place] = numbers[self.indices[entry]], self.values[entry]
                    place += indices[place] >= 0
            starts[starts.shape[0] - 1] = place


@cython.final
cdef class SparseJudge:
    """Distances between the queries and the rows of X, given both sides' squared norms."""

    cdef Compressed X, queries
    cdef const double[::1] row_squares, query_squares
    cdef MetricCode code
    cdef double p

    def __init__(self, X, row_squares, queries, query_squares, metric):
        self.X, self.row_squares = X, row_squares
        self.queries, self.query_squares = queries, query_squares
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

    cdef inline double from_product(self, Py_ssize_t q, Py_ssize_t row, double dot) noexcept nogil:
        cdef double total, query_norm, norm, squares = self.query_squares[q] + self.row_squares[row]
        if self.code == INNER_PRODUCT:
            return 0 - dot
        if self.code == COSINE:
            query_norm = usable_norm(self.query_squares[q])
            norm = usable_norm(self.row_squares[row])
            if not (query_norm and norm):
                return 1
            total = min(1 - dot / (query_norm * norm), 2.0)
            return total if total >= CANCELLED else self.merged_total(q, query_norm, row, norm) / 2
        total = squares - 2 * dot
        if total < CANCELLED * squares:
            total = self.merged_total(q, 1, row, 1)
        return root_of(total, self.code, 2)

    cdef inline double product_floor(self, Py_ssize_t q, Keeper* keeper) noexcept nogil:
        """A row that can be kept has dot >= floor x slope + offset (see `SparseSearch`).

        1e-6 is above the relative error of a float64 sum of 2^31 terms.
        """
        cdef double worst = keeper.worst.distance, norm = usable_norm(self.query_squares[q])
        if worst == INFINITY:
            return -INFINITY
        if self.code == INNER_PRODUCT:
            return -worst
        if self.code == COSINE:
            # Rows come in order, so one that shares no column cannot displace a kept one at 1.
            if worst == 1 and keeper.k:
                return max(norm, 1e-300) * 1e-20
            return (1 - worst - 1e-6) * norm
        if self.code == EUCLIDEAN:
            worst *= worst
        return (self.query_squares[q] * (1 - 1e-6) - worst * (1 + 1e-6)) / 2 - 1e-300

    def merge_all(self, Py_ssize_t first_query, double[:, ::1] out):
        """out[i, row] = the distance from query first_query + i, for metrics of differences."""
        cdef Py_ssize_t i, row
        with nogil:
            for row in range(out.shape[1]):
                for i in range(out.shape[0]):
                    out[i, row] = root_of(
                        self.merged_total(first_query + i, 1, row, 1), self.code, self.p
                    )


@cython.final
cdef class SparseSearch:
    """Dot products for a batch of queries.

    postings: X by column. common_numbers: each column's number among the common ones, or -1.
    common_rows: those columns of X, so numbered; or None, to walk their lists too.
    terms: the queries, numbered as postings. slopes, offsets: for cosine, the rows' norms and 0;
    for Euclidean, 1 and just under half their squared norms; both padded by a vector.
    """

    cdef SparseJudge judge
    cdef Compressed postings, common_rows, terms
    cdef const int32_t[::1] common_numbers
    cdef const double[::1] slopes, offsets

    def __init__(self, judge, postings, common_numbers, common_rows, terms, slopes, offsets):
        self.judge, self.postings, self.terms = judge, postings, terms
        self.common_numbers, self.common_rows = common_numbers, common_rows
        self.slopes, self.offsets = slopes, offsets

    cdef void multiply_common(
        self, const double* table, Py_ssize_t first_row, Py_ssize_t count, double* dots,
        Py_ssize_t stride,
    ) noexcept nogil:
        """dots[query, row] = the sum over common columns; table is (common, QUERY_LANES)."""
        cdef wide[QUERY_LANES] running
        cdef double[QUERY_LANES] sums
        cdef wide value
        cdef const double* column
        cdef Py_ssize_t i, u, entry
        cdef const int64_t* starts = &self.common_rows.starts[first_row]
        for i in range(count):
            for u in range(QUERY_LANES // WIDE_LANES):
                running[u] = splat_wide(0)
            for entry in range(starts[i], starts[i + 1]):
                value = splat_wide(self.common_rows.values[entry])
                column = table + <Py_ssize_t> self.common_rows.indices[entry] * QUERY_LANES
                for u in range(QUERY_LANES // WIDE_LANES):
                    running[u] += value * load_wide(column + u * WIDE_LANES)
            for u in range(QUERY_LANES // WIDE_LANES):
                store_wide(&sums[u * WIDE_LANES], running[u])
            for u in range(QUERY_LANES):
                dots[u * stride + i] = sums[u]

    cdef void walk_lists(
        self, Py_ssize_t q, bint common, int64_t* cursors, Py_ssize_t first_row,
        Py_ssize_t last_row, double* dots,
    ) noexcept nogil:
        """Add the query's common, or other, columns. Each cursor remembers its place in a list."""
        cdef const int32_t* rows = &self.postings.indices[0]
        cdef const real* values = &self.postings.values[0]
        cdef Py_ssize_t i, u, place, end, column, start = self.terms.starts[q]
        cdef Py_ssize_t count = self.terms.starts[q + 1] - start
        cdef const int32_t* columns = &self.terms.indices[start]
        cdef Py_ssize_t[4] targets
        cdef double[4] sums
        cdef double value
        for i in range(count):
            column = columns[i]
            if i + 4 < count:  # lists are short, so reaching each costs as much as walking it
                place = cursors[i + 4] if first_row else self.postings.starts[columns[i + 4]]
                prefetch(rows + place)
                prefetch(values + place)
            if (self.common_numbers[column] >= 0) != common:
                continue
            place = cursors[i] if first_row else self.postings.starts[column]
            end, value = self.postings.starts[column + 1], self.terms.values[start + i]
            while place + 4 <= end and rows[place + 3] < last_row:
                for u in range(4):  # all loads first: some CPUs hold a load until stores resolve
                    targets[u] = rows[place + u] - first_row
                for u in range(4):
                    sums[u] = dots[targets[u]] + value * values[place + u]
                for u in range(4):
                    dots[targets[u]] = sums[u]
                place += 4
            while place < end and rows[place] < last_row:
                dots[rows[place] - first_row] += value * values[place]
                place += 1
            cursors[i] = place

    cdef void keep_best(
        self, Py_ssize_t q, Keeper* keeper, Py_ssize_t first_row, Py_ssize_t count, double* dots
    ) noexcept nogil:
        cdef const double* slopes = &self.slopes[first_row]
        cdef const double* offsets = &self.offsets[first_row]
        cdef wide floor = splat_wide(self.judge.product_floor(q, keeper))
        cdef Py_ssize_t i, j, start
        cdef unsigned passing
        for start in range(0, count, 16):
            passing = 0
            for j from 0 <= j < 16 by WIDE_LANES:
                passing |= less_equal_bits(
                    floor * load_wide(slopes + start + j) + load_wide(offsets + start + j),
                    load_wide(dots + start + j),
                ) << j
            while passing:
                i = start + lowest_bit(passing)
                passing &= passing - 1
                if i < count and keep(
                    keeper, self.judge.from_product(q, first_row + i, dots[i]), first_row + i
                ):
                    floor = splat_wide(self.judge.product_floor(q, keeper))

    cdef void fill_table(
        self, Py_ssize_t first, Py_ssize_t last, double[:, ::1] table
    ) noexcept nogil:
        cdef Py_ssize_t q, entry, number
        memset(&table[0, 0], 0, table.shape[0] * QUERY_LANES * sizeof(double))
        for q in range(first, last):
            for entry in range(self.terms.starts[q], self.terms.starts[q + 1]):
                number = self.common_numbers[self.terms.indices[entry]]
                if number >= 0:
                    table[number, q - first] = self.terms.values[entry]

    def run(
        self, Py_ssize_t first, Py_ssize_t last, Keepers keepers, double[:, ::1] out,
        double[:, ::1] table, double[:, ::1] dots, int64_t[::1] cursors,
    ):
        """Give queries first to last to their keepers or, without keepers, fill `out`.

        Scratch: dots is (QUERY_LANES or 1, chunk + 24), and cursors has a place for each entry.
        """
        cdef Py_ssize_t n = self.judge.row_squares.shape[0], chunk = dots.shape[1] - 24
        cdef Py_ssize_t q, i, group = first, group_end, row, count
        cdef bint by_lanes = self.common_rows is not None
        cdef int64_t* own_cursors
        cdef double* own_dots
        with nogil:
            while group < last:
                group_end, row = min(group + dots.shape[0], last), 0
                if by_lanes:
                    self.fill_table(group, group_end, table)
                while row < n:
                    count = min(chunk, n - row)
                    if by_lanes:
                        self.multiply_common(&table[0, 0], row, count, &dots[0, 0], dots.shape[1])
                    for q in range(group, group_end):
                        own_dots = &dots[q - group, 0]
                        own_cursors = &cursors[self.terms.starts[q] - self.terms.starts[first]]
                        if not by_lanes:
                            memset(own_dots, 0, count * sizeof(double))
                            self.walk_lists(q, True, own_cursors, row, row + count, own_dots)
                        self.walk_lists(q, False, own_cursors, row, row + count, own_dots)
                        if keepers is not None:
                            self.keep_best(q, &keepers.of[q - first], row, count, own_dots)
                            continue
                        for i in range(row, row + count):
                            out[q - first, i] = self.judge.from_product(q, i, own_dots[i - row])
                    row += count
                group = group_end
