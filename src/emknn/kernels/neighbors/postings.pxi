# Sparse rows, and their transpose: for each column, a list of the rows that hold it.


@cython.final
cdef class Compressed:
    """CSR, or CSC: `indices` are sorted within each stretch of `starts`."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] indices
    cdef const real[::1] values

    def __init__(self, starts, indices, values):
        self.starts, self.indices, self.values = starts, indices, values

    def fill_sizes(self, MetricCode code, double[::1] sizes):
        """Each row's length for cosine, its sum of magnitudes for Manhattan, or else of squares."""
        cdef Py_ssize_t i, entry
        cdef double total, x
        with nogil:
            for i in range(sizes.shape[0]):
                total = 0
                for entry in range(self.starts[i], self.starts[i + 1]):
                    x = self.values[entry]
                    total += fabs(x) if code == MANHATTAN else x * x
                sizes[i] = usable_norm(total) if code == COSINE else total

    def start_lists(self, int64_t[::1] list_starts):
        """Where each column's list starts, and the last ends. `list_starts` comes in as zeros."""
        cdef Py_ssize_t entry, column, total = 0
        with nogil:
            for entry in range(self.starts[self.starts.shape[0] - 1]):
                list_starts[self.indices[entry]] += 1
            for column in range(list_starts.shape[0]):
                list_starts[column], total = total, total + list_starts[column]

    def transpose(
        self, int32_t first, int32_t last, int64_t[::1] ends, int32_t[::1] rows, real[::1] values
    ):
        """Fill the lists of columns first to last. `ends` comes holding where each starts."""
        cdef const int32_t* columns = &self.indices[0]
        cdef Py_ssize_t i, u, entry, end
        cdef int64_t[4] places
        with nogil:
            for i in range(self.starts.shape[0] - 1):
                entry, end = self.starts[i], self.starts[i + 1]
                while entry < end and columns[entry] < first:
                    entry += 1
                while entry + 4 <= end and columns[entry + 3] < last:
                    for u in range(4):  # all loads first, as in `walk_lists`
                        places[u] = ends[columns[entry + u]]
                    for u in range(4):
                        ends[columns[entry + u]] = places[u] + 1
                        rows[places[u]], values[places[u]] = i, self.values[entry + u]
                    entry += 4
                while entry < end and columns[entry] < last:
                    rows[ends[columns[entry]]], values[ends[columns[entry]]] = i, self.values[entry]
                    ends[columns[entry]] += 1
                    entry += 1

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

    def count_products(self, const int32_t[::1] columns, Py_ssize_t longest_rare):
        """The entries in these columns' lists: all, and those in lists longer than so."""
        cdef Py_ssize_t i, length, total = 0, common = 0
        with nogil:
            for i in range(columns.shape[0]):
                length = self.starts[columns[i] + 1] - self.starts[columns[i]]
                total += length
                common += length * (length > longest_rare)
        return total, common


def number_columns(const int32_t[::1] used, const int32_t[::1] columns, int32_t[::1] numbers):
    """Each column's place in `used`, which is sorted and not empty; or its length, if absent.

    Eight binary searches go side by side and without branches, so that their loads overlap.
    """
    cdef Py_ssize_t first, u, size, count = columns.shape[0]
    cdef Py_ssize_t[8] places
    cdef int32_t[8] wanted
    with nogil:
        for first from 0 <= first < count by 8:
            for u in range(8):
                places[u], wanted[u] = 0, columns[min(first + u, count - 1)]
            size = used.shape[0]
            while size > 1:
                for u in range(8):
                    places[u] += (size >> 1) * (used[places[u] + (size >> 1)] <= wanted[u])
                size -= size >> 1
            for u in range(min(8, count - first)):
                numbers[first + u] = places[u] if used[places[u]] == wanted[u] else used.shape[0]
