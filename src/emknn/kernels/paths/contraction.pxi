# One round of contraction (Geisberger et al. 2008): remove vertices that share no edge, and
# keep all distances among the others by a shortcut for each path through a removed one.
# `new_id` numbers the kept vertices, and is negative for the removed.

cdef enum:
    MAX_WITNESS_DEGREE = 96  # looking through hubs would make a round quadratic


def count_in_edges(graph, int64_t[::1] counts):
    cdef Edges g = edges_of(graph)
    cdef Py_ssize_t e
    with nogil:
        for e in range(g.starts[g.n_vertices]):
            counts[g.heads[e]] += 1


def choose_independent(graph, const Py_ssize_t[::1] candidates, uint8_t[::1] chosen):
    """Mark, in order, each candidate that has no edge to or from a marked one."""
    cdef Edges g = edges_of(graph)
    cdef uint8_t[::1] blocked = bytearray(g.n_vertices)
    cdef Py_ssize_t i, v, e
    with nogil:
        for i in range(candidates.shape[0]):
            v = candidates[i]
            if blocked[v]:
                continue
            for e in range(g.starts[v], g.starts[v + 1]):
                if chosen[g.heads[e]]:
                    break
            else:
                chosen[v] = True
                for e in range(g.starts[v], g.starts[v + 1]):
                    blocked[g.heads[e]] = True


def list_removed_edges(
    graph, const int32_t[::1] new_id, const int32_t[::1] names,
    int32_t[::1] tails, int32_t[::1] heads, real[::1] weights,
):
    """List the edges that touch a removed vertex, by `names`. The outputs have one spare entry."""
    cdef Edges g = edges_of(graph)
    cdef Py_ssize_t v, e, size = 0
    with nogil:
        for v in range(g.n_vertices):
            for e in range(g.starts[v], g.starts[v + 1]):
                tails[size], heads[size], weights[size] = names[v], names[g.heads[e]], g.weights[e]
                size += (new_id[v] | new_id[g.heads[e]]) < 0


cdef inline Py_ssize_t offer_edge(
    real* lightest, int32_t* heads, Py_ssize_t size, int32_t head, real weight
) noexcept nogil:
    cdef bint is_new = lightest[head] < 0
    heads[size] = head
    lightest[head] = min(weight, fabs(lightest[head]))
    return size + is_new


def bypass_removed(
    graph, const int32_t[::1] new_id, const Py_ssize_t[::1] rows, real[::1] scratch,
    int64_t[::1] degrees, int32_t[::1] new_heads, real[::1] new_weights,
):
    """Write the edges of the kept vertices `rows` in the next graph, and return their number.

    An edge is left out if two lighter ones, the witness, add up to no more. `scratch` is n times
    minus infinity, which no witness can beat; it holds the weights of the current row.
    """
    cdef Edges g = edges_of(graph)
    cdef real* lightest = &scratch[0]
    cdef int32_t* heads = &new_heads[0]
    cdef Py_ssize_t i, v, e, f, via, first, stop, size = 0
    cdef real through
    cdef bint needed
    with nogil:
        for i in range(rows.shape[0]):
            v, first, stop = rows[i], size, size
            for e in range(g.starts[v], g.starts[v + 1]):
                via = g.heads[e]
                if new_id[via] >= 0:
                    stop = offer_edge(lightest, heads, stop, via, g.weights[e])
                    continue
                for f in range(g.starts[via], g.starts[via + 1]):
                    through = g.weights[e] + g.weights[f]
                    stop = offer_edge(lightest, heads, stop, g.heads[f], through)
            for e in range(first, stop):
                new_weights[e] = lightest[heads[e]]
            lightest[v] = -INFINITY
            for e in range(first, stop):
                via = heads[e]
                if lightest[via] < 0 or g.starts[via + 1] - g.starts[via] > MAX_WITNESS_DEGREE:
                    continue
                for f in range(g.starts[via], g.starts[via + 1]):
                    through = new_weights[e] + g.weights[f]
                    if through <= lightest[g.heads[f]]:
                        if max(new_weights[e], g.weights[f]) < lightest[g.heads[f]]:
                            lightest[g.heads[f]] = -INFINITY
            for e in range(first, stop):
                via = heads[e]
                needed, lightest[via] = lightest[via] >= 0, -INFINITY
                heads[size], new_weights[size] = new_id[via], new_weights[e]
                size += needed
            degrees[i] = size - first
    return size
