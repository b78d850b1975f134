# Rows that are narrower than a vector.

cdef inline void transpose_narrow(
    const real** rows, Py_ssize_t width, real* out, Py_ssize_t out_stride
) noexcept nogil:
    """A vector for each of the `width` features of LANES rows."""
    cdef vec[LANES] square
    cdef Py_ssize_t i, j
    if VECTOR_BYTES == 16 or 4 * width <= LANES:  # fewer moves than a whole square has shuffles
        for j in range(width):
            for i in range(LANES):
                out[j * out_stride + i] = rows[i][j]
        return
    for i in range(LANES):
        square[i] = load_first(rows[i], width)
    transpose_lanes(square)
    for j in range(LANES):
        if j < width:
            store(out + j * out_stride, square[j])
