# The integer screen: rule rows out by their codes (codes.pxi), and propose the rest.
#
# A row within reach has |code(q) - code(x)| <= R = scale reach + r(q) + max r(x). Its *key*,
# floor(size(x) / 2) - overlap(q, x), is then at most (R^2 - size(q)) / 2, the *cut*.
#
# A row that passes is proposed at once only if it clears the cut by a *band*. The others wait,
# and most fail the final cut without being measured. The band widens when a proposal is turned
# down and otherwise narrows, so it settles where proposals begin to succeed. The keys of the
# *opening* rows are all computed first, so that the likeliest of them can set the first cut.

cdef enum:
    SCREEN_QUERIES = REGISTERS // 4  # times two vectors: the register tile
    SCREEN_CHUNK_WORDS = 4096  # panels that stay in L1 while the queries pass over them
    PROPOSALS_QUEUED = 4  # proposals whose rows are on their way from memory
    OPENING_QUERIES = 16
    OPENING_ROWS_PER_NEIGHBOR = 256
    LARGEST_CUT = 1 << 30  # above every key


cdef struct Waiting:
    int32_t key, row


cdef struct Proposal:
    Py_ssize_t q
    Waiting passer


cdef struct Sieve:  # one query's state
    Waiting* waiting
    Py_ssize_t waiting_count
    double rounding, band
    int32_t size


cdef inline ivec add_overlaps(ivec total, ivec rows, ivec query, CodeKind kind) noexcept nogil:
    if kind == BYTES:
        return add_byte_products(total, rows, query)
    if kind == HALVES:
        return add_half_products(total, rows, query)
    return add_half_minima(total, rows, query)


cdef inline void tile_overlaps(
    const int32_t* panel, const int32_t* codes, const int32_t* run_starts, Py_ssize_t words,
    Py_ssize_t runs, int count, CodeKind kind, ivec* overlaps,
) noexcept nogil:
    """For one panel and `count` consecutive queries, two vectors each."""
    cdef ivec[2 * SCREEN_QUERIES] running
    cdef ivec low, high, word
    cdef Py_ssize_t j, u, run, stop
    cdef bint by_word = kind == HALVES or kind == BYTES and SUMS_BYTES_BY_WORD  # so, in one run
    for u in range(2 * count):
        overlaps[u] = splat_word(0)
    for run in range(1 if by_word else runs):
        for u in range(2 * count):
            running[u] = splat_word(run_starts[u // 2 * runs + run] if kind == BYTES else 0)
        stop = words if by_word else min(words, (run + 1) * RUN_WORDS)
        for j in range(run * RUN_WORDS, stop):
            low = load_words(panel + j * CODE_PANEL_ROWS)
            high = load_words(panel + j * CODE_PANEL_ROWS + WORD_LANES)
            for u in range(count):
                word = splat_word(codes[u * words + j])
                running[2 * u] = add_overlaps(running[2 * u], low, word, kind)
                running[2 * u + 1] = add_overlaps(running[2 * u + 1], high, word, kind)
        for u in range(2 * count):
            if by_word:
                overlaps[u] = running[u]
            else:  # times (1, 1): add each word's two int16
                overlaps[u] = add_half_products(overlaps[u], running[u], splat_word(0x10001))


@cython.final
cdef class Screening:
    """One block of queries against the panels, whose slots hold `rows`."""

    cdef Judge judge
    cdef Coder coder
    cdef const int32_t[:, ::1] panels
    cdef const int32_t[::1] rows
    cdef Sieve* sieves
    cdef int32_t* cuts
    cdef int32_t* codes
    cdef int32_t* run_starts
    cdef int32_t* opening_keys  # (OPENING_QUERIES, opening_stride)
    cdef real* opening_sizes  # one query's squared distances between codes
    cdef Py_ssize_t room, opening, opening_stride
    cdef Proposal[PROPOSALS_QUEUED] queue
    cdef uint64_t queued, passed

    def __cinit__(self, Judge judge, Coder coder, panels, rows, double largest_rounding):
        cdef Keepers keepers = judge.keepers
        cdef Py_ssize_t q, count = keepers.count
        self.judge, self.coder, self.panels, self.rows = judge, coder, panels, rows
        self.room = min(2048 + 16 * keepers.k, self.rows.shape[0] + 1)
        self.opening = 0 if keepers.wanted > MOST_LIKELIEST else min(
            min(keepers.wanted * OPENING_ROWS_PER_NEIGHBOR, <Py_ssize_t> MOST_CANDIDATES),
            self.panels.shape[0] * CODE_PANEL_ROWS,
        )
        self.opening_stride = self.opening | CODE_PANEL_ROWS  # no power of two, for the cache
        self.opening_keys = <int32_t*> keepers.borrow(4 * OPENING_QUERIES * self.opening_stride)
        self.opening_sizes = <real*> keepers.borrow((self.opening + 2 * LANES) * sizeof(real))
        self.sieves = <Sieve*> keepers.borrow(count * sizeof(Sieve))
        self.cuts = <int32_t*> keepers.borrow(4 * count * (1 + coder.words + coder.runs))
        self.codes = self.cuts + count
        self.run_starts = self.codes + count * coder.words
        cdef Waiting* waiting = <Waiting*> keepers.borrow(count * self.room * sizeof(Waiting))
        cdef real* strip = <real*> keepers.borrow(coder.padded * VECTOR_BYTES)
        cdef int32_t* side_by_side = <int32_t*> keepers.borrow(4 * (coder.words + 1) * LANES)
        with nogil:
            for q in range(count):
                self.sieves[q] = Sieve(waiting + q * self.room, 0, largest_rounding, 0, 0)
            for q from 0 <= q < count by LANES:
                self.encode_queries(q, min(<Py_ssize_t> LANES, count - q), strip, side_by_side)

    cdef void encode_queries(
        self, Py_ssize_t first, Py_ssize_t count, real* strip, int32_t* side_by_side
    ) noexcept nogil:
        cdef int32_t[LANES] numbers
        cdef Py_ssize_t lane, j, q, words = self.coder.words
        store_low_words(numbers, lane_numbers(0))
        cdef vec rounding = self.coder.encode(
            &self.judge.points[first, 0], numbers, 0, count, 0, strip, side_by_side, LANES
        )
        for lane in range(count):
            q = first + lane
            for j in range(words):
                self.codes[q * words + j] = side_by_side[j * LANES + lane]
            self.sieves[q].size = side_by_side[words * LANES + lane]
            self.sieves[q].rounding += lane_of(rounding, lane)
            if self.coder.kind == BYTES:
                self.coder.start_runs(self.codes + q * words, self.run_starts + q * self.coder.runs)
            self.update_cut(q)

    cdef inline void update_cut(self, Py_ssize_t q) noexcept nogil:
        """Stored rounded up and plus one, so that passing is the sign of key - cut."""
        cdef double radius = self.coder.scale * self.judge.reach(q) + self.sieves[q].rounding
        cdef double bound = radius if self.coder.kind == MINIMA else radius * radius
        cdef double cut = max((bound - self.sieves[q].size) / 2, -<double> LARGEST_CUT)
        self.cuts[q] = <int32_t> cut + 2 if cut < LARGEST_CUT - 2 else LARGEST_CUT

    cdef void thin_waiting(self, Py_ssize_t q, Py_ssize_t most_left) noexcept nogil:
        """Drop the waiting rows that fail today's cut; if too many are left, propose them."""
        cdef Waiting* waiting = self.sieves[q].waiting
        cdef Py_ssize_t i, left = 0, ahead = 1 + 256 // self.judge.d
        for i in range(self.sieves[q].waiting_count):
            waiting[left] = waiting[i]
            left += waiting[i].key < self.cuts[q]
        if left > most_left:
            for i in range(left):
                if i + ahead < left:
                    self.judge.fetch(waiting[i + ahead].row)
                if waiting[i].key < self.cuts[q] and self.judge.propose(q, waiting[i].row):
                    self.update_cut(q)
            left = 0
        self.sieves[q].waiting_count = left

    cdef void open(self, Py_ssize_t q) noexcept nogil:
        """Propose the likeliest opening rows, then sift the others by the cut that they set."""
        cdef int32_t[LIKELIEST_ROOM] likeliest
        cdef int32_t* keys = self.opening_keys + q % OPENING_QUERIES * self.opening_stride
        cdef real* sizes = self.opening_sizes
        cdef int32_t half_size = self.sieves[q].size // 2 + 1
        cdef Py_ssize_t i, u, found, count = min(self.opening, self.rows.shape[0])
        cdef uint64_t passing
        for i in range(count):
            sizes[i] = keys[i] + half_size
        for i in range(count, count + 2 * LANES):
            sizes[i] = INFINITY
        found = find_likeliest(sizes, count, self.judge.keepers.wanted, likeliest)
        for i in range(found):
            keys[likeliest[i]] = LARGEST_CUT
            likeliest[i] = self.rows[likeliest[i]]
        self.judge.propose_all(q, likeliest, found)
        self.update_cut(q)
        for i from 0 <= i < count by CODE_PANEL_ROWS:
            passing = 0
            for u from 0 <= u < CODE_PANEL_ROWS by WORD_LANES:
                passing |= sign_bits(load_words(keys + i + u) - splat_word(self.cuts[q])) << u
            if passing:
                self.admit(q, i, keys + i, passing)

    cdef inline void propose_or_wait(self, Py_ssize_t q, Waiting passer) noexcept nogil:
        cdef Sieve* sieve = &self.sieves[q]
        cdef Proposal* place = &self.queue[self.queued % PROPOSALS_QUEUED]
        if <double> self.cuts[q] - passer.key < sieve.band:
            sieve.band *= 0.997
            sieve.waiting[sieve.waiting_count] = passer
            sieve.waiting_count += 1
            return
        self.judge.fetch(passer.row)
        if self.queued >= PROPOSALS_QUEUED:
            self.propose(place.q, place.passer)
        place.q, place.passer = q, passer
        self.queued += 1

    cdef void propose(self, Py_ssize_t q, Waiting passer) noexcept nogil:
        cdef double* band = &self.sieves[q].band
        cdef double clearance = <double> self.cuts[q] - passer.key
        if clearance <= 0:
            return
        if self.judge.propose(q, passer.row):
            band[0] *= 0.98
            self.update_cut(q)
        elif self.cuts[q] < LARGEST_CUT and clearance > band[0]:
            band[0] += (clearance - band[0]) * 0.75

    cdef void admit(
        self, Py_ssize_t first_query, Py_ssize_t first_slot, const int32_t* keys, uint64_t passing
    ) noexcept nogil:
        """Bit i of `passing` is set if keys[i], of a (queries, CODE_PANEL_ROWS) tile, passed."""
        cdef Py_ssize_t q, slot
        cdef unsigned i
        while passing:
            i = lowest_bit(passing)
            passing &= passing - 1
            q, slot = first_query + i // CODE_PANEL_ROWS, first_slot + i % CODE_PANEL_ROWS
            if slot >= self.rows.shape[0] or keys[i] >= self.cuts[q]:
                continue
            self.passed += 1
            self.propose_or_wait(q, Waiting(keys[i], self.rows[slot]))
            if self.sieves[q].waiting_count == self.room:
                self.thin_waiting(q, self.room * 3 // 4)

    cdef inline void sift(
        self, Py_ssize_t q, int count, Py_ssize_t first_panel, Py_ssize_t last_panel, CodeKind kind
    ) noexcept nogil:
        cdef ivec[2 * SCREEN_QUERIES] overlaps, keys
        cdef ivec signs
        cdef uint64_t[4] passing  # a bit for each key of the largest tile
        cdef Py_ssize_t number, u, slot, words = self.coder.words, runs = self.coder.runs
        cdef const int32_t* codes = self.codes + q * words
        cdef const int32_t* run_starts = self.run_starts + q * runs
        cdef const int32_t* cuts = self.cuts + q
        cdef const int32_t* panel = &self.panels[first_panel, 0]
        cdef Py_ssize_t opening_panels = self.opening // CODE_PANEL_ROWS
        cdef Py_ssize_t stride = self.opening_stride
        cdef int32_t* opening_keys = self.opening_keys + q % OPENING_QUERIES * stride
        for number in range(first_panel, last_panel):
            tile_overlaps(panel, codes, run_starts, words, runs, count, kind, overlaps)
            panel += words * CODE_PANEL_ROWS
            signs = splat_word(0)
            for u in range(2 * count):
                keys[u] = load_words(panel + u % 2 * WORD_LANES) - overlaps[u]
                signs |= keys[u] - splat_word(cuts[u // 2])
            panel += CODE_PANEL_ROWS
            if number < opening_panels:
                for u in range(2 * count):
                    slot = u // 2 * stride + number * CODE_PANEL_ROWS + u % 2 * WORD_LANES
                    store_words(opening_keys + slot, keys[u])
            elif sign_bits(signs):
                memset(passing, 0, sizeof(passing))
                for u in range(2 * count):
                    signs = keys[u] - splat_word(cuts[u // 2])
                    slot = u * WORD_LANES
                    passing[slot >> 6] |= <uint64_t> sign_bits(signs) << (slot & 63)
                for u in range((count * CODE_PANEL_ROWS + 63) >> 6):
                    if passing[u]:
                        self.admit(
                            q + u * 64 // CODE_PANEL_ROWS, number * CODE_PANEL_ROWS,
                            <const int32_t*> keys + 64 * u, passing[u],
                        )

    cdef inline void sift_chunks(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t last, CodeKind kind
    ) noexcept nogil:
        cdef Py_ssize_t q, end
        while first < last:
            q, end = start, min(first + 1 + SCREEN_CHUNK_WORDS // self.panels.shape[1], last)
            while q + SCREEN_QUERIES <= stop:
                self.sift(q, SCREEN_QUERIES, first, end, kind)
                q += SCREEN_QUERIES
            if SCREEN_QUERIES > 4 and q + 4 <= stop:
                self.sift(q, 4, first, end, kind)
                q += 4
            for q in range(q, stop):
                self.sift(q, 1, first, end, kind)
            first = end

    cdef void sift_all(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, Py_ssize_t last
    ) noexcept nogil:
        """Queries start to stop, against panels first to last. Constant kinds give a loop each."""
        if self.coder.kind == BYTES:
            self.sift_chunks(start, stop, first, last, BYTES)
        elif self.coder.kind == HALVES:
            self.sift_chunks(start, stop, first, last, HALVES)
        else:
            self.sift_chunks(start, stop, first, last, MINIMA)

    def search(self):
        """Return the number of rows that passed."""
        cdef Py_ssize_t q, start, count = self.judge.keepers.count
        cdef Py_ssize_t opening_panels = self.opening // CODE_PANEL_ROWS
        with nogil:
            for start from 0 <= start < (count if self.opening else 0) by OPENING_QUERIES:
                self.sift_all(start, min(start + OPENING_QUERIES, count), 0, opening_panels)
                for q in range(start, min(start + OPENING_QUERIES, count)):
                    self.open(q)
            self.sift_all(0, count, opening_panels, self.panels.shape[0])
            for q in range(min(<Py_ssize_t> self.queued, PROPOSALS_QUEUED)):
                self.propose(self.queue[q].q, self.queue[q].passer)
            for q in range(self.judge.keepers.count):
                self.thin_waiting(q, 0)
        return self.passed
