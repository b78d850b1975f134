# Search from BATCH sources at once, one a lane: lanes[v, s] is the distance from source s to v.
# Vertices are numbered by rank in a contraction hierarchy, the uncontracted core first. Some
# shortest path climbs to the core, crosses it and descends, so outside the core one pass over
# the edges is enough (PHAST, Delling et al. 2011).

cdef enum:
    BATCH_VECTORS = BATCH // LANES
    MEDIAN_SAMPLE = 15


cdef inline void load_lanes(vec* loaded, const real* lanes) noexcept nogil:
    cdef int u
    for u in range(BATCH_VECTORS):
        loaded[u] = load(lanes + u * LANES)


cdef inline void relax_edges(Edges* up, Py_ssize_t v, real* lanes, uint8_t* changed) noexcept nogil:
    """Offer the distances of v to its neighbours, and mark those where any lane fell."""
    cdef vec[BATCH_VECTORS] reached
    cdef vec old, offered, step
    cdef mask fell
    cdef Py_ssize_t e, u, head, following, first = up.starts[v], last = up.starts[v + 1] - 1
    changed[v] = False
    if first > last:
        return
    load_lanes(reached, lanes + v * BATCH)
    following = up.heads[first]
    for e in range(first, last + 1):
        # Read a step ahead, so that no load has to wait for the address of a store.
        head, following, step = following, up.heads[min(e + 1, last)], splat(up.weights[e])
        fell = less(splat(0), splat(0))
        for u in range(BATCH_VECTORS):
            old, offered = load(lanes + head * BATCH + u * LANES), reached[u] + step
            fell = fell | less(offered, old)
            store(lanes + head * BATCH + u * LANES, vmin(offered, old))
        changed[head] |= mask_bits(fell) != 0


cdef inline Py_ssize_t list_changed(
    const uint8_t* changed, Py_ssize_t n, int32_t* listed
) noexcept nogil:
    cdef Py_ssize_t first = 0, size = 0, i
    cdef uint64_t bits, eight
    while first < n:
        bits = 0
        for i in range(8):
            memcpy(&eight, changed + first + 8 * i, 8)
            bits |= (eight * 0x0102040810204080ULL) >> 56 << 8 * i  # eight flags to eight bits
        while bits:
            listed[size], size, bits = first + lowest_bit(bits), size + 1, bits & (bits - 1)
        first += 64
    return size


cdef inline Py_ssize_t keep_nearer_half(
    int32_t* listed, Py_ssize_t size, const real* lanes, real* keys
) noexcept nogil:
    """Drop the vertices beyond a sample's median distance from the nearest source."""
    cdef vec[BATCH_VECTORS] reached
    cdef real[MEDIAN_SAMPLE] sample
    cdef Py_ssize_t i, j, kept = 0
    cdef real key
    for i in range(size):
        load_lanes(reached, lanes + <Py_ssize_t>listed[i] * BATCH)
        for j in range(1, BATCH_VECTORS):
            reached[0] = vmin(reached[j], reached[0])
        keys[i] = min_lanes(reached[0])
    for i in range(MEDIAN_SAMPLE):
        key, j = keys[i * size // MEDIAN_SAMPLE], i
        while j and sample[j - 1] > key:
            sample[j], j = sample[j - 1], j - 1
        sample[j] = key
    for i in range(size):
        listed[kept] = listed[i]
        kept += keys[i] <= sample[MEDIAN_SAMPLE // 2]
    return kept


cdef Py_ssize_t cross_core(
    Edges up, Py_ssize_t n_core, real* lanes, uint8_t* changed, int32_t* listed, real* keys,
    Py_ssize_t budget,
) noexcept nogil:
    """Relax the nearer half of the changed vertices until none is left, or `budget` is spent.

    That is close enough to Dijkstra's order to keep revisits rare, at any scale of weights.
    """
    cdef Py_ssize_t i, size = 1
    while size and budget >= 0:
        size = list_changed(changed, n_core, listed)
        budget -= size + n_core // 64
        if MEDIAN_SAMPLE < size < n_core // 4:  # a wider front crosses the core in a few rounds
            size = keep_nearer_half(listed, size, lanes, keys)
        for i in range(size):
            prefetch(up.heads + up.starts[listed[min(i + 1, size - 1)]])
            prefetch(up.weights + up.starts[listed[min(i + 1, size - 1)]])
            budget -= up.starts[listed[i] + 1] - up.starts[listed[i]]
            relax_edges(&up, listed[i], lanes, changed)
    return budget if size else max(budget, 0)


cdef void descend_from_core(Edges down, Py_ssize_t n_core, real* lanes) noexcept nogil:
    """`down` lists the edges into each contracted vertex, from vertices of higher rank."""
    cdef vec[BATCH_VECTORS] least
    cdef const real* above
    cdef Py_ssize_t v, e, u
    for v in range(n_core, down.n_vertices):
        load_lanes(least, lanes + v * BATCH)
        for e in range(down.starts[v], down.starts[v + 1]):
            above = lanes + <Py_ssize_t>down.heads[e] * BATCH
            for u in range(BATCH_VECTORS):
                least[u] = vmin(load(above + u * LANES) + splat(down.weights[e]), least[u])
        for u in range(BATCH_VECTORS):
            store(lanes + v * BATCH + u * LANES, least[u])


def search_batch(
    upward, downward, Py_ssize_t n_core, const int32_t[::1] sources, Py_ssize_t budget,
    real[:, ::1] lanes, uint8_t[::1] changed, int32_t[::1] listed, real[::1] keys,
):
    """Fill `lanes`, and return the unspent budget. If that is negative the search has only paused,
    and a call without `sources` takes it up.

    `changed` begins as n + 64 zeros; `listed` and `keys` have n_core entries.
    """
    cdef Edges up = edges_of(upward), down = edges_of(downward)
    cdef real* flat = &lanes[0, 0]
    cdef Py_ssize_t i
    cdef bint begins = sources is not None
    with nogil:
        if begins:
            for i in range(up.n_vertices * BATCH):
                flat[i] = INFINITY
            for i in range(sources.shape[0]):
                lanes[sources[i], i], changed[sources[i]] = 0, True
            for i in range(up.n_vertices - 1, n_core - 1, -1):
                if changed[i]:
                    relax_edges(&up, i, flat, &changed[0])
        budget = cross_core(up, n_core, flat, &changed[0], &listed[0], &keys[0], budget)
        if budget >= 0:
            descend_from_core(down, n_core, flat)
    return budget


def find_predecessors(
    in_edges, const int32_t[::1] names, const real[:, ::1] lanes, real[:, ::1] predecessors
):
    """For each lane, name the tail of the edge into each vertex that offers the least distance.

    Only a tail strictly nearer than its head is named, or edges of weight zero could form a loop.
    Return how many reached entries were left unnamed: if just the sources, all is well.
    """
    cdef Edges g = edges_of(in_edges)
    cdef vec[BATCH_VECTORS] least, tail_distance, tail_name
    cdef vec own, other, offered
    cdef mask better
    cdef Py_ssize_t v, e, u, tail, unnamed = 0
    cdef unsigned missing
    with nogil:
        for v in range(g.n_vertices):
            for u in range(BATCH_VECTORS):
                least[u] = tail_distance[u] = tail_name[u] = splat(INFINITY)
            for e in range(g.starts[v], g.starts[v + 1]):
                tail = g.heads[e]
                for u in range(BATCH_VECTORS):
                    other = load(&lanes[tail, 0] + u * LANES)
                    offered = other + splat(g.weights[e])
                    better, least[u] = less(offered, least[u]), vmin(offered, least[u])
                    tail_distance[u] = choose(better, other, tail_distance[u])
                    tail_name[u] = choose(better, splat(names[tail]), tail_name[u])
            for u in range(BATCH_VECTORS):
                own = load(&lanes[v, u * LANES])
                better = less(tail_distance[u], own)
                other = choose(better, tail_name[u], splat(NO_PREDECESSOR))
                store(&predecessors[v, u * LANES], other)
                missing = mask_bits(~better & less(own, splat(INFINITY)))
                while missing:
                    unnamed, missing = unnamed + 1, missing & (missing - 1)
    return unnamed
