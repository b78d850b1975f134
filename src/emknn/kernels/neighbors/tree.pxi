# A k-d tree (Friedman, Bentley and Finkel 1977) with a tight box on each node.
#
# Leaf i is rows[LEAF_ROWS i : LEAF_ROWS (i + 1)]. A node over leaves [first, last) splits at
# their middle, and nodes are numbered in preorder, so no links are stored. Nor are the points:
# queries come in leaf order, and a small cache holds the leaves they share, as panels.

cdef enum:
    LEAF_ROWS = 32
    SPREAD_SAMPLE = 32
    LEAF_CACHE_BYTES = 1 << 23

leaf_rows = LEAF_ROWS


cdef inline Py_ssize_t partition_keys(
    real* keys, int32_t* rows, Py_ssize_t low, Py_ssize_t high, real pivot, bint ties_first
) noexcept nogil:
    """Move the keys below the pivot to the front, without branches; return where they end."""
    cdef Py_ssize_t i
    cdef real key
    for i in range(low, high):
        key = keys[i]
        keys[i], keys[low] = keys[low], key
        rows[i], rows[low] = rows[low], rows[i]
        low += (not key > pivot) if ties_first else key < pivot
    return low


cdef void select_key(real* keys, int32_t* rows, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Quickselect, on the median of three pseudo-random keys."""
    cdef Py_ssize_t i, edge, low = 0, high = count
    cdef uint64_t state = count
    cdef real[3] drawn
    cdef real pivot
    while high - low > 1:
        for i in range(3):
            drawn[i] = keys[low + draw_below(&state, high - low)]
        pivot = max(min(drawn[0], drawn[1]), min(max(drawn[0], drawn[1]), drawn[2]))
        edge = partition_keys(keys, rows, low, high, pivot, False)
        if edge == low:  # the pivot is the least key: set aside all that equal it
            low = partition_keys(keys, rows, low, high, pivot, True)
            if rank < low:
                return
        elif rank < edge:
            high = edge
        else:
            low = edge


@cython.final
cdef class KdTree:
    """boxes: each node's d lows then d highs, and LANES spare values at the end."""

    cdef const real[:, ::1] view
    cdef int32_t[::1] rows, axes
    cdef real[::1] splits, boxes
    cdef Py_ssize_t d, leaves

    def __init__(self, view, rows, axes, splits, boxes):
        self.view, self.rows, self.axes, self.splits, self.boxes = view, rows, axes, splits, boxes
        self.d, self.leaves = view.shape[1], (len(rows) + LEAF_ROWS - 1) // LEAF_ROWS

    cdef void fit_box(
        self, real* box, const int32_t* rows, Py_ssize_t count, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef real low, high, x
        for j in range(self.d):
            low = high = self.view[rows[0], j]
            for i in range(1, count):
                x = self.view[rows[i * stride], j]
                low, high = min(low, x), max(high, x)
            box[j], box[self.d + j] = low, high

    cdef void split_node(
        self, Py_ssize_t node, Py_ssize_t first, Py_ssize_t last, real* keys, bint recurse
    ) noexcept nogil:
        cdef int32_t* rows = &self.rows[first * LEAF_ROWS]
        cdef real* box = &self.boxes[2 * self.d * node]
        cdef Py_ssize_t count = min(last * LEAF_ROWS, self.rows.shape[0]) - first * LEAF_ROWS
        cdef Py_ssize_t i, j, axis = 0, half = (last - first) // 2
        self.fit_box(box, rows, min(count, <Py_ssize_t> SPREAD_SAMPLE), count // SPREAD_SAMPLE or 1)
        if not half:
            return
        for j in range(self.d):
            if box[self.d + j] - box[j] > box[self.d + axis] - box[axis]:
                axis = j
        for i in range(count):
            keys[i] = self.view[rows[i], axis]
        select_key(keys, rows, count, half * LEAF_ROWS)
        self.axes[node], self.splits[node] = axis, keys[half * LEAF_ROWS]
        if recurse:
            self.split_node(node + 1, first, first + half, keys, True)
            self.split_node(node + 2 * half, first + half, last, keys, True)
            self.join_boxes(node, half)

    cdef void join_boxes(self, Py_ssize_t node, Py_ssize_t half) noexcept nogil:
        cdef Py_ssize_t j, d = self.d
        cdef real* box = &self.boxes[2 * d * node]
        for j in range(d):
            box[j] = min(box[2 * d + j], box[4 * d * half + j])
            box[d + j] = max(box[3 * d + j], box[4 * d * half + d + j])

    def split(self, Py_ssize_t node, Py_ssize_t first, Py_ssize_t last, real[::1] keys, bint whole):
        """Split one node, or build its whole subtree. `keys` is scratch, one for each row."""
        with nogil:
            self.split_node(node, first, last, &keys[0], whole)

    def join(self, Py_ssize_t node, Py_ssize_t first, Py_ssize_t last):
        """Finish a node that was split alone, once its children are finished."""
        self.join_boxes(node, (last - first) // 2)

    def locate(self, const real[:, ::1] points, int32_t[::1] leaves):
        """The leaf that each point falls in."""
        cdef Py_ssize_t q, node, first, count, half, beyond
        with nogil:
            for q in range(points.shape[0]):
                node, first, count = 0, 0, self.leaves
                while count > 1:
                    half = count // 2
                    beyond = points[q, self.axes[node]] >= self.splits[node]
                    node += 1 + beyond * (2 * half - 1)
                    first += beyond * half
                    count = half + beyond * (count & 1)
                leaves[q] = first


cdef struct Branch:
    Py_ssize_t node, first, count  # and its leaves
    real total


@cython.final
cdef class TreeWalk:
    """One block's searches. Leaf i is cached at i modulo the number of slots, a power of two."""

    cdef KdTree tree
    cdef Judge judge
    cdef real* cache
    cdef int32_t* cached_leaves
    cdef real* point  # then +inf, and in `twin` -inf: lanes past d have a gap of 0 to any box
    cdef real* twin
    cdef real limit
    cdef MetricCode code
    cdef Py_ssize_t q, slots
    cdef int64_t leaves_seen

    def __cinit__(self, KdTree tree, Judge judge):
        cdef Py_ssize_t j, count = judge.keepers.count
        cdef Py_ssize_t leaf_bytes = LEAF_ROWS * tree.d * sizeof(real)
        self.tree, self.judge, self.code, self.slots = tree, judge, gap_code(judge.code), 1
        while self.slots < min(tree.leaves, count * count // 16, LEAF_CACHE_BYTES // leaf_bytes):
            self.slots *= 2
        self.cache = <real*> judge.keepers.borrow(self.slots * leaf_bytes)
        self.cached_leaves = <int32_t*> judge.keepers.borrow(self.slots * sizeof(int32_t))
        memset(self.cached_leaves, -1, self.slots * sizeof(int32_t))
        self.point = <real*> judge.keepers.borrow(2 * (tree.d + LANES) * sizeof(real))
        self.twin = self.point + tree.d + LANES
        for j in range(tree.d, tree.d + LANES):
            self.point[j], self.twin[j] = INFINITY, -INFINITY

    cdef inline bint box_in_reach(self, Py_ssize_t node) noexcept nogil:
        """The total to the box's nearest point bounds its rows' totals, with the same error."""
        cdef Py_ssize_t j, d = self.tree.d
        cdef const real* box = &self.tree.boxes[2 * d * node]
        cdef vec below, above, total = splat(0)
        for j from 0 <= j < d by LANES:
            below = load(box + j) - load(self.point + j)
            above = load(self.twin + j) - load(box + d + j)
            total = add_gaps(total, vmax(vmax(below, above), splat(0)), self.code, self.judge.p)
        if self.code == CHEBYSHEV:
            return max_lanes(total) <= self.limit
        return sum_lanes(total) <= self.limit

    cdef void search_leaf(self, Py_ssize_t leaf) noexcept nogil:
        cdef Py_ssize_t i, d = self.tree.d, slot = leaf & (self.slots - 1)
        cdef Py_ssize_t count = min(self.tree.rows.shape[0] - leaf * LEAF_ROWS, LEAF_ROWS)
        cdef const int32_t* rows = &self.tree.rows[leaf * LEAF_ROWS]
        cdef real* panels = self.cache + slot * LEAF_ROWS * d
        cdef real[LEAF_ROWS] totals
        cdef Tiling t = Tiling(self.point, panels, &totals[0], d, d, count, self.judge.p, False)
        self.leaves_seen += 1
        if self.cached_leaves[slot] != leaf:
            self.cached_leaves[slot] = leaf
            for i from 0 <= i < count by PANEL_ROWS:
                pack_panel(&self.tree.view[0, 0], d, d, rows + i, count - i, panels + i * d)
        if self.code == SQEUCLIDEAN:
            tile_totals(t, 1, SQEUCLIDEAN)
        else:
            panel_totals(&t, 1, self.code)
        self.limit = propose_by_totals(self.judge, self.q, totals, rows, count, self.limit, d)

    cdef void walk(self) noexcept nogil:
        """Go down the query's side of each split; then take up the other sides, last first."""
        cdef Branch[32] passed_over
        cdef Branch* other = &passed_over[0]
        cdef Py_ssize_t node = 0, first = 0, count = self.tree.leaves, half, beyond
        cdef real gap
        while True:
            if self.limit == INFINITY or self.box_in_reach(node):
                if count == 1:
                    self.search_leaf(first)
                else:
                    while count > 1:
                        half = count // 2
                        gap = self.point[self.tree.axes[node]] - self.tree.splits[node]
                        beyond = -<Py_ssize_t> (gap >= 0)  # all ones or none, to spare a branch
                        other.node = node + 1 + (~beyond & 2 * half - 1)
                        other.first = first + (~beyond & half)
                        other.count = half + (~beyond & count & 1)
                        other.total = self.total_to_plane(gap)
                        other += 1
                        node += 1 + (beyond & 2 * half - 1)
                        first, count = first + (beyond & half), half + (beyond & count & 1)
                    continue
            while other > &passed_over[0] and (other - 1).total > self.limit:
                other -= 1
            if other == &passed_over[0]:
                return
            other -= 1
            node, first, count = other.node, other.first, other.count

    cdef inline real total_to_plane(self, real gap) noexcept nogil:
        """No row beyond a split has a lower total."""
        return gap * gap if self.code == SQEUCLIDEAN else 0 if self.code == MINKOWSKI else fabs(gap)

    def search(self):
        """Return the number of leaves searched."""
        cdef Py_ssize_t q, j
        with nogil:
            for q in range(self.judge.keepers.count):
                self.q, self.limit = q, total_limit(self.judge, q, self.tree.d)
                for j in range(self.tree.d):
                    self.point[j] = self.twin[j] = self.judge.points[q, j]
                self.walk()
        return self.leaves_seen
