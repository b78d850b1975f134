# Sorting the entries of CSR rows by column.

cdef enum:
    MOST_DIGIT_BITS = 11  # so that the counters stay in L1


def sort_rows(
    const int64_t[::1] starts, const int32_t[::1] columns, const real[::1] values, int column_bits,
    int32_t[::1] sorted_columns, real[::1] sorted_values,
):
    """The stretch of rows that `starts` covers, under 2^32 entries, by a stable radix sort.

    All its entries are sorted by column at once, and then dealt back to their rows.
    """
    cdef Py_ssize_t i, row, first = starts[0], n_rows = starts.shape[0] - 1
    cdef Py_ssize_t count = starts[n_rows] - first, digit, place
    cdef int shift, passes = (column_bits + MOST_DIGIT_BITS - 1) // MOST_DIGIT_BITS
    cdef int bits = (column_bits + passes - 1) // passes
    cdef uint32_t[(1 << MOST_DIGIT_BITS) + 1] ends
    cdef Scratch scratch = Scratch()
    cdef uint64_t* keys = <uint64_t*> scratch.take(8 * count)  # column, then position
    cdef uint64_t* spare = <uint64_t*> scratch.take(8 * count)
    cdef int32_t* owners = <int32_t*> scratch.take(4 * count)
    cdef int64_t* row_ends = <int64_t*> scratch.take(8 * n_rows)
    with nogil:
        for row in range(n_rows):
            row_ends[row] = starts[row]
            for i in range(starts[row] - first, starts[row + 1] - first):
                keys[i], owners[i] = <uint64_t> columns[first + i] << 32 | i, row
        for shift from 32 <= shift < 32 + column_bits by bits:
            memset(ends, 0, 4 * ((1 << bits) + 1))
            for i in range(count):
                ends[(keys[i] >> shift & (1 << bits) - 1) + 1] += 1
            for digit in range(1 << bits):
                ends[digit + 1] += ends[digit]
            for i in range(count):
                digit = keys[i] >> shift & (1 << bits) - 1
                spare[ends[digit]] = keys[i]
                ends[digit] += 1
            keys, spare = spare, keys
        for i in range(count):
            row = owners[<uint32_t> keys[i]]
            place = row_ends[row]
            row_ends[row] = place + 1
            sorted_columns[place] = keys[i] >> 32
            sorted_values[place] = values[first + <uint32_t> keys[i]]
