# One pass over a flat array.


cdef inline vec load_some(const real* values, Py_ssize_t count) noexcept nogil:
    """The first min(count, LANES) values, then zeros."""
    if count >= LANES:
        return load(values)
    cdef vec padded = splat(0)
    memcpy(&padded, values, count * sizeof(real))
    return padded


cdef inline void store_some(real* values, vec x, Py_ssize_t count) noexcept nogil:
    """Store the first min(count, LANES) lanes."""
    cdef vec spilled
    if count >= LANES:
        store(values, x)
    else:
        spilled = x
        memcpy(values, &spilled, count * sizeof(real))


def largest_magnitude(const real[::1] values):
    """max |values|, or NaN if any is NaN or infinite."""
    cdef Py_ssize_t i = 0, n = values.shape[0]
    cdef vec x, largest = splat(0)
    cdef mask finite = equal(largest, largest)
    with nogil:
        while i < n:
            x = vabs(load_some(&values[i], n - i))
            largest = vmax(x, largest)
            finite = finite & less(x, splat(INFINITY))
            i += LANES
    return NAN if mask_bits(~finite) else max_lanes(largest)


def exp_in_place(real[::1] values):
    cdef Py_ssize_t i, n = values.shape[0]
    for i in range(0, n, LANES):
        store_some(&values[i], vexp(load_some(&values[i], n - i)), n - i)


def log_in_place(real[::1] values):
    cdef Py_ssize_t i, n = values.shape[0]
    for i in range(0, n, LANES):
        store_some(&values[i], vlog(load_some(&values[i], n - i)), n - i)
