# Dijkstra's search from one source, on a four-way heap that can lower a key.

cdef struct VertexHeap:
    Py_ssize_t size
    real* keys  # infinite just past `size`, so that every parent seems to have four children
    int32_t* vertices
    int32_t* slot_of


cdef inline void place_vertex(
    VertexHeap* heap, Py_ssize_t slot, int32_t vertex, real key
) noexcept nogil:
    heap.keys[slot], heap.vertices[slot], heap.slot_of[vertex] = key, vertex, slot


cdef inline void raise_vertex(
    VertexHeap* heap, Py_ssize_t slot, int32_t vertex, real key
) noexcept nogil:
    cdef Py_ssize_t parent = (slot - 1) >> 2
    while slot > 0 and key < heap.keys[parent]:
        place_vertex(heap, slot, heap.vertices[parent], heap.keys[parent])
        slot, parent = parent, (parent - 1) >> 2
    place_vertex(heap, slot, vertex, key)


cdef inline int32_t pop_nearest_vertex(VertexHeap* heap) noexcept nogil:
    """The hole sinks to a leaf without a branch on the keys; the last entry then fills it."""
    cdef int32_t nearest = heap.vertices[0]
    cdef Py_ssize_t slot = 0, left, right
    heap.size -= 1
    cdef real last_key = heap.keys[heap.size]
    for left in range(4):
        heap.keys[heap.size + left] = INFINITY
    while 4 * slot + 1 < heap.size:
        left, right = 4 * slot + 1, 4 * slot + 3
        left += heap.keys[left + 1] < heap.keys[left]
        right += heap.keys[right + 1] < heap.keys[right]
        left += (right - left) * (heap.keys[right] < heap.keys[left])
        place_vertex(heap, slot, heap.vertices[left], heap.keys[left])
        slot = left
    if heap.size:
        raise_vertex(heap, slot, heap.vertices[heap.size], last_key)
    return nearest


cdef inline void offer_edges(
    Edges g, Py_ssize_t v, int32_t name, VertexHeap* heap, real* distance, int32_t* predecessors
) noexcept nogil:
    cdef Py_ssize_t e, head
    cdef real reached, own = distance[v]
    for e in range(g.starts[v], g.starts[v + 1]):
        head, reached = g.heads[e], own + g.weights[e]
        if reached < distance[head]:
            if distance[head] == INFINITY:
                heap.slot_of[head] = heap.size
                heap.size += 1
                prefetch(g.starts + head)
            distance[head], predecessors[head] = reached, name
            raise_vertex(heap, heap.slot_of[head], head, reached)


def dijkstra(
    graphs, const int32_t[::1] names, const int32_t[::1] sources,
    real[:, ::1] distances, int32_t[:, ::1] predecessors, real[::1] keys, int32_t[:, ::1] scratch,
):
    """Fill one row a source, over the edges of one or two graphs on the same vertices.

    Returns the number of vertices reached, in all. Predecessors, if wanted, are given by `names`.
    Scratch shapes: (n + 4,), (3, n).
    """
    cdef Edges g = edges_of(graphs[0]), other = edges_of(graphs[len(graphs) - 1])
    cdef bint two = len(graphs) == 2
    cdef VertexHeap heap = VertexHeap(0, &keys[0], &scratch[0, 0], &scratch[1, 0])
    cdef Py_ssize_t row, v, e, reached = 0
    cdef real* distance
    cdef int32_t* previous = &scratch[2, 0]
    with nogil:
        for row in range(sources.shape[0]):
            distance = &distances[row, 0]
            for v in range(g.n_vertices):
                distance[v] = INFINITY
            if predecessors is not None:
                previous = &predecessors[row, 0]
                for v in range(g.n_vertices):
                    previous[v] = NO_PREDECESSOR
            distance[sources[row]], heap.size = 0, 1
            place_vertex(&heap, 0, sources[row], 0)
            while heap.size:
                v, reached = pop_nearest_vertex(&heap), reached + 1
                e = g.starts[heap.vertices[0]]  # most likely the next to be settled
                prefetch(g.heads + e)
                prefetch(g.weights + e)
                prefetch(g.weights + e + 8)
                offer_edges(g, v, names[v], &heap, distance, previous)
                if two:
                    offer_edges(other, v, names[v], &heap, distance, previous)
    return reached
