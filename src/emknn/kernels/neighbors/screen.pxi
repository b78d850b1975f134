# The integer screen: rule rows out by their codes (codes.pxi), and propose the rest.
#
# A row within reach has |code(q) - code(x)| <= R = scale reach + r(q) + max r(x). Its *key*,
# floor(|code(x)|^2 / 2) - code(q).code(x), is then at most (R^2 - |code(q)|^2) / 2, the *cut*.
# A row that passes is proposed at once only if its key is among the k least so far. The others
# wait, and most of them fail the final cut without being measured.
#
# Panel layout: for each word, and last for floor(|code|^2 / 2), CODE_PANEL_ROWS rows side by side.

cdef enum:
    SCREEN_QUERIES = 4  # times two vectors: the register tile
    SCREEN_CHUNK_WORDS = 4096  # panels that stay in L1 while the queries pass over them
    LARGEST_CUT = 1 << 30  # above every key


cdef struct Waiting:
    int32_t key, row


cdef struct Sieve:  # one query's state
    Keeper least_keys
    Waiting* waiting
    Py_ssize_t waiting_count


cdef inline void tile_products(
    const int32_t* panel, const int32_t* codes, const int32_t* run_starts, Py_ssize_t width,
    int count, bint in_bytes, ivec* products,
) noexcept nogil:
    """code(q).code(x) for one panel and `count` consecutive queries, two vectors each."""
    cdef ivec[2 * SCREEN_QUERIES] running
    cdef ivec low, high, word
    cdef Py_ssize_t j, u, run, runs = (width + RUN_WORDS - 1) // RUN_WORDS if in_bytes else 1
    for u in range(2 * count):
        products[u] = splat_word(0)
    for run in range(runs):
        for u in range(2 * count):
            running[u] = splat_word(run_starts[u // 2 * runs + run] if in_bytes else 0)
        for j in range(run * RUN_WORDS, min(width, (run + 1) * RUN_WORDS) if in_bytes else width):
            low = load_words(panel + j * CODE_PANEL_ROWS)
            high = load_words(panel + j * CODE_PANEL_ROWS + WORD_LANES)
            for u in range(count):
                word = splat_word(codes[u * width + j])
                if in_bytes:
                    running[2 * u] = add_byte_products(running[2 * u], low, word)
                    running[2 * u + 1] = add_byte_products(running[2 * u + 1], high, word)
                else:
                    running[2 * u] = add_half_products(running[2 * u], low, word)
                    running[2 * u + 1] = add_half_products(running[2 * u + 1], high, word)
        for u in range(2 * count):
            if in_bytes:  # times (1, 1): add each word's two int16
                running[u] = add_half_products(splat_word(0), running[u], splat_word(0x10001))
            products[u] += running[u]


@cython.final
cdef class Screening:
    """One block of queries against the panels."""

    cdef Judge judge
    cdef const int32_t[:, ::1] panels, codes, run_starts
    cdef const int32_t[::1] rows, squared_norms
    cdef const double[::1] roundings
    cdef double scale
    cdef Sieve* sieves
    cdef int32_t* cuts
    cdef Neighbor* heaps
    cdef Waiting* waiting
    cdef Py_ssize_t room
    cdef readonly int64_t passed

    def __cinit__(self, Judge judge, panels, rows, scale, codes, run_starts, squared_norms, roundings):
        """roundings: r(q) + max r(x). run_starts is None for int16 codes."""
        cdef Py_ssize_t q, count = judge.keepers.count, k = judge.keepers.k + 1
        self.judge, self.panels, self.rows, self.scale = judge, panels, rows, scale
        self.codes, self.run_starts = codes, run_starts
        self.squared_norms, self.roundings, self.room = squared_norms, roundings, 4096 + 16 * k
        self.sieves = <Sieve*> calloc(count, sizeof(Sieve))
        self.cuts = <int32_t*> malloc(count * sizeof(int32_t))
        self.heaps = <Neighbor*> malloc(count * k * sizeof(Neighbor))
        self.waiting = <Waiting*> malloc(count * self.room * sizeof(Waiting))
        if not (self.sieves and self.cuts and self.heaps and self.waiting):
            raise MemoryError()
        for q in range(count):
            open_keeper(&self.sieves[q].least_keys, &self.heaps[q * k], k)
            self.sieves[q].waiting = &self.waiting[q * self.room]
            self.update_cut(q)

    def __dealloc__(self):
        free(self.sieves)
        free(self.cuts)
        free(self.heaps)
        free(self.waiting)

    cdef inline void update_cut(self, Py_ssize_t q) noexcept nogil:
        """Stored plus one, so that passing is the sign of key - cut."""
        cdef double radius = self.scale * self.judge.reach(q) + self.roundings[q]
        cdef double cut = (radius * radius - self.squared_norms[q]) / 2 + 1
        self.cuts[q] = <int32_t> cut + 1 if cut < LARGEST_CUT else LARGEST_CUT

    cdef void thin_waiting(self, Py_ssize_t q, Py_ssize_t most_left) noexcept nogil:
        """Drop the waiting rows that fail today's cut; if too many are left, propose them."""
        cdef Waiting* waiting = self.sieves[q].waiting
        cdef Py_ssize_t i, j, left = 0, ahead = 1 + 256 // self.judge.d
        for i in range(self.sieves[q].waiting_count):
            waiting[left] = waiting[i]
            left += waiting[i].key < self.cuts[q]
        if left > most_left:
            for i in range(left):
                if i + ahead < left:
                    for j from 0 <= j < self.judge.d by 64 // sizeof(real):
                        prefetch(&self.judge.X[waiting[i + ahead].row, j])
                if waiting[i].key < self.cuts[q] and self.judge.propose(q, waiting[i].row):
                    self.update_cut(q)
            left = 0
        self.sieves[q].waiting_count = left

    cdef void admit(
        self, Py_ssize_t first_query, Py_ssize_t first_slot, const int32_t* keys, uint64_t passing
    ) noexcept nogil:
        """Bit i of `passing` is set if keys[i], of a (queries, CODE_PANEL_ROWS) tile, passed."""
        cdef Sieve* sieve
        cdef Py_ssize_t q, slot
        cdef unsigned i
        while passing:
            i = lowest_bit(passing)
            passing &= passing - 1
            q, slot = first_query + i // CODE_PANEL_ROWS, first_slot + i % CODE_PANEL_ROWS
            if slot >= self.rows.shape[0]:
                continue
            self.passed += 1
            sieve = &self.sieves[q]
            if keep(&sieve.least_keys, keys[i], 0):
                if self.judge.propose(q, self.rows[slot]):
                    self.update_cut(q)
            else:
                sieve.waiting[sieve.waiting_count] = Waiting(keys[i], self.rows[slot])
                sieve.waiting_count += 1
                if sieve.waiting_count == self.room:
                    self.thin_waiting(q, self.room * 3 // 4)

    cdef inline void sift(
        self, Py_ssize_t q, int count, Py_ssize_t first_panel, Py_ssize_t last_panel, bint in_bytes
    ) noexcept nogil:
        cdef ivec[2 * SCREEN_QUERIES] products, keys
        cdef ivec signs
        cdef uint64_t passing
        cdef Py_ssize_t number, u, width = self.codes.shape[1]
        cdef const int32_t* codes = &self.codes[q, 0]
        cdef const int32_t* run_starts = &self.run_starts[q, 0] if in_bytes else NULL
        cdef const int32_t* cuts = &self.cuts[q]
        cdef const int32_t* panel = &self.panels[first_panel, 0]
        for number in range(first_panel, last_panel):
            tile_products(panel, codes, run_starts, width, count, in_bytes, products)
            panel += width * CODE_PANEL_ROWS
            signs = splat_word(0)
            for u in range(2 * count):
                keys[u] = load_words(panel + u % 2 * WORD_LANES) - products[u]
                signs |= keys[u] - splat_word(cuts[u // 2])
            panel += CODE_PANEL_ROWS
            if sign_bits(signs):
                passing = 0
                for u in range(2 * count):
                    passing |= <uint64_t> sign_bits(keys[u] - splat_word(cuts[u // 2])) << u * WORD_LANES
                self.admit(q, number * CODE_PANEL_ROWS, <const int32_t*> keys, passing)

    def search(self):
        cdef Py_ssize_t q, first = 0, last, count = self.codes.shape[0]
        cdef Py_ssize_t tiled = count - count % SCREEN_QUERIES
        cdef bint in_bytes = self.run_starts is not None
        with nogil:
            while first < self.panels.shape[0]:
                last = first + 1 + SCREEN_CHUNK_WORDS // self.panels.shape[1]
                last = min(last, self.panels.shape[0])
                for q from 0 <= q < tiled by SCREEN_QUERIES:
                    if in_bytes:
                        self.sift(q, SCREEN_QUERIES, first, last, True)
                    else:
                        self.sift(q, SCREEN_QUERIES, first, last, False)
                for q in range(tiled, count):
                    if in_bytes:
                        self.sift(q, 1, first, last, True)
                    else:
                        self.sift(q, 1, first, last, False)
                first = last
            for q in range(count):
                self.thin_waiting(q, 0)
