# From neighbours to classes. Both arrays are (queries, k), nearest first.


def sum_by_class(const real[:, ::1] votes, const int64_t[:, ::1] labels, real[:, ::1] scores):
    """scores[q, c] += the votes of q's neighbours labelled c. Label -1 has no vote."""
    cdef Py_ssize_t q, i
    with nogil:
        for q in range(labels.shape[0]):
            for i in range(labels.shape[1]):
                if 0 <= labels[q, i] < scores.shape[1]:
                    scores[q, labels[q, i]] += votes[q, i]


def best_classes(const real[:, ::1] scores, const int64_t[:, ::1] labels, int64_t[::1] winners):
    """The class with the top score; among equals, that of the nearest neighbour."""
    cdef Py_ssize_t q, c, i, best
    with nogil:
        for q in range(labels.shape[0]):
            best = 0
            for c in range(scores.shape[1]):
                if scores[q, c] > scores[q, best]:
                    best = c
            for i in range(labels.shape[1]):
                c = labels[q, i]
                if 0 <= c < scores.shape[1] and scores[q, c] == scores[q, best]:
                    best = c
                    break
            winners[q] = best
