# Proposing rows by their totals, which have no cancellation, so that their error is relative.

cdef enum:
    FEW_POINTS = 2  # that go lengthwise

few_points = FEW_POINTS


cdef inline MetricCode gap_code(MetricCode code) noexcept nogil:
    """What is summed in a view: every metric that follows from products is a chord there."""
    return code if code == MANHATTAN or code == CHEBYSHEV or code == MINKOWSKI else SQEUCLIDEAN


cdef inline real total_limit(Judge judge, Py_ssize_t q, Py_ssize_t additions) noexcept nogil:
    """No row within reach has a computed total above this.

    Each gap is rounded once, its square once, and terms of one sign are added: a relative error
    under (additions + 3) eps. Underflow adds less than REAL_MIN a term. A power exp(p log gap)
    adds p eps for the gap, and 4 eps on an exponent of at most 709.
    """
    cdef double limit = judge.reach(q), roundings = 2 * additions + 16
    if judge.code == MINKOWSKI:
        limit, roundings = pow(limit, judge.p), roundings + 4 * judge.p + 4096
    elif judge.code != MANHATTAN and judge.code != CHEBYSHEV:
        limit *= limit
    limit = limit * (1 + roundings * REAL_EPSILON) + (judge.d + 1.0) * REAL_MIN
    return limit if limit < REAL_MAX else INFINITY


cdef inline Py_ssize_t mark_within(
    const real* totals, Py_ssize_t count, real limit, uint64_t* marks
) noexcept nogil:
    """Set a bit for each total within the limit, 64 to a word; return how many."""
    cdef Py_ssize_t first, i, marked = 0
    cdef uint64_t bits
    cdef vec limits = splat(limit)
    for first from 0 <= first < count by 64:
        bits = 0
        if count - first >= 64:  # a loop of constant length, to be unrolled
            for i from 0 <= i < 64 by LANES:
                bits |= <uint64_t> mask_bits(less_equal(load(totals + first + i), limits)) << i
        else:
            for i from 0 <= i < count - first by LANES:
                bits |= <uint64_t> mask_bits(less_equal(load(totals + first + i), limits)) << i
            bits &= (1ULL << count - first) - 1
        marks[first // 64] = bits
        marked += count_bits(bits)
    return marked


cdef real propose_by_totals(
    Judge judge, Py_ssize_t q, real* totals, const int32_t* rows, Py_ssize_t count, real limit,
    Py_ssize_t additions,
) noexcept nogil:
    """Propose those of up to CHUNK_ROWS rows that are within the limit; return the new limit."""
    cdef uint64_t[CHUNK_ROWS >> 6] marks
    cdef int32_t[LIKELIEST_ROOM] chosen
    cdef Py_ssize_t i, word, found, wanted = judge.keepers.wanted
    cdef Py_ssize_t marked = count
    if limit < INFINITY or not 0 < wanted <= min(count, <Py_ssize_t> MOST_LIKELIEST):
        marked = mark_within(totals, count, limit, marks)
        if not marked:
            return limit
    if 0 < wanted <= MOST_LIKELIEST and marked >= wanted + (wanted + 3) * (limit < INFINITY):
        for i in range(count, (count + PANEL_ROWS - 1) & -PANEL_ROWS):
            totals[i] = INFINITY
        found = find_likeliest(totals, count, wanted, chosen)
        for i in range(found):
            totals[chosen[i]] = NAN
            chosen[i] = rows[chosen[i]]
        judge.propose_all(q, chosen, found)
        limit = total_limit(judge, q, additions)
        if not mark_within(totals, count, limit, marks):
            return limit
    cdef Py_ssize_t at_once = WIDE_LANES if judge.d >= LONG_ROW else 4 * WIDE_LANES
    found = 0
    for word in range((count + 63) // 64):
        while marks[word]:
            i = 64 * word + lowest_bit(marks[word])
            marks[word] &= marks[word] - 1
            chosen[found] = rows[i]
            found += totals[i] <= limit
            if found == at_once:
                judge.propose_all(q, chosen, found)
                found, limit = 0, total_limit(judge, q, additions)
    if found:
        judge.propose_all(q, chosen, found)
        limit = total_limit(judge, q, additions)
    return limit


def scan_rows(Judge judge, const real[:, ::1] view, const int32_t[::1] rows):
    """Propose the rows within reach of each query: those of view[rows] or, given None, of all."""
    cdef Py_ssize_t m = judge.keepers.count, n = view.shape[0] if rows is None else rows.shape[0]
    cdef Py_ssize_t q, first, start
    cdef const int32_t* chosen = NULL
    if rows is not None:
        chosen = &rows[0]
    cdef Sweep sweep = Sweep.__new__(Sweep)
    sweep.prepare(view, m, m <= FEW_POINTS, gap_code(judge.code), judge.p)
    with nogil:
        for start from 0 <= start < n by CHUNK_ROWS:
            sweep.take_chunk(chosen, start, n)
            for first from 0 <= first < m by sweep.batch:
                sweep.sum_batch(&judge.points[first, 0], min(sweep.batch, m - first))
                for q in range(first, min(first + sweep.batch, m)):
                    propose_by_totals(
                        judge, q, sweep.totals + (q - first) * CHUNK_STRIDE, sweep.rows,
                        sweep.count, total_limit(judge, q, sweep.additions), sweep.additions,
                    )
