import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from emknn import kernels
from emknn.backend import threads
from emknn.backend.threads import map_blocks, run_blocks, single_threaded_blas, thread_count


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_results_come_in_block_order(n_jobs):
    assert list(map_blocks(str, range(200), n_jobs)) == list(map(str, range(200)))


def test_a_long_block_learns_that_its_map_has_failed():
    together, seen = threading.Barrier(2, timeout=60), []

    def work(block):
        seen.append(threads.is_abandoned())
        together.wait()
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        deadline = time.monotonic() + 60
        while not threads.is_abandoned() and time.monotonic() < deadline:
            time.sleep(0.001)
        seen.append(threads.is_abandoned())

    with pytest.raises(KeyboardInterrupt):
        run_blocks(work, range(2), 2)
    assert seen == [False, False, True]


def test_as_many_threads_work_as_were_asked_for():
    together = threading.Barrier(5, timeout=60)
    assert sorted(run_blocks(lambda _: together.wait(), range(5), 5)) == list(range(5))


def test_only_a_few_results_are_held():
    started = []
    for position, _ in enumerate(map_blocks(started.append, range(100), 3, ahead=6)):
        assert len(started) <= position + 7


def test_the_first_error_is_raised_and_ends_the_job():
    started = []

    def fail_from_three(block):
        started.append(block)
        if block >= 3:
            raise ValueError(f"block {block}")

    with pytest.raises(ValueError, match="block 3"):
        list(map_blocks(fail_from_three, range(1000), 2))
    assert len(started) < 20


def test_a_map_inside_a_block_stays_on_its_thread():
    def inner_threads(_):
        return set(run_blocks(lambda _: threading.get_ident(), range(9), 4))

    assert all(len(used) == 1 for used in run_blocks(inner_threads, range(6), 3))


def test_thread_count_follows_n_jobs_the_environment_and_the_quota(monkeypatch):
    monkeypatch.setattr("emknn._OMP_NUM_THREADS", "")
    monkeypatch.setattr(threads, "_usable_cpus", lambda: 8)
    assert [thread_count(n) for n in (None, -1, -2, -99, 3)] == [8, 8, 7, 1, 3]
    monkeypatch.setattr("emknn._OMP_NUM_THREADS", "3,1")
    assert thread_count(None) == 3
    monkeypatch.setattr(threads, "_usable_cpus", lambda: 1)
    assert thread_count(None) == 1


def blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


def test_blas_is_held_and_given_back_by_any_thread():
    before, hold = blas_threads(), single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        with single_threaded_blas():
            other.submit(hold.__enter__).result()
        assert blas_threads() <= {1}
        other.submit(hold.__exit__, None, None, None).result()
        assert blas_threads() == before
        assert other.submit(single_threaded_blas()(blas_threads)).result() <= {1}
    assert blas_threads() == before


def run_python(code, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_one_usable_cpu_means_one_thread():
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    assert run_python(code + "import emknn; print(emknn.info()['threads'])").stdout == "1\n"


def test_omp_num_threads_is_read_at_import():
    code = "import os, emknn; os.environ['OMP_NUM_THREADS'] = '9'; print(emknn.info()['threads'])"
    assert run_python(code, OMP_NUM_THREADS="1").stdout == "1\n"


def test_a_build_can_be_forced():
    code = "import emknn; print(emknn.info()['isa'])"
    assert run_python(code, EMKNN_ISA="baseline").stdout == "baseline\n"
    assert "EMKNN_ISA is 'mmx'" in run_python(code, EMKNN_ISA="mmx").stderr


@pytest.mark.parametrize(("level", "expected"), [(0, "baseline"), (1, "avx2"), (2, "avx512")])
def test_the_widest_build_that_the_cpu_runs_is_chosen(monkeypatch, level, expected):
    monkeypatch.delenv("EMKNN_ISA", raising=False)
    monkeypatch.setattr(kernels, "cpu_level", lambda: level)
    monkeypatch.setattr(kernels, "find_spec", lambda name: True)
    assert kernels._choose_isa() == expected


def test_the_backend_does_not_import_scikit_learn():
    code = """
import sys, emknn, numpy as np
X = np.random.default_rng(0).random((3000, 4))
emknn.e_step(X, *emknn.m_step(X, X / X.sum(1, keepdims=True)))
emknn.knn_scores(*emknn.knn(X), 3000)
emknn.shortest_path(emknn.pairwise_distances(X[:200]))
print("sklearn" in sys.modules)
"""
    assert run_python(code).stdout == "False\n"
