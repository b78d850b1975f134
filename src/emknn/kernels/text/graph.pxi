# A neighbour graph as the steps of a random walk, in CSR form.


def join_both_ways(
    const int64_t[:, ::1] neighbours, const real[:, ::1] weights,
    int64_t[::1] starts, int32_t[::1] columns, real[::1] steps, real[::1] degrees,
):
    """With A[i, neighbours[i]] = weights[i]: A + A^T, each row over its sum, which is its degree.

    Edges of weight 0 are left out. `starts` (n + 2,) must be zeros; its first n + 1 are the result.
    """
    cdef Py_ssize_t i, j, other, back, at, filling, n = weights.shape[0], k = weights.shape[1]
    cdef real weight
    with nogil:
        for filling in range(2):  # count, then fill
            for i in range(n):
                for j in range(k):
                    other, weight, back = neighbours[i, j], weights[i, j], -1
                    for at in range(k):
                        back = at if neighbours[other, at] == i else back
                    weight += weights[other, back] if back >= 0 else 0
                    if weight > 0:
                        add_step(i, other, weight, filling, &starts[0], &columns[0], &steps[0])
                    if weight > 0 and back < 0:
                        add_step(other, i, weight, filling, &starts[0], &columns[0], &steps[0])
            for i in range(0 if filling else n):
                starts[i + 2] += starts[i + 1]
        for i in range(n):
            degrees[i] = max(sum_of(&steps[0] + starts[i], starts[i + 1] - starts[i]), 1e-6)
            for at in range(starts[i], starts[i + 1]):
                steps[at] /= degrees[i]


cdef inline void add_step(
    Py_ssize_t row, Py_ssize_t column, real weight, bint filling,
    int64_t* starts, int32_t* columns, real* steps,
) noexcept nogil:
    """A row is counted two places on; summed, that leaves its start one place on, as its cursor."""
    if filling:
        columns[starts[row + 1]], steps[starts[row + 1]] = column, weight
    starts[row + 2 - filling] += 1


def count_hops(const int64_t[::1] starts, const int32_t[::1] columns, int32_t[::1] hops):
    """Breadth first from the rows whose `hops` is 0. Those of -1 keep it if no path leads there."""
    cdef Py_ssize_t i, at, done = 0, queued = 0
    cdef Scratch scratch = Scratch()
    cdef int32_t* queue = <int32_t*>scratch.take(hops.shape[0] * sizeof(int32_t))
    with nogil:
        for i in range(hops.shape[0]):
            queue[queued] = i
            queued += hops[i] == 0
        while done < queued:
            i = queue[done]
            done += 1
            for at in range(starts[i], starts[i + 1]):
                if hops[columns[at]] < 0:
                    hops[columns[at]], queue[queued] = hops[i] + 1, columns[at]
                    queued += 1
