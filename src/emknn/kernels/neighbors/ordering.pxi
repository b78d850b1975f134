# Neighbours in order of (distance, row). No two are equal, as no row comes twice.

cdef enum:
    SHORT_RUN = 12  # sorted by insertion


cdef struct Neighbor:
    double distance
    int64_t row


cdef inline bint precedes(Neighbor a, Neighbor b) noexcept nogil:
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.row < b.row))


cdef inline void insert_neighbor(Neighbor* ordered, Py_ssize_t hole, Neighbor item) noexcept nogil:
    """Put `item` among the `hole` that are in order."""
    while hole and item.distance < ordered[hole - 1].distance:
        ordered[hole] = ordered[hole - 1]
        hole -= 1
    while hole and precedes(item, ordered[hole - 1]):
        ordered[hole] = ordered[hole - 1]
        hole -= 1
    ordered[hole] = item


cdef inline Py_ssize_t draw_below(uint64_t* state, Py_ssize_t count) noexcept nogil:
    """A pseudo-random pivot, so that no order of the data is a bad one."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return (state[0] >> 32) * <uint64_t> count >> 32


cdef Py_ssize_t partition_neighbors(Neighbor* items, Py_ssize_t count) noexcept nogil:
    """Split about the median of three, without branches; return the pivot's place."""
    cdef uint64_t state = count ^ items[0].row
    cdef Py_ssize_t a = draw_below(&state, count), b = draw_below(&state, count)
    cdef Py_ssize_t c = draw_below(&state, count), i, edge = 0
    cdef bint rising = precedes(items[a], items[b])
    if rising != precedes(items[b], items[c]):
        b = c if rising == precedes(items[a], items[c]) else a
    cdef Neighbor item, pivot = items[b]
    items[b] = items[count - 1]
    for i in range(count - 1):
        item = items[i]
        items[i] = items[edge]
        items[edge] = item
        edge += precedes(item, pivot)
    items[count - 1] = items[edge]
    items[edge] = pivot
    return edge


cdef void select_neighbor(Neighbor* items, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Quickselect: items[rank] gets its final place, after all that precede it."""
    cdef Py_ssize_t edge
    while count > 1:
        edge = partition_neighbors(items, count)
        if edge >= rank:
            count = edge if edge > rank else 0
        else:
            items, count, rank = items + edge + 1, count - edge - 1, rank - edge - 1


cdef void sort_neighbors(Neighbor* items, Py_ssize_t count) noexcept nogil:
    """Quicksort, recursing into the shorter side."""
    cdef Py_ssize_t edge
    while count > SHORT_RUN:
        edge = partition_neighbors(items, count)
        if 2 * edge < count:
            sort_neighbors(items, edge)
            items, count = items + edge + 1, count - edge - 1
        else:
            sort_neighbors(items + edge + 1, count - edge - 1)
            count = edge
    for edge in range(1, count):
        insert_neighbor(items, edge, items[edge])


cdef void sort_many_neighbors(Neighbor* items, Py_ssize_t count) noexcept nogil:
    """Deal them by distance into as many buckets, which leaves little to sort."""
    cdef Py_ssize_t i, bucket, start = 0
    cdef double nearest = INFINITY, farthest = -INFINITY, scale
    for i in range(count):
        nearest, farthest = min(nearest, items[i].distance), max(farthest, items[i].distance)
    scale = (count - 1) / (farthest - nearest)
    cdef Neighbor* dealt = NULL
    if count > 2 * SHORT_RUN and 0 < scale < INFINITY:
        dealt = <Neighbor*> malloc(count * (sizeof(Neighbor) + 4) + 4)
    if not dealt:
        sort_neighbors(items, count)
        return
    cdef int32_t* ends = <int32_t*> (dealt + count)
    memset(ends, 0, 4 * count + 4)
    for i in range(count):
        ends[<Py_ssize_t> ((items[i].distance - nearest) * scale) + 1] += 1
    for bucket in range(count):
        ends[bucket + 1] += ends[bucket]
    for i in range(count):
        bucket = <Py_ssize_t> ((items[i].distance - nearest) * scale)
        dealt[ends[bucket]] = items[i]
        ends[bucket] += 1
    for bucket in range(count):
        if ends[bucket] - start > SHORT_RUN:
            sort_neighbors(dealt + start, ends[bucket] - start)
        start = ends[bucket]
    for i in range(count):
        insert_neighbor(items, i, dealt[i])
    free(dealt)
