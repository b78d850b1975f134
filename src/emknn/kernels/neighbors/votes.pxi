# From neighbours to classes. Both arrays are (queries, k), nearest first.


def sum_by_class(const real[:, ::1] votes, const int64_t[:, ::1] labels, real[:, ::1] scores):
    """scores[q, c] = the sum of the votes of q's neighbours labelled c. Label -1 has no vote.

    Returns whether every vote was finite and every label from -1 to the last class.
    """
    cdef Py_ssize_t q, i, k = labels.shape[1], n_classes = scores.shape[1]
    cdef const real* row_votes
    cdef const int64_t* row_labels
    cdef real* row_scores
    cdef bint valid = True
    with nogil:
        memset(&scores[0, 0], 0, scores.shape[0] * n_classes * sizeof(real))
        for q in range(labels.shape[0]):
            row_votes, row_labels, row_scores = &votes[q, 0], &labels[q, 0], &scores[q, 0]
            for i in range(k):
                valid &= fabs(row_votes[i]) < INFINITY
                if 0 <= row_labels[i] < n_classes:
                    row_scores[row_labels[i]] += row_votes[i]
                else:
                    valid &= row_labels[i] == -1
    return valid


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
