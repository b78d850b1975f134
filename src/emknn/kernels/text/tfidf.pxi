# Term numbers to TF-IDF rows.

from libc.math cimport log as scalar_log
from libc.math cimport sqrt as scalar_sqrt


def count_documents(
    const int32_t[::1] tokens, const int64_t[::1] starts, int32_t[:, ::1] tallies
):
    """tallies (terms, 2), zeroed: how many documents hold each term, and the last one, plus one."""
    cdef Py_ssize_t document, at
    cdef int32_t* tally
    with nogil:
        for document in range(1, starts.shape[0]):
            for at in range(starts[document - 1], starts[document]):
                tally = &tallies[tokens[at], 0]
                tally[0] += tally[1] != document
                tally[1] = document


def weigh_tokens(
    const int32_t[::1] tokens, const int64_t[::1] starts, const real[::1] idf,
    int32_t[::1] counts, uint64_t[::1] seen, uint64_t[::1] seen_words,
    int64_t[::1] row_ends, int32_t[::1] columns, real[::1] values,
):
    """Unit CSR rows of (1 + log count) * idf, from column numbers; -1 is skipped.

    The scratch comes and is left zeroed. `seen` has a bit a column and `seen_words` a bit for each
    word of that, so walking their set bits gives a row's columns in order, with no sort.
    """
    cdef Py_ssize_t document, at, group, word, column, first, end = 0
    cdef double value, squares
    with nogil:
        for document in range(row_ends.shape[0]):
            for at in range(starts[document], starts[document + 1]):
                column = tokens[at]
                if column >= 0:
                    counts[column] += 1
                    seen[column >> 6] |= 1ULL << (column & 63)
                    seen_words[column >> 12] |= 1ULL << (column >> 6 & 63)
            first, squares = end, 0
            for group in range(seen_words.shape[0]):
                while seen_words[group]:
                    word = 64 * group + lowest_bit(seen_words[group])
                    seen_words[group] &= seen_words[group] - 1
                    while seen[word]:
                        column = 64 * word + lowest_bit(seen[word])
                        seen[word] &= seen[word] - 1
                        value = idf[column]
                        if counts[column] > 1:
                            value *= 1 + scalar_log(counts[column])
                        counts[column] = 0
                        columns[end], values[end] = column, value
                        squares += value * value
                        end += 1
            value = 1 / scalar_sqrt(squares)
            for at in range(first, end):
                values[at] *= value
            row_ends[document] = end
