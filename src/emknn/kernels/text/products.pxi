# A CSR matrix times a narrow dense one: the inner step of LSA, of diffusion and of EM on terms.

cdef struct SparseRow:
    const int32_t* columns
    const real* values
    Py_ssize_t count
    real scale  # of the product
    real keep  # of what the output held; if 0, that is never read


cdef inline void sparse_row_tile(
    SparseRow row, const real* dense, Py_ssize_t width, Py_ssize_t first, int n_vectors, real* out
) noexcept nogil:
    """n_vectors of one output row, from column `first`. The last may overlap the one before it."""
    cdef vec[8] sums
    cdef Py_ssize_t[8] offsets
    cdef const real* source
    cdef Py_ssize_t at
    cdef int v
    for v in range(n_vectors):
        sums[v], offsets[v] = splat(0), first + v * LANES
    offsets[n_vectors - 1] = min(offsets[n_vectors - 1], width - LANES)
    for at in range(row.count):
        source = dense + row.columns[at] * width
        for v in range(n_vectors):
            sums[v] = sums[v] + splat(row.values[at]) * load(source + offsets[v])
    for v in range(n_vectors):
        sums[v] = sums[v] * splat(row.scale)
        if row.keep:
            sums[v] = sums[v] + splat(row.keep) * load(out + offsets[v])
    for v in range(n_vectors):
        store(out + offsets[v], sums[v])


cdef inline void narrow_sparse_row(
    SparseRow row, const real* dense, Py_ssize_t width, const real* end, real* out
) noexcept nogil:
    """For a width below LANES. Lanes past it take in the next rows, and are dropped."""
    cdef vec total = splat(0)
    cdef const real* source
    cdef Py_ssize_t at
    for at in range(row.count):
        source = dense + row.columns[at] * width
        total = total + splat(row.values[at]) * load_some(source, end - source)
    for at in range(width):
        out[at] = row.scale * lane_of(total, at) + (row.keep * out[at] if row.keep else 0)


def sparse_times_dense(
    const int64_t[::1] starts, const int32_t[::1] columns, const real[::1] values,
    const real[:, ::1] dense, real scale, real keep, real[:, ::1] out,
):
    """out = scale * (the rows that `starts` delimits) @ dense + keep * out."""
    cdef Py_ssize_t i, first, left, width = dense.shape[1]
    cdef const real* source = &dense[0, 0]
    cdef SparseRow row
    row.scale, row.keep = scale, keep
    with nogil:
        for i in range(out.shape[0]):
            row.columns, row.values = &columns[starts[i]], &values[starts[i]]
            row.count, first = starts[i + 1] - starts[i], 0
            if width < LANES:
                narrow_sparse_row(row, source, width, source + dense.shape[0] * width, &out[i, 0])
                continue
            # Constant tile sizes keep the sums in registers. Only a tile's own vectors may
            # overlap, so a part of a vector is never left as a tile of its own.
            while first < width:
                left = (width - first + LANES - 1) // LANES
                if left == 8 or left > 9:
                    sparse_row_tile(row, source, width, first, 8, &out[i, 0])
                    first += 8 * LANES
                elif left == 4 or left > 5:
                    sparse_row_tile(row, source, width, first, 4, &out[i, 0])
                    first += 4 * LANES
                elif left > 2:
                    sparse_row_tile(row, source, width, first, 3, &out[i, 0])
                    first += 3 * LANES
                elif left == 2:
                    sparse_row_tile(row, source, width, first, 2, &out[i, 0])
                    first += 2 * LANES
                else:
                    sparse_row_tile(row, source, width, first, 1, &out[i, 0])
                    first += LANES
