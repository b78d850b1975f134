# The weights w = expected * exp(shift) under which softmax(sum of w[v] * views[v]) best explains
# some targets, by Newton's method on the shifts. They have a Gaussian prior.

from libc.math cimport exp, fabs

cdef enum:
    MOST_VIEWS = 3


cdef void add_likelihood_terms(
    const real[:, :, ::1] views, const real[:, ::1] targets, const double* weights, real* shares,
    double* slope, double (*curvature)[MOST_VIEWS],
) noexcept nogil:
    """The derivatives by w of minus the log-likelihood: the views' means under the softmax less
    those under the targets, and their covariances. `shares` is scratch, of the targets' size."""
    cdef Py_ssize_t i, c, u, v, n_views = views.shape[0], n = views.shape[1], k = views.shape[2]
    cdef double[MOST_VIEWS] means
    cdef double mass, total
    memset(shares, 0, n * k * sizeof(real))
    for v in range(n_views):
        for c in range(n * k):
            shares[c] += weights[v] * (&views[v, 0, 0])[c]
    softmax_in_place(shares, n, k)
    for i in range(n):
        mass = sum_of(&targets[i, 0], k)
        for v in range(n_views):
            means[v] = total = 0
            for c in range(k):
                means[v] += shares[i * k + c] * views[v, i, c]
                total += targets[i, c] * views[v, i, c]
            slope[v] += mass * means[v] - total
            for u in range(v + 1):
                total = -means[u] * means[v]
                for c in range(k):
                    total += shares[i * k + c] * views[u, i, c] * views[v, i, c]
                curvature[u][v] = curvature[v][u] = curvature[v][u] + mass * total


def fit_view_shifts(
    const real[:, :, ::1] views, const real[:, ::1] targets, double expected,
    const double[:, ::1] precision, double[::1] shifts,
):
    """From `shifts` as given, for at most MOST_VIEWS views. They stay between -8 and 5."""
    cdef Py_ssize_t u, v, _step, _sweep, n_views = views.shape[0]
    cdef double[MOST_VIEWS] weights, slope, move, last_move
    cdef double[MOST_VIEWS][MOST_VIEWS] curvature
    cdef double left, turn, longest, reach = 1
    cdef Scratch scratch = Scratch()
    cdef real* shares = <real*>scratch.take(targets.shape[0] * targets.shape[1] * sizeof(real))
    memset(move, 0, sizeof(move))
    with nogil:
        for _step in range(50):
            memset(curvature, 0, sizeof(curvature))
            for v in range(n_views):
                weights[v], slope[v] = expected * exp(shifts[v]), 0
                last_move[v], move[v] = move[v], 0
            add_likelihood_terms(views, targets, weights, shares, slope, curvature)
            for v in range(n_views):  # by the chain rule, less any negative curvature
                slope[v] *= weights[v]
                for u in range(n_views):
                    curvature[v][u] = curvature[v][u] * weights[u] * weights[v] + precision[v, u]
                curvature[v][v] += max(slope[v], 0)
                for u in range(n_views):
                    slope[v] += precision[v, u] * shifts[u]
            for _sweep in range(200):  # Gauss-Seidel, which keeps to bounds at no extra cost
                for v in range(n_views):
                    left = slope[v]
                    for u in range(n_views):
                        left += curvature[v][u] * move[u]
                    left = min(max(move[v] - left / curvature[v][v], -reach), reach)
                    move[v] = min(max(left, -8 - shifts[v]), 5 - shifts[v])
            turn = longest = 0
            for v in range(n_views):
                shifts[v] += move[v]
                turn, longest = turn + move[v] * last_move[v], max(longest, fabs(move[v]))
            if longest < 1e-3:
                break
            if turn < 0:  # it overshot
                reach /= 2
