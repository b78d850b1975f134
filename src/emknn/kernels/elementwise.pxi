# One pass over a flat array.

from cpython.buffer cimport (
    PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
)


cdef inline vec load_some(const real* values, Py_ssize_t count) noexcept nogil:
    """The first min(count, LANES) values, then zeros."""
    return load(values) if count >= LANES else load_first(values, count)


cdef inline void store_some(real* values, vec x, Py_ssize_t count) noexcept nogil:
    """Store the first min(count, LANES) lanes."""
    cdef vec spilled
    if count >= LANES:
        store(values, x)
    else:
        spilled = x
        memcpy(values, &spilled, count * sizeof(real))


cdef inline vec poisoned(vec poison, vec x) noexcept nogil:
    """Starting from 0: NaN in each lane where any x was not finite."""
    return <vec> (<mask> poison | <mask> (x - x))


cdef double largest_of_all(const real* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, u, whole = n - n % (4 * LANES)
    cdef vec x, largest = splat(0), poison = splat(0)
    for i from 0 <= i < whole by 4 * LANES:
        x = splat(0)
        for u in range(4):
            x = vmax(x, vabs(load(values + i + u * LANES)))
            poison = poisoned(poison, load(values + i + u * LANES))
        largest = vmax(largest, x)
    for i from whole <= i < n by LANES:
        x = load_some(values + i, n - i)
        largest, poison = vmax(largest, vabs(x)), poisoned(poison, x)
    return max_lanes(largest) + sum_lanes(poison)


def largest_magnitude(values):
    """max |values| in an array of `real`; NaN unless it is finite, C-ordered and aligned."""
    cdef Py_buffer view  # far quicker to get than a memoryview
    cdef double largest = NAN
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
    if PyBuffer_IsContiguous(&view, c"C") and not <size_t> view.buf % sizeof(real):
        with nogil:
            largest = largest_of_all(<const real*> view.buf, view.len // sizeof(real))
    PyBuffer_Release(&view)
    return largest


def exp_in_place(real[::1] values):
    cdef Py_ssize_t i, n = values.shape[0]
    for i in range(0, n, LANES):
        store_some(&values[i], vexp(load_some(&values[i], n - i)), n - i)


def log_in_place(real[::1] values):
    cdef Py_ssize_t i, n = values.shape[0]
    for i in range(0, n, LANES):
        store_some(&values[i], vlog(load_some(&values[i], n - i)), n - i)
