# Which moment loop runs when. A component with a share in many rows of a strip takes the whole
# strip. Otherwise it queues just its rows, and sums them once they make a batch.

cdef enum:
    QUEUE_LENGTH = 192  # rows in a batch
    STRIPS_IN_A_RUN = 64


cdef struct StripOfX:
    Py_ssize_t* rows
    vec* columns
    bint loaded  # queues read the rows where they lie, and need no columns


cdef Py_ssize_t rows_worth_a_strip(Py_ssize_t d, bint full) noexcept nogil:
    """The number of queued rows that take as many cycles as a whole strip: 0 if a queue never
    pays, and over STRIP if a strip never does."""
    cdef Py_ssize_t width = moment_count(d, FULL_COVARIANCE if full else DIAGONAL_COVARIANCE)
    cdef Py_ssize_t panels = (d + PANEL - 1) // PANEL
    cdef Py_ssize_t a_strip = 2 * width + width // 2, a_row = 5 + 4 * panels
    if full:
        a_row += 2 * panels * ((d + 3) // 4 + PANEL // 4)
    if d < LANES or 4 * a_strip <= STRIP * a_row:
        return 0
    return STRIP + 1 if full and width > 12 * STRIP else a_strip // a_row


@cython.final
cdef class MomentSums:
    """Adds strips to k rows of sums. finish() must follow the last one."""
    cdef Scratch scratch
    cdef const real *X
    cdef const real *centres
    cdef double *sums
    cdef Py_ssize_t d, k, width, strip_from
    cdef Py_ssize_t centre_step  # from one component's centre to the next: d, or 0 if shared
    cdef int kind
    cdef vec *runs  # (k, width) sums of whole strips, lane by lane
    cdef Py_ssize_t *strips_in_run
    cdef vec *work
    cdef Py_ssize_t *queued
    cdef const real **queued_rows
    cdef real *queued_shares

    @staticmethod
    cdef MomentSums create(
        const real* X, Py_ssize_t d, const real* centres, Py_ssize_t centre_step, Py_ssize_t k,
        int kind, double* sums,
    ):
        cdef MomentSums self = MomentSums.__new__(MomentSums)
        cdef Py_ssize_t slots = k * (QUEUE_LENGTH + STRIP), work = d * STRIP
        cdef bint full = kind == FULL_COVARIANCE
        self.X, self.d, self.centres, self.k, self.kind, self.sums = X, d, centres, k, kind, sums
        self.centre_step, self.width, self.scratch = centre_step, moment_count(d, kind), Scratch()
        self.strip_from = rows_worth_a_strip(d, full)
        self.queued = <Py_ssize_t*>self.scratch.take(2 * k * sizeof(Py_ssize_t))
        self.strips_in_run = self.queued + k
        memset(self.queued, 0, 2 * k * sizeof(Py_ssize_t))
        if self.strip_from <= STRIP:
            self.runs = <vec*>self.scratch.take(k * self.width * sizeof(vec))
        if self.strip_from:
            self.queued_rows = <const real**>self.scratch.take(slots * sizeof(real*))
            self.queued_shares = <real*>self.scratch.take(slots * sizeof(real))
            if full:
                work = (d + PANEL) * (QUEUE_LENGTH + STRIP + 2)
        self.work = <vec*>self.scratch.take(work * sizeof(real))
        return self

    cdef void add(self, const Shares* shares, StripOfX* strip) noexcept nogil:
        cdef const vec* column
        cdef vec[3 * DEPTH] local
        cdef vec* run
        cdef const real* centre
        cdef Py_ssize_t i, c, d = self.d
        cdef bint worth_loading = strip.loaded or shares.n_live > 2
        for i in range(shares.n_live):
            c = shares.live[i]
            column = shares.columns + c * DEPTH
            if self.strip_from and (
                count_bits(shares.live_rows[i]) < self.strip_from or not worth_loading
            ):
                self.enqueue(c, <const real*>column, shares.live_rows[i], strip.rows)
                continue
            if not strip.loaded:
                load_strip(strip.columns, self.X, self.d, strip.rows)
                strip.loaded = True
            run, centre = self.runs + c * self.width, self.centres + c * self.centre_step
            if not self.strips_in_run[c]:
                memset(run, 0, self.width * sizeof(vec))
            if self.kind == NO_COVARIANCE:
                sum_strip_diagonal(run, strip.columns, d, centre, column, False)
            elif self.kind != FULL_COVARIANCE:
                sum_strip_diagonal(run, strip.columns, d, centre, column, True)
            elif d == 2:  # a constant d keeps everything in registers
                sum_strip_full(run, strip.columns, 2, centre, column, local)
            elif d == 3:
                sum_strip_full(run, strip.columns, 3, centre, column, local)
            else:
                sum_strip_full(run, strip.columns, d, centre, column, self.work)
            self.strips_in_run[c] += 1
            if self.strips_in_run[c] == STRIPS_IN_A_RUN:
                self.end_run(c)

    cdef inline void enqueue(
        self, Py_ssize_t c, const real* column, uint64_t bits, const Py_ssize_t* rows
    ) noexcept nogil:
        cdef Py_ssize_t t, count = self.queued[c], d = self.d
        cdef const real** queued_rows = self.queued_rows + c * (QUEUE_LENGTH + STRIP)
        cdef real* queued_shares = self.queued_shares + c * (QUEUE_LENGTH + STRIP)
        cdef const real* X = self.X
        while bits:
            t = lowest_bit(bits)
            queued_rows[count], queued_shares[count] = X + rows[t] * d, column[t]
            count += 1
            bits &= bits - 1
        self.queued[c] = count
        if count >= QUEUE_LENGTH:
            self.sum_queue(c)

    cdef void sum_queue(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t t, count = self.queued[c]
        cdef const real** rows = self.queued_rows + c * (QUEUE_LENGTH + STRIP)
        cdef real* shares = self.queued_shares + c * (QUEUE_LENGTH + STRIP)
        cdef double* sums = self.sums + c * self.width
        cdef const real* centre = self.centres + c * self.centre_step
        cdef vec mass = splat(0)
        while count % LANES:
            rows[count], shares[count] = centre, 0
            count += 1
        for t in range(count // LANES):
            mass = mass + load(shares + t * LANES)
        sums[0] += sum_lanes(mass)
        if self.kind == FULL_COVARIANCE:
            sum_batch_full(sums, rows, shares, count, self.d, centre, self.work)
        else:
            sum_batch_diagonal(
                sums, rows, shares, count, self.d, centre, <real*>self.work,
                self.kind != NO_COVARIANCE,
            )
        self.queued[c] = 0

    cdef void end_run(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(c * self.width, (c + 1) * self.width):
            self.sums[i] += sum_lanes(self.runs[i])
        self.strips_in_run[c] = 0

    cdef void finish(self) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(self.k):
            if self.strips_in_run[c]:
                self.end_run(c)
            if self.queued[c]:
                self.sum_queue(c)
