# Identical rows are searched once: the first stands for all, and links lead to the others.

from libc.string cimport memcmp


cdef inline uint64_t hash_row(const real* x, Py_ssize_t d) noexcept nogil:
    cdef uint64_t bits = 0, mixed = 0
    cdef Py_ssize_t j
    for j in range(d):
        memcpy(&bits, x + j, sizeof(real))
        mixed = (mixed ^ bits) * 0x9E3779B97F4A7C15ULL
        mixed ^= mixed >> 32
    return mixed * 0x9E3779B97F4A7C15ULL >> 32


def link_copies(
    const real[:, ::1] X, Py_ssize_t start, Py_ssize_t stop, int32_t[::1] table,
    int32_t[::1] next_copy,
):
    """Set next_copy[row] to the next identical row, or -1, for rows from stop - 1 down to start.

    `table` is a hash table: a power of two long, above the number of rows, and -1 at first. Once
    every block has been seen, last block first, it holds the first row of each kind.
    """
    cdef Py_ssize_t row, slot, d = X.shape[1], last_slot = table.shape[0] - 1
    with nogil:
        for row in range(stop - 1, start - 1, -1):
            slot = hash_row(&X[row, 0], d) & last_slot
            while table[slot] >= 0 and memcmp(&X[table[slot], 0], &X[row, 0], d * sizeof(real)):
                slot = (slot + 1) & last_slot
            next_copy[row] = table[slot]
            table[slot] = row
