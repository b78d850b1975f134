# The integer screen: rule rows out by their codes (codes.pxi), and propose the rest.
#
# A row within reach has |code(q) - code(x)| <= R = scale reach + r(q) + max r(x). Its *key*,
# floor(size(x) / 2) - overlap(q, x), is then at most (R^2 - size(q)) / 2, the *cut*.
#
# A row that passes is proposed at once only if it clears the cut by a *band*. The others wait,
# and most fail the final cut without being measured. The band widens when a proposal is turned
# down and otherwise narrows, so it settles where proposals begin to succeed. The very first rows
# all wait, and the best of them set the first cut: otherwise each would displace the one before.

cdef enum:
    SCREEN_QUERIES = 4  # times two vectors: the register tile
    SCREEN_CHUNK_WORDS = 4096  # panels that stay in L1 while the queries pass over them
    PROPOSALS_QUEUED = 4  # proposals whose rows are on their way from memory
    LARGEST_CUT = 1 << 30  # above every key


cdef struct Waiting:
    int32_t key, row


cdef struct Proposal:
    Py_ssize_t q
    Waiting passer


cdef struct Sieve:  # one query's state
    Waiting* waiting
    Py_ssize_t waiting_count, room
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
    for u in range(2 * count):
        overlaps[u] = splat_word(0)
    for run in range(1 if kind == HALVES else runs):
        for u in range(2 * count):
            running[u] = splat_word(run_starts[u // 2 * runs + run] if kind == BYTES else 0)
        stop = words if kind == HALVES else min(words, (run + 1) * RUN_WORDS)
        for j in range(run * RUN_WORDS, stop):
            low = load_words(panel + j * CODE_PANEL_ROWS)
            high = load_words(panel + j * CODE_PANEL_ROWS + WORD_LANES)
            for u in range(count):
                word = splat_word(codes[u * words + j])
                running[2 * u] = add_overlaps(running[2 * u], low, word, kind)
                running[2 * u + 1] = add_overlaps(running[2 * u + 1], high, word, kind)
        for u in range(2 * count):
            if kind == HALVES:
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
    cdef Py_ssize_t room
    cdef Proposal[PROPOSALS_QUEUED] queue
    cdef uint64_t queued, passed

    def __cinit__(self, Judge judge, Coder coder, panels, rows, double largest_rounding):
        cdef Keepers keepers = judge.keepers
        cdef int32_t* code
        cdef Py_ssize_t q, count = keepers.count, k = keepers.k + 1
        cdef Py_ssize_t opening = k * (12 + judge.d * sizeof(real) // 48)  # dearer rows, more care
        self.judge, self.coder, self.panels, self.rows = judge, coder, panels, rows
        self.room = min(2048 + 16 * keepers.k, self.rows.shape[0] + 1)
        self.sieves = <Sieve*> keepers.borrow(count * sizeof(Sieve))
        self.cuts = <int32_t*> keepers.borrow(4 * count * (1 + coder.words + coder.runs))
        self.codes = self.cuts + count
        self.run_starts = self.codes + count * coder.words
        cdef Waiting* waiting = <Waiting*> keepers.borrow(count * self.room * sizeof(Waiting))
        cdef double* values = <double*> keepers.borrow(2 * coder.padded * sizeof(double))
        with nogil:
            memset(values, 0, 2 * coder.padded * sizeof(double))
            for q in range(count):
                self.sieves[q] = Sieve(waiting, 0, self.room, largest_rounding, 0, 0)
                waiting += self.room
                code = self.codes + q * coder.words
                self.sieves[q].rounding += coder.encode(
                    &judge.points[q, 0], 0, values, code, &self.sieves[q].size
                )
                if keepers.k:
                    self.sieves[q].band, self.sieves[q].room = INFINITY, min(opening, self.room)
                if coder.kind == BYTES:
                    coder.start_runs(code, self.run_starts + q * coder.runs)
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

    cdef void set_first_cut(self, Py_ssize_t q) noexcept nogil:
        """Propose the least key in each of k + 1 shares of the waiting rows; sift the rest."""
        cdef Sieve* sieve = &self.sieves[q]
        cdef Waiting* waiting = sieve.waiting
        cdef Py_ssize_t i, share, best, count = sieve.waiting_count
        cdef Py_ssize_t shares = min(self.judge.keepers.k + 1, count)
        cdef int32_t least
        for share in range(shares):
            best, least = 0, LARGEST_CUT
            for i in range(share * count // shares, (share + 1) * count // shares):
                best = i if waiting[i].key < least else best
                least = min(least, waiting[i].key)
            self.judge.fetch(waiting[best].row)
            waiting[best], waiting[share] = waiting[share], waiting[best]
        for share in range(shares):
            self.judge.propose(q, waiting[share].row)
        self.update_cut(q)
        sieve.band, sieve.waiting_count, sieve.room = 0, 0, self.room
        for i in range(shares, count):
            if waiting[i].key < self.cuts[q]:
                self.propose_or_wait(q, waiting[i])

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
            if self.sieves[q].waiting_count < self.sieves[q].room:
                continue
            if self.sieves[q].band == INFINITY:
                self.set_first_cut(q)
            else:
                self.thin_waiting(q, self.room * 3 // 4)

    cdef inline void sift(
        self, Py_ssize_t q, int count, Py_ssize_t first_panel, Py_ssize_t last_panel, CodeKind kind
    ) noexcept nogil:
        cdef ivec[2 * SCREEN_QUERIES] overlaps, keys
        cdef ivec signs
        cdef uint64_t passing
        cdef Py_ssize_t number, u, words = self.coder.words, runs = self.coder.runs
        cdef const int32_t* codes = self.codes + q * words
        cdef const int32_t* run_starts = self.run_starts + q * runs
        cdef const int32_t* cuts = self.cuts + q
        cdef const int32_t* panel = &self.panels[first_panel, 0]
        for number in range(first_panel, last_panel):
            tile_overlaps(panel, codes, run_starts, words, runs, count, kind, overlaps)
            panel += words * CODE_PANEL_ROWS
            signs = splat_word(0)
            for u in range(2 * count):
                keys[u] = load_words(panel + u % 2 * WORD_LANES) - overlaps[u]
                signs |= keys[u] - splat_word(cuts[u // 2])
            panel += CODE_PANEL_ROWS
            if sign_bits(signs):
                passing = 0
                for u in range(2 * count):
                    signs = keys[u] - splat_word(cuts[u // 2])
                    passing |= <uint64_t> sign_bits(signs) << u * WORD_LANES
                self.admit(q, number * CODE_PANEL_ROWS, <const int32_t*> keys, passing)

    cdef inline void sift_all(self, CodeKind kind) noexcept nogil:
        cdef Py_ssize_t q, first = 0, last, count = self.judge.keepers.count
        cdef Py_ssize_t tiled = count - count % SCREEN_QUERIES
        while first < self.panels.shape[0]:
            last = min(first + 1 + SCREEN_CHUNK_WORDS // self.panels.shape[1], self.panels.shape[0])
            for q from 0 <= q < tiled by SCREEN_QUERIES:
                self.sift(q, SCREEN_QUERIES, first, last, kind)
            for q in range(tiled, count):
                self.sift(q, 1, first, last, kind)
            first = last

    def search(self):
        """Return the number of rows that passed."""
        cdef Py_ssize_t q
        with nogil:
            if self.coder.kind == BYTES:  # constant kinds give a loop each
                self.sift_all(BYTES)
            elif self.coder.kind == HALVES:
                self.sift_all(HALVES)
            else:
                self.sift_all(MINIMA)
            for q in range(self.judge.keepers.count):
                if self.sieves[q].band == INFINITY:
                    self.set_first_cut(q)
            for q in range(min(<Py_ssize_t> self.queued, PROPOSALS_QUEUED)):
                self.propose(self.queue[q].q, self.queue[q].passer)
            for q in range(self.judge.keepers.count):
                self.thin_waiting(q, 0)
        return self.passed
