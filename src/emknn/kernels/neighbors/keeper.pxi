# Keeping the best: the k least (distance, row) pairs, or all within a radius. Searches know only
# `keep` and `worst`.
#
# A few are kept in order. Many, or all within a radius, are kept in a pile that is sorted at the
# end; whenever a pile of the k least is full, it is cut back to k.

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE
from libc.stdint cimport INT32_MAX, INT64_MAX
from libc.stdlib cimport realloc

import numpy


cdef enum:
    MOST_KEPT_IN_ORDER = 128


cdef struct Keeper:
    Neighbor worst  # only what comes before this is kept
    Neighbor* kept
    int32_t size, capacity, k  # k is 0 for a radius
    bint out_of_memory
    int64_t own_row  # never kept


cdef void pile_neighbor(Keeper* keeper, Neighbor item) noexcept nogil:
    cdef Py_ssize_t capacity
    cdef Neighbor* grown
    if keeper.size == keeper.capacity:  # only by radius
        capacity = min(2 * <Py_ssize_t> keeper.size + 16, INT32_MAX)
        grown = <Neighbor*> realloc(keeper.kept, capacity * sizeof(Neighbor))
        if not grown:
            keeper.out_of_memory = True
            return
        keeper.kept, keeper.capacity = grown, capacity
    keeper.kept[keeper.size] = item
    keeper.size += 1
    if keeper.k and keeper.size == (keeper.k if keeper.worst.row == INT64_MAX else keeper.capacity):
        cut_pile(keeper)


cdef void cut_pile(Keeper* keeper) noexcept nogil:
    select_neighbor(keeper.kept, keeper.size, keeper.k - 1)
    keeper.size, keeper.worst = keeper.k, keeper.kept[keeper.k - 1]


cdef inline bint keep(Keeper* keeper, double distance, int64_t row) noexcept nogil:
    """Offer a row; true if it comes before the worst so far."""
    cdef Neighbor item
    item.distance, item.row = distance, row
    if not precedes(item, keeper.worst):
        return False
    if row == keeper.own_row:
        pass
    elif 0 < keeper.k <= MOST_KEPT_IN_ORDER:
        keeper.size += keeper.size < keeper.k
        insert_neighbor(keeper.kept, keeper.size - 1, item)
        if keeper.size == keeper.k:
            keeper.worst = keeper.kept[keeper.k - 1]
    else:
        pile_neighbor(keeper, item)
    return True


cdef void drain_keeper(Keeper* keeper, double* distances, int64_t* rows) noexcept nogil:
    cdef Py_ssize_t i
    if 0 < keeper.k < keeper.size:
        cut_pile(keeper)
    if not 0 < keeper.k <= MOST_KEPT_IN_ORDER:
        sort_many_neighbors(keeper.kept, keeper.size)
    for i in range(keeper.size):
        distances[i], rows[i] = keeper.kept[i].distance, keeper.kept[i].row


cdef void* address_of(array) except? NULL:
    """A contiguous array's data, valid while it lives; far quicker to get than a memoryview."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view.buf


@cython.final
@cython.no_gc_clear  # __dealloc__ reads `of`, which lies in the scratch
cdef class Keepers:
    """A keeper for each query of a block: of the k nearest or, if k is 0, of all within radius."""

    cdef Keeper* of
    cdef Py_ssize_t count, k
    cdef Py_ssize_t wanted  # rows that a search must find: k, and a query's own
    cdef Scratch scratch  # also serves the search that fills these keepers

    def __cinit__(self, Py_ssize_t count, Py_ssize_t k, double radius, const int64_t[::1] own_rows):
        cdef Py_ssize_t q, room = k if k <= MOST_KEPT_IN_ORDER else min(k + k // 3, INT32_MAX)
        self.scratch = Scratch()
        cdef Neighbor* kept = <Neighbor*> self.borrow(count * room * sizeof(Neighbor))
        cdef Neighbor worst = Neighbor(INFINITY if k else radius, INT64_MAX)
        self.of = <Keeper*> self.borrow(count * sizeof(Keeper))
        for q in range(count):
            self.of[q].worst, self.of[q].kept = worst, kept + q * room if k else NULL
            self.of[q].size, self.of[q].capacity, self.of[q].k = 0, room, k
            self.of[q].out_of_memory = False
            self.of[q].own_row = -1 if own_rows is None else own_rows[q]
        self.count, self.k, self.wanted = count, k, k + (k and own_rows is not None)

    cdef void* borrow(self, Py_ssize_t n_bytes) except NULL:
        return self.scratch.take(n_bytes)

    def __dealloc__(self):
        cdef Py_ssize_t q
        for q in range(0 if self.k else self.count):
            free(self.of[q].kept)

    def sizes(self):
        return [self.of[q].size for q in range(self.count)]

    cdef Py_ssize_t checked_total(self) except -1:
        cdef Py_ssize_t q, total = 0
        for q in range(self.count):
            if self.of[q].out_of_memory:
                raise MemoryError("the neighbours within this radius do not fit in memory")
            if self.k and self.of[q].worst.row == INT64_MAX:
                raise ValueError("some distances are NaN, so the nearest rows are not defined")
            total += self.k or self.of[q].size
        return total

    def drain_into(self, double[:, ::1] distances, int64_t[:, ::1] rows, const int64_t[::1] places):
        """Write query q's k neighbours, in order, to row places[q] of both arrays."""
        cdef Py_ssize_t q, j
        self.checked_total()
        with nogil:
            for q in range(self.count):
                if q + 2 < self.count:
                    for j in range(0, self.k + 7, 8):
                        prefetch(&distances[places[q + 2], 0] + j)
                        prefetch(&rows[places[q + 2], 0] + j)
                drain_keeper(&self.of[q], &distances[places[q], 0], &rows[places[q], 0])

    def drain(self):
        """Distances and rows in order: (queries, k) or, by radius, flat and end to end."""
        cdef Py_ssize_t q, start = 0, total = self.checked_total()
        shape = [self.count, self.k] if self.k else [total]
        distances, rows = numpy.empty(shape), numpy.empty(shape, numpy.int64)
        cdef double* to_distances = <double*> address_of(distances)
        cdef int64_t* to_rows = <int64_t*> address_of(rows)
        with nogil:
            for q in range(self.count):
                drain_keeper(&self.of[q], to_distances + start, to_rows + start)
                start += self.of[q].size
        return distances, rows


def keep_from_matrix(Keepers keepers, const real[:, ::1] distances):
    """Offer every entry of a (queries, rows) matrix."""
    cdef Py_ssize_t q, row
    with nogil:
        for q in range(keepers.count):
            for row in range(distances.shape[1]):
                if distances[q, row] <= keepers.of[q].worst.distance:
                    keep(&keepers.of[q], distances[q, row], row)


def keep_from_lists(
    Keepers keepers, const int64_t[::1] starts, const int64_t[::1] rows, const real[::1] distances
):
    """Offer query q the entries from starts[q] to starts[q + 1]."""
    cdef Py_ssize_t q, entry
    with nogil:
        for q in range(keepers.count):
            for entry in range(starts[q], starts[q + 1]):
                keep(&keepers.of[q], distances[entry], rows[entry])
