# Where most responsibilities count and all components share one centre, their sums are a matrix
# product, R^T [1, e, e^2]: two multiply-adds a term, half the work of centring on each.

cdef enum:
    PRODUCT_ROWS = 128  # in a batch; a multiple of STRIP
    PRODUCT_HEIGHT = 6  # components in a register tile


@cython.final
cdef class ProductSums:
    """Adds strips to k rows of sums, without e^2 unless `squares`. Needs d >= LANES."""
    cdef Scratch scratch
    cdef const real *X
    cdef const real *given  # responsibilities (n, k), if they are read from memory
    cdef const real *centre
    cdef double *sums
    cdef Py_ssize_t d, k, width, count
    cdef bint squares
    cdef real *shares  # (k, PRODUCT_ROWS)
    cdef vec *masses  # (k,) of the batch, lane by lane
    cdef vec *pairs  # (PRODUCT_ROWS, 2): a vector of e, and its square or the next vector
    cdef Py_ssize_t[PRODUCT_ROWS] rows
    cdef Stream[2] streams

    @staticmethod
    cdef ProductSums create(MomentSums like):
        cdef ProductSums self = ProductSums.__new__(ProductSums)
        self.X, self.centre, self.sums = like.X, like.centres, like.sums
        self.d, self.k, self.width = like.d, like.k, like.width
        self.squares, self.scratch = like.kind != NO_COVARIANCE, Scratch()
        self.shares = <real*>self.scratch.take(self.k * PRODUCT_ROWS * sizeof(real))
        self.masses = <vec*>self.scratch.take(self.k * sizeof(vec))
        self.pairs = <vec*>self.scratch.take(2 * PRODUCT_ROWS * sizeof(vec))
        self.streams[0] = self.streams[1] = Stream(<const char*>self.pairs, 0)  # an E-step fetches
        return self

    cdef void add(self, Shares* shares, const Py_ssize_t* rows) noexcept nogil:
        cdef real* batch = self.shares + self.count
        cdef const vec* columns = shares.columns
        cdef vec* masses = self.masses
        cdef vec[DEPTH] column
        cdef bint begun = self.count
        cdef Py_ssize_t c
        clear_dead_columns(shares, self.k)
        for c in range(self.k):
            copy_column(column, columns + c * DEPTH)
            copy_column(<vec*>(batch + c * PRODUCT_ROWS), column)
            masses[c] = strip_sum(column, masses[c] if begun else splat(0))
        memcpy(self.rows + self.count, rows, STRIP * sizeof(Py_ssize_t))
        self.count += STRIP
        if self.count == PRODUCT_ROWS:
            self.finish()

    cdef void finish(self) noexcept nogil:
        """Components go in groups of nearly equal height."""
        cdef int groups = (self.k + PRODUCT_HEIGHT - 1) // PRODUCT_HEIGHT, group, c, height
        cdef Py_ssize_t span = LANES if self.squares else 2 * LANES
        cdef Py_ssize_t spans = (self.d + span - 1) // span, step, a, b
        if not self.count:
            return
        for c in range(self.k):
            self.sums[c * self.width] += sum_lanes(self.masses[c])
        if self.given:
            self.streams[0] = self.next_batch(self.X, self.d, spans * groups)
            self.streams[1] = self.next_batch(self.given, self.k, spans * groups)
        for step in range(spans):
            a, b, c = step * span, step * span + span - LANES, 0
            self.pack(min(a, self.d - LANES), min(b, self.d - LANES))
            if not self.given:  # wide rows have left the cache since the E-step
                self.streams[0] = Stream(
                    <const char*>(self.X + self.rows[0] * self.d + b + 3 * LANES),
                    self.d * sizeof(real),
                )
            for group in range(groups):
                height = (<int>self.k - c) // (groups - group)
                self.add_tile(c, height, a, b)
                c += height
                if not self.given:
                    self.streams[0] = self.streams[1]
        self.count = 0

    cdef Stream next_batch(self, const real* matrix, Py_ssize_t width, int tiles) noexcept nogil:
        cdef const real* start = matrix + (self.rows[self.count - 1] + 1) * width
        return Stream(<const char*>start, (width * sizeof(real) + tiles - 1) // tiles)

    cdef void pack(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef vec e, first = load(self.centre + a), second = load(self.centre + b)
        cdef vec* pairs = self.pairs
        cdef const real* X = self.X
        cdef const real* row
        cdef Py_ssize_t t, d = self.d
        cdef bint squares = self.squares
        for t in range(self.count):
            row = X + self.rows[t] * d
            e = load(row + a) - first
            pairs[2 * t], pairs[2 * t + 1] = e, e * e if squares else load(row + b) - second

    cdef void add_tile(self, Py_ssize_t c, int height, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """A ragged vector was read further left than feature a or b: drop its repeated lanes."""
        cdef vec[2 * PRODUCT_HEIGHT] tile
        cdef double* sums = self.sums + c * self.width + 1
        cdef Py_ssize_t r, d = self.d, at = min(a, d - LANES), second_at = min(b, d - LANES)
        for r in range(height):
            prefetch(sums + r * self.width + at + LANES - 1)
            prefetch(sums + r * self.width + self.squares * d + second_at + LANES - 1)
        if height == 6:  # a constant height keeps the tile in registers
            self.multiply(tile, c, 6)
        elif height == 5:
            self.multiply(tile, c, 5)
        elif height == 4:
            self.multiply(tile, c, 4)
        elif height == 3:
            self.multiply(tile, c, 3)
        elif height == 2:
            self.multiply(tile, c, 2)
        else:
            self.multiply(tile, c, 1)
        for r in range(height):
            add_lanes_from(sums + at, <real*>&tile[2 * r], a - at)
            add_lanes_from(
                sums + self.squares * d + second_at, <real*>&tile[2 * r + 1], b - second_at
            )
            sums += self.width

    cdef inline void multiply(self, vec* out, Py_ssize_t c, int height) noexcept nogil:
        cdef const real* shares = self.shares + c * PRODUCT_ROWS
        cdef Stream x = self.streams[0], given = self.streams[1]
        cdef vec[PRODUCT_HEIGHT] first, second
        cdef vec e, f, share
        cdef Py_ssize_t t, r
        for r in range(height):
            first[r] = second[r] = in_register(splat(0))  # or GCC would call for a memset
        for t in range(self.count):
            e, f = self.pairs[2 * t], self.pairs[2 * t + 1]
            fetch_more(&x)
            fetch_more(&given)
            for r in range(height):
                share = splat(shares[r * PRODUCT_ROWS + t])
                first[r], second[r] = first[r] + share * e, second[r] + share * f
        self.streams[0], self.streams[1] = x, given
        for r in range(height):
            out[2 * r], out[2 * r + 1] = first[r], second[r]


cdef inline void add_lanes_from(double* sums, const real* lanes, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t j
    if first:
        add_widened(sums + first, lanes + first, LANES - first)
        return
    for j in range(LANES // WIDE_LANES):
        store_wide(sums, load_wide(sums) + load_widened(lanes))
        sums, lanes = sums + WIDE_LANES, lanes + WIDE_LANES


@cython.final
cdef class MixtureSums:
    """All the sums that a kind of covariance needs, for k components about k centres or one.

    A row for each component and, if tied, one full row for all the data, which costs d^2 a row
    instead of k d^2. Tied sums have one centre.
    """
    cdef MomentSums each, pooled
    cdef ProductSums product
    cdef Py_ssize_t product_from

    def __init__(
        self, const real[:, ::1] X, int kind, Py_ssize_t k, const real[:, ::1] centres,
        double[::1] out,
    ):
        cdef Py_ssize_t d = X.shape[1], step = d if centres.shape[0] > 1 else 0
        cdef int own_kind = NO_COVARIANCE if kind == TIED_COVARIANCE else kind
        self.each = MomentSums.create(&X[0, 0], d, &centres[0, 0], step, k, own_kind, &out[0])
        if kind == TIED_COVARIANCE:
            self.pooled = MomentSums.create(
                &X[0, 0], d, &centres[0, 0], 0, 1, FULL_COVARIANCE, &out[k * self.each.width]
            )
        if kind != FULL_COVARIANCE and not step and self.each.strip_from:
            self.product = ProductSums.create(self.each)
            # The queued rows that cost as much; packing costs as much as three components.
            self.product_from = (k + 3) * self.each.strip_from * 3 // 5

    cdef inline bint in_mid_batch(self) noexcept nogil:
        """A batch of the product, once begun, takes the next strips however few shares count."""
        return self.product is not None and self.product.count

    cdef void add(self, Shares* shares, StripOfX* strip) noexcept nogil:
        cdef Py_ssize_t i, cost = 0
        if self.product is not None and not self.in_mid_batch():
            for i in range(shares.n_live):
                cost += min(count_bits(shares.live_rows[i]), self.each.strip_from)
        if cost > self.product_from or self.in_mid_batch():
            self.product.add(shares, strip.rows)
        else:
            self.each.add(shares, strip)
        if self.pooled is not None:
            self.add_pooled(shares, strip)

    cdef void add_pooled(self, const Shares* shares, StripOfX* strip) noexcept nogil:
        cdef vec[DEPTH] total, column, zero
        cdef Py_ssize_t i, u, only
        cdef uint64_t bits
        cdef Shares whole
        fill_column(zero, 0)
        fill_column(total, 0)
        for i in range(shares.n_live):
            for u in range(DEPTH):
                total[u] = total[u] + shares.columns[shares.live[i] * DEPTH + u]
        copy_column(column, total)
        whole.columns, whole.live, whole.live_rows = column, &only, &bits
        find_live(&whole, 1, zero)
        self.pooled.add(&whole, strip)

    cdef void finish(self) noexcept nogil:
        self.each.finish()
        if self.product is not None:
            self.product.finish()
        if self.pooled is not None:
            self.pooled.finish()
