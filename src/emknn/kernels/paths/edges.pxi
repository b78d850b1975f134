# The graph layout that all path kernels share: the edges that leave vertex v are
# starts[v] <= e < starts[v + 1], and edge e goes to heads[e] at the cost weights[e].

cdef struct Edges:
    Py_ssize_t n_vertices
    const int64_t* starts
    const int32_t* heads
    const real* weights


cdef Edges edges_of(graph) except *:
    """Borrow the arrays of a (starts, heads, weights) tuple, which the caller keeps alive."""
    cdef const int64_t[::1] starts = graph[0]
    cdef const int32_t[::1] heads = graph[1]
    cdef const real[::1] weights = graph[2]
    return Edges(starts.shape[0] - 1, &starts[0], &heads[0], &weights[0])


def sort_edges(
    const int32_t[::1] tails, const int32_t[::1] heads, const real[::1] weights, bint both_ways,
    int64_t[::1] starts, int32_t[::1] sorted_heads, real[::1] sorted_weights,
):
    """Counting sort of an edge list by tail. `starts` comes in as n + 2 zeros."""
    cdef Py_ssize_t e, v, slot
    with nogil:
        for e in range(tails.shape[0]):
            starts[tails[e] + 2] += 1
            if both_ways:
                starts[heads[e] + 2] += 1
        for v in range(2, starts.shape[0]):
            starts[v] += starts[v - 1]
        for e in range(tails.shape[0]):
            slot = starts[tails[e] + 1]
            starts[tails[e] + 1] = slot + 1
            sorted_heads[slot], sorted_weights[slot] = heads[e], weights[e]
            if both_ways:
                slot = starts[heads[e] + 1]
                starts[heads[e] + 1] = slot + 1
                sorted_heads[slot], sorted_weights[slot] = tails[e], weights[e]


def merge_parallel_edges(
    int64_t[::1] starts, int32_t[::1] heads, real[::1] weights, int64_t[::1] slot_of
):
    """Keep the lightest of parallel edges and drop loops, in place. `slot_of` comes in as -1."""
    cdef Py_ssize_t v, e, head, first, stop = 0, size = 0
    with nogil:
        for v in range(starts.shape[0] - 1):
            e, stop, first = stop, starts[v + 1], size
            for e in range(e, stop):
                head = heads[e]
                if slot_of[head] >= first:
                    weights[slot_of[head]] = min(weights[slot_of[head]], weights[e])
                elif head != v:
                    heads[size], weights[size], slot_of[head] = head, weights[e], size
                    size += 1
            starts[v + 1] = size


def lower_potentials(graph, real[::1] potentials):
    """One Bellman-Ford round over all edges. Return whether any potential fell."""
    cdef Edges g = edges_of(graph)
    cdef Py_ssize_t v, e
    cdef bint fell = False
    with nogil:
        for v in range(g.n_vertices):
            for e in range(g.starts[v], g.starts[v + 1]):
                if potentials[v] + g.weights[e] < potentials[g.heads[e]]:
                    potentials[g.heads[e]] = potentials[v] + g.weights[e]
                    fell = True
    return fell


def order_by_nearness(graph, int32_t[::1] order, int32_t[::1] seen_from, int32_t[::1] queue):
    """List the vertices so that each run of BATCH is a small ball of the graph, where it can be.

    A ball grows breadth first, through listed vertices too, for a bounded number of edges.
    The next seed is a vertex that the last ball touched. `seen_from` comes in as -1.
    """
    cdef Edges g = edges_of(graph)
    cdef Py_ssize_t seed = 0, unlisted = 0, n_listed = 0, front, back, budget, v, e
    cdef uint8_t[::1] listed = bytearray(g.n_vertices)
    with nogil:
        while n_listed < g.n_vertices:
            if listed[seed]:
                while listed[unlisted]:
                    unlisted += 1
                seed = unlisted
            queue[0], seen_from[seed], front, back, budget = seed, seed, 0, 1, 64 * BATCH
            while front < back:
                v = queue[front]
                front += 1
                if not listed[v]:
                    if n_listed % BATCH == 0 and v != seed:
                        seed = v
                        break
                    order[n_listed], listed[v] = v, True
                    n_listed += 1
                for e in range(g.starts[v], min(g.starts[v + 1], g.starts[v] + budget)):
                    queue[back] = g.heads[e]
                    back += seen_from[g.heads[e]] != seed
                    seen_from[g.heads[e]] = seed
                    budget -= 1
