# Turning rows into lanes.

cdef inline void transpose_rows(
    const real** rows, const real** later, Py_ssize_t width, real* out, Py_ssize_t out_stride
) noexcept nogil:
    """A vector for each of the `width` features of LANES rows.

    The rows in `later`, if given, are fetched meanwhile, unless they are narrower than a vector.
    """
    cdef vec[LANES] square
    cdef Py_ssize_t i, j, step
    if width >= LANES:
        for step from 0 <= step < width by LANES:
            j = min(step, width - LANES)  # the last square overlaps the one before
            for i in range(LANES):
                square[i] = load(rows[i] + j)
                if later:
                    prefetch(later[i] + j)
            transpose_lanes(square)
            for i in range(LANES):
                store(out + (j + i) * out_stride, square[i])
    elif VECTOR_BYTES == 16 or 4 * width <= LANES:  # fewer moves than a whole square has shuffles
        for j in range(width):
            for i in range(LANES):
                out[j * out_stride + i] = rows[i][j]
    else:
        for i in range(LANES):
            square[i] = load_first(rows[i], width)
        transpose_lanes(square)
        for j in range(LANES):
            if j < width:
                store(out + j * out_stride, square[j])
