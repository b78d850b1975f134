# Turn a batch, one source a lane, into rows of the result.

from cpython.buffer cimport PyBUF_RECORDS, PyBuffer_Release, PyObject_GetBuffer

cdef enum:
    OUTPUT_COLUMNS = 128  # transposed at a time, into a tile that stays in the first-level cache

ctypedef fused path_cell:
    double
    float
    int32_t


cdef inline void copy_cells(
    path_cell* cells, Py_ssize_t stride, const real* values, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t j
    if stride == sizeof(path_cell):
        for j in range(count):
            cells[j] = <path_cell>values[j]
    else:
        for j in range(count):
            (<path_cell*>(<char*>cells + j * stride))[0] = <path_cell>values[j]


cdef inline void transpose_batch(
    const real* lanes, const int32_t* rank, Py_ssize_t count, real* tile
) noexcept nogil:
    """tile[s, j] = lanes[rank[j], s] for j below `count`."""
    cdef vec[LANES] square
    cdef const real* columns[LANES]
    cdef Py_ssize_t j = 0, u, lane
    while j < count:
        for lane in range(LANES):
            columns[lane] = lanes + <Py_ssize_t>rank[min(j + lane, count - 1)] * BATCH
        for u in range(BATCH_VECTORS):
            for lane in range(LANES):
                square[lane] = load(columns[lane] + u * LANES)
            transpose_lanes(square)
            for lane in range(LANES):
                store(tile + (u * LANES + lane) * OUTPUT_COLUMNS + j, square[lane])
        j += LANES


def write_batch(
    const real[:, ::1] lanes, const int32_t[::1] rank, const Py_ssize_t[::1] rows, out
):
    """out[rows[s], v] = lanes[rank[v], s]. `out` is float64, float32 or int32, of any strides."""
    cdef vec[BATCH_VECTORS * OUTPUT_COLUMNS] storage
    cdef real* tile = <real*>storage
    cdef bint integers = out.dtype.kind == "i"
    cdef Py_ssize_t first = 0, s, count, stride
    cdef char* cells
    cdef Py_buffer view
    PyObject_GetBuffer(out, &view, PyBUF_RECORDS)
    with nogil:
        stride = view.strides[1]
        while first < rank.shape[0]:
            count = min(<Py_ssize_t>OUTPUT_COLUMNS, rank.shape[0] - first)
            transpose_batch(&lanes[0, 0], &rank[first], count, tile)
            for s in range(rows.shape[0]):
                cells = <char*>view.buf + rows[s] * view.strides[0] + first * stride
                if integers:
                    copy_cells(<int32_t*>cells, stride, tile + s * OUTPUT_COLUMNS, count)
                elif view.itemsize == 4:
                    copy_cells(<float*>cells, stride, tile + s * OUTPUT_COLUMNS, count)
                else:
                    copy_cells(<double*>cells, stride, tile + s * OUTPUT_COLUMNS, count)
            first += count
    PyBuffer_Release(&view)
