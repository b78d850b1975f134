# Passes over one block of rows. Bad values give a result that is not finite, never a crash.


def expect_rows(Expectation step, real[:, ::1] responsibilities, real[::1] log_likelihoods):
    """The E-step, into whichever outputs are given. Returns the total log-likelihood."""
    cdef vec[DEPTH] ones
    cdef wide total = splat_wide(0)
    cdef real* shares_out = NULL if responsibilities is None else &responsibilities[0, 0]
    cdef real* rows_out = NULL if log_likelihoods is None else &log_likelihoods[0]
    cdef Py_ssize_t start = 0
    fill_column(ones, 1)
    with nogil:
        while start < step.n:
            step.score(start)
            step.share(ones, rows_out == NULL)
            total = total + step.weighted_log_likelihood(ones)
            if shares_out:
                clear_dead_columns(&step.shares, step.k)
                store_strip(step.shares.columns, shares_out, step.k, step.rows)
            if rows_out:
                store_strip(step.log_likelihood, rows_out, 1, step.rows)
            start += STRIP
    return sum_wide(total)


def best_components(Expectation step, int64_t[::1] out):
    """Each row's likeliest component. Returns the total of their log terms."""
    cdef vec[DEPTH] ones, winners
    cdef wide total = splat_wide(0)
    cdef Py_ssize_t t, start = 0
    fill_column(ones, 1)
    with nogil:
        while start < step.n:
            step.score(start)
            step.find_winners(winners)
            total = total + step.weighted_log_likelihood(ones)
            for t in range(STRIP):
                out[step.rows[t]] = <int64_t>(<real*>winners)[t]
            start += STRIP
    return sum_wide(total)


def expect_and_sum(Expectation step, const real[::1] weights, MixtureSums sums):
    """The E-step fused with the M-step's sums. Returns the weighted total log-likelihood."""
    cdef vec[DEPTH] row_weights
    cdef wide total = splat_wide(0)
    cdef const real* given = NULL if weights is None else <real*>&weights[0]
    cdef StripOfX strip = StripOfX(&step.rows[0], step.strip, True)
    cdef Py_ssize_t start = 0
    with nogil:
        while start < step.n:
            step.score(start)
            load_row_weights(row_weights, given, step.rows, step.n - start)
            step.share(row_weights, given == NULL and start + STRIP <= step.n)
            total = total + step.weighted_log_likelihood(row_weights)
            sums.add(&step.shares, &strip)
            start += STRIP
        sums.finish()
    return sum_wide(total)


def sum_given(
    const real[:, ::1] responsibilities, const real[::1] weights, real negligible, MixtureSums sums
):
    """The M-step's sums for given responsibilities. Returns 0, or NaN if any is not >= 0 or
    a row that counts is not finite.

    Weighted responsibilities up to `negligible` may be left out.
    """
    cdef Py_ssize_t n = responsibilities.shape[0], k = responsibilities.shape[1], start = 0, c, u
    cdef const real* given = NULL if weights is None else <real*>&weights[0]
    cdef Scratch scratch = Scratch()
    cdef vec[DEPTH] row_weights, bound
    cdef mask valid = equal(splat(0), splat(0))
    cdef Py_ssize_t[STRIP] rows
    cdef StripOfX strip = StripOfX(&rows[0], take_columns(scratch, sums.each.d), False)
    cdef Shares shares
    cdef const vec* ahead
    cdef double total = 0
    reserve_shares(&shares, scratch, k)
    fill_column(bound, negligible)
    if sums.product is not None:
        sums.product.given = &responsibilities[0, 0]
    with nogil:
        while start < n:
            choose_strip_rows(rows, start, n, NULL)
            load_strip(shares.columns, &responsibilities[0, 0], k, rows)
            ahead = <const vec*>(&responsibilities[start, 0] + STRIP * k)
            for c in range(k):
                prefetch(ahead + c * DEPTH)
                prefetch(ahead + c * DEPTH + DEPTH // 2)
                for u in range(DEPTH):
                    valid = valid & less_equal(splat(0), shares.columns[c * DEPTH + u])
            if given or start + STRIP > n:
                load_row_weights(row_weights, given, rows, n - start)
                for c in range(k * DEPTH):
                    shares.columns[c] = shares.columns[c] * row_weights[c % DEPTH]
            if not (sums.in_mid_batch() and shares.n_live == k):
                find_live(&shares, k, bound)
            strip.loaded = False
            sums.add(&shares, &strip)
            start += STRIP
        sums.finish()
    for c in range(k):
        for u in range(1 + sums.each.d):
            total += sums.each.sums[c * sums.each.width + u]
    return NAN if mask_bits(~valid) else 0 * total
