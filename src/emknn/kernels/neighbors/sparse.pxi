# Neighbours among sparse rows. Overlaps are summed in float64 for a chunk of rows at a time:
# - the few *common* columns, which make most of the products, with queries as lanes;
# - the others by walking each column's list of rows (an inverted index).
# Either way common columns are added first, so a sum does not depend on the batch.
#
# Under the angular metrics, all rows without overlap are equally far, so only the first few can be
# kept. The rest are passed over; and if few rows overlap, the lists say which to look at.

cdef enum:
    QUERY_LANES = 32
    CHUNK_ROWS_BY_LANES = 4096
    CHUNK_ROWS_BY_LISTS = 16384
    ROWS_TESTED_TOGETHER = 16
    ROWS_PER_RARE_PRODUCT = 16  # walking a product again costs as much as testing so many rows

query_lanes, rows_tested_together = QUERY_LANES, ROWS_TESTED_TOGETHER


cdef struct Visit:  # one query, at one chunk of rows
    Py_ssize_t q, first_row, count
    Keeper* keeper
    double* overlaps
    int64_t* cursors  # for each of the query's terms, its place in that list


cdef inline double add_overlap(double total, double a, double b, bint manhattan) noexcept nogil:
    if manhattan:
        return total + fabs(min(max(b, min(a, 0.0)), max(a, 0.0)))
    return total + a * b


@cython.final
cdef class SparseSearch:
    """Overlaps for a batch of queries.

    postings: X by column. terms: the queries, numbered as postings. common: None, to walk all
    lists; or the common columns of X, each column's number among them or -1, and their count.
    """

    cdef SparseJudge judge
    cdef Compressed postings, common_rows, terms
    cdef const int32_t[::1] common_numbers
    cdef Py_ssize_t longest_rare, n_common

    def __init__(self, judge, postings, longest_rare, common, terms):
        self.judge, self.postings, self.terms = judge, postings, terms
        self.longest_rare = longest_rare
        if common is not None:
            self.common_rows, self.common_numbers, self.n_common = common

    cdef void multiply_common(
        self, const double* table, Py_ssize_t first_row, Py_ssize_t count, double* overlaps,
        Py_ssize_t stride,
    ) noexcept nogil:
        """overlaps[query, row] = the sum over common columns; table is (common, QUERY_LANES)."""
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
                overlaps[u * stride + i] = sums[u]

    cdef void fill_table(self, Py_ssize_t first, Py_ssize_t last, double* table) noexcept nogil:
        cdef Py_ssize_t q, entry, number
        memset(table, 0, self.n_common * QUERY_LANES * sizeof(double))
        for q in range(first, last):
            for entry in range(self.terms.starts[q], self.terms.starts[q + 1]):
                number = self.common_numbers[self.terms.indices[entry]]
                if number >= 0:
                    table[number * QUERY_LANES + q - first] = self.terms.values[entry]

    cdef inline Py_ssize_t walk_lists_as(self, bint manhattan, Visit v, bint common) noexcept nogil:
        cdef const int32_t* rows = &self.postings.indices[0]
        cdef const real* values = &self.postings.values[0]
        cdef const int64_t* starts = &self.postings.starts[0]
        cdef Py_ssize_t i, u, place, end, start = self.terms.starts[v.q], products = 0
        cdef Py_ssize_t count = self.terms.starts[v.q + 1] - start, last_row = v.first_row + v.count
        cdef const int32_t* columns = &self.terms.indices[start]
        cdef Py_ssize_t[4] targets
        cdef double[4] sums
        cdef double value
        cdef double* overlaps = v.overlaps
        for i in range(count):
            if i + 4 < count:  # lists are short, so reaching each costs as much as walking it
                place = v.cursors[i + 4] if v.first_row else starts[columns[i + 4]]
                prefetch(rows + place)
                prefetch(values + place)
            place, end = starts[columns[i]], starts[columns[i] + 1]
            if (end - place > self.longest_rare) != common:
                continue
            place, value = v.cursors[i] if v.first_row else place, self.terms.values[start + i]
            products -= place
            while place + 4 <= end and rows[place + 3] < last_row:
                for u in range(4):  # all loads first: some CPUs hold a load until stores resolve
                    targets[u] = rows[place + u] - v.first_row
                for u in range(4):
                    sums[u] = add_overlap(overlaps[targets[u]], value, values[place + u], manhattan)
                for u in range(4):
                    overlaps[targets[u]] = sums[u]
                place += 4
            while place < end and rows[place] < last_row:
                u = rows[place] - v.first_row
                overlaps[u] = add_overlap(overlaps[u], value, values[place], manhattan)
                place += 1
            v.cursors[i] = place
            products += place
        return products

    cdef Py_ssize_t walk_lists(self, Visit v, bint common) noexcept nogil:
        """Add the query's common, or other, columns; return the number of products."""
        if self.judge.code == MANHATTAN:
            return self.walk_lists_as(True, v, common)
        return self.walk_lists_as(False, v, common)

    cdef inline bint offer(self, Visit v, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t row = v.first_row + i
        cdef double distance = self.judge.from_overlap(self.judge.code, v.q, row, v.overlaps[i])
        return keep(v.keeper, distance, row)

    cdef void keep_best(self, Visit v, bint skip_zeros) noexcept nogil:
        """Test every row of the chunk."""
        cdef const double* sizes = &self.judge.row_sizes[v.first_row]
        cdef Floor floor = self.judge.overlap_floor(v.q, v.keeper.worst.distance)
        cdef Py_ssize_t i, j, start
        cdef unsigned passing
        cdef wide least, overlaps
        for start from 0 <= start < v.count by ROWS_TESTED_TOGETHER:
            passing = 0
            for j from 0 <= j < ROWS_TESTED_TOGETHER by WIDE_LANES:
                least = splat_wide(floor.slope) * load_wide(sizes + start + j)
                least += splat_wide(floor.offset)
                passing |= less_equal_bits(least, load_wide(v.overlaps + start + j)) << j
            if passing and skip_zeros:
                for j from 0 <= j < ROWS_TESTED_TOGETHER by WIDE_LANES:
                    overlaps = abs_wide(load_wide(v.overlaps + start + j))
                    passing &= ~(less_equal_bits(overlaps, splat_wide(0)) << j)
            while passing:
                i = start + lowest_bit(passing)
                passing &= passing - 1
                if i < v.count and self.offer(v, i):
                    floor = self.judge.overlap_floor(v.q, v.keeper.worst.distance)

    cdef void keep_overlapping(self, Visit v) noexcept nogil:
        """Test the rows that were just walked, and set their overlaps back to 0."""
        cdef const int32_t* rows = &self.postings.indices[0]
        cdef Floor floor = self.judge.overlap_floor(v.q, v.keeper.worst.distance)
        cdef Py_ssize_t term, i, place, first, start = self.terms.starts[v.q]
        for term in range(self.terms.starts[v.q + 1] - start):
            first, place = self.postings.starts[self.terms.indices[start + term]], v.cursors[term]
            while place > first and rows[place - 1] >= v.first_row:
                place -= 1
                i = rows[place] - v.first_row
                if v.overlaps[i] >= floor.slope * self.judge.row_sizes[rows[place]] + floor.offset:
                    if v.overlaps[i] and self.offer(v, i):
                        floor = self.judge.overlap_floor(v.q, v.keeper.worst.distance)
                v.overlaps[i] = 0

    cdef Py_ssize_t keep_first_zeros(self, Visit v, Py_ssize_t wanted) noexcept nogil:
        """Offer up to `wanted` rows without overlap; return how many are still wanted."""
        cdef Py_ssize_t i = 0
        if v.keeper.worst.distance < (self.judge.code == COSINE):
            return 0
        while wanted and i < v.count:
            if not v.overlaps[i]:
                self.offer(v, i)
                wanted -= 1
            i += 1
        return wanted

    cdef void visit(self, Visit v, Py_ssize_t* zeros_wanted, double* out) noexcept nogil:
        """Finish the overlaps and use them. Without lanes they start at 0, and are left so."""
        cdef bint by_lanes = self.common_rows is not None
        cdef Py_ssize_t products = v.count if by_lanes else self.walk_lists(v, True)
        products += self.walk_lists(v, False)
        if zeros_wanted:
            zeros_wanted[0] = self.keep_first_zeros(v, zeros_wanted[0])
            if products * ROWS_PER_RARE_PRODUCT < v.count:
                self.keep_overlapping(v)
                return
        if out:
            self.judge.fill_from_overlaps(v.q, v.first_row, v.count, v.overlaps, out)
        else:
            self.keep_best(v, zeros_wanted != NULL)
        if not by_lanes:
            memset(v.overlaps, 0, v.count * sizeof(double))

    def run(self, Py_ssize_t first, Py_ssize_t last, Keepers keepers, double[:, ::1] out):
        """Give queries first to last to their keepers or, without keepers, fill `out`."""
        cdef bint by_lanes = self.common_rows is not None
        cdef bint angular = self.judge.code == COSINE or self.judge.code == INNER_PRODUCT
        cdef bint skip_zeros = angular and keepers is not None and keepers.k
        cdef Py_ssize_t n = self.judge.X.starts.shape[0] - 1, group, group_end, row, q
        cdef Py_ssize_t lanes = QUERY_LANES if by_lanes else 1
        cdef Py_ssize_t chunk = min(n, CHUNK_ROWS_BY_LANES if by_lanes else CHUNK_ROWS_BY_LISTS)
        cdef Py_ssize_t stride = (chunk | 15) + 25  # no power of two, for the cache's sake
        cdef Py_ssize_t[QUERY_LANES] zeros_wanted
        cdef Scratch scratch = Scratch()
        cdef double* table = <double*> scratch.take(8 * self.n_common * QUERY_LANES)
        cdef double* overlaps = <double*> scratch.take(8 * lanes * stride)
        cdef const int64_t* starts = &self.terms.starts[0]
        cdef int64_t* cursors = <int64_t*> scratch.take(8 * (starts[last] - starts[first]))
        cdef Visit v
        with nogil:
            memset(overlaps, 0, 8 * lanes * stride)
            memset(cursors, 0, 8 * (starts[last] - starts[first]))
            for group from first <= group < last by lanes:
                group_end = min(group + lanes, last)
                if by_lanes:
                    self.fill_table(group, group_end, table)
                for row from 0 <= row < n by chunk:
                    v.first_row, v.count = row, min(chunk, n - row)
                    if by_lanes:
                        self.multiply_common(table, row, v.count, overlaps, stride)
                    for q in range(group, group_end):
                        v.q, v.overlaps = q, overlaps + (q - group) * stride
                        v.cursors = cursors + (starts[q] - starts[first])
                        if keepers is None:
                            self.visit(v, NULL, &out[q - first, row])
                            continue
                        v.keeper = &keepers.of[q - first]
                        if not row:
                            zeros_wanted[q - group] = keepers.wanted
                        self.visit(v, &zeros_wanted[q - group] if skip_zeros else NULL, NULL)
