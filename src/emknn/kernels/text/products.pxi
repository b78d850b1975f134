# A CSR matrix times a narrow dense one: the inner step of LSA, of diffusion and of EM on terms.


cdef inline void sparse_row_tile(
    const int32_t* columns, const real* values, Py_ssize_t count,
    const real* dense, Py_ssize_t width, Py_ssize_t first, int n_vectors, real* out,
) noexcept nogil:
    """n_vectors of one output row, from column `first`. The last may overlap the one before it."""
    cdef vec[8] sums
    cdef vec value
    cdef const real* row
    cdef Py_ssize_t at, last = min(first + (n_vectors - 1) * LANES, width - LANES)
    cdef int v
    for v in range(n_vectors):
        sums[v] = splat(0)
    for at in range(count):
        row, value = dense + columns[at] * width, splat(values[at])
        for v in range(n_vectors - 1):
            sums[v] = sums[v] + value * load(row + first + v * LANES)
        sums[n_vectors - 1] = sums[n_vectors - 1] + value * load(row + last)
    for v in range(n_vectors - 1):
        store(out + first + v * LANES, sums[v])
    store(out + last, sums[n_vectors - 1])


def sparse_times_dense(
    const int64_t[::1] starts, const int32_t[::1] columns, const real[::1] values,
    const real[:, ::1] dense, real[:, ::1] out,
):
    """out = the rows that `starts` delimits, times `dense`, which is at least LANES wide."""
    cdef Py_ssize_t i, first, count, left, width = dense.shape[1]
    cdef const int32_t* at
    cdef const real* by
    with nogil:
        for i in range(out.shape[0]):
            at, by, count = &columns[starts[i]], &values[starts[i]], starts[i + 1] - starts[i]
            first = 0
            while first < width:  # constant tile sizes, so that the sums stay in registers
                left = (width - first + LANES - 1) // LANES
                if left >= 8:
                    sparse_row_tile(at, by, count, &dense[0, 0], width, first, 8, &out[i, 0])
                    first += 8 * LANES
                elif left >= 3:
                    sparse_row_tile(at, by, count, &dense[0, 0], width, first, 3, &out[i, 0])
                    first += 3 * LANES
                elif left == 2:
                    sparse_row_tile(at, by, count, &dense[0, 0], width, first, 2, &out[i, 0])
                    first += 2 * LANES
                else:
                    sparse_row_tile(at, by, count, &dense[0, 0], width, first, 1, &out[i, 0])
                    first += LANES
