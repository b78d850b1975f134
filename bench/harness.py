"""Time emknn beside its peers in one run, answers first."""

import ctypes
import gc
import math
import time
from dataclasses import dataclass, field
from pathlib import Path

SECONDS_PER_CONTESTANT = 0.6
MOST_ROUNDS = 200


@dataclass
class Result:
    """One case: each contestant's best time and peak memory, emknn's among them."""

    case: str
    target: str
    seconds: dict = field(default_factory=dict)
    peak_bytes: dict = field(default_factory=dict)
    absent: list = field(default_factory=list)

    def ratio(self, peer):
        return self.seconds[peer] / self.seconds["emknn"]

    @property
    def fastest_peer(self):
        return min(self.seconds.keys() - {"emknn"}, key=self.seconds.get, default=None)

    def __str__(self):
        parts = [f"emknn {self._cost('emknn')}"]
        for peer in sorted(self.seconds.keys() - {"emknn"}, key=self.seconds.get):
            mark = " (fastest peer)" if peer == self.fastest_peer else ""
            parts.append(f"{self.ratio(peer):.1f}x {peer}{mark} {self._cost(peer)}")
        parts += [f"{peer} absent" for peer in self.absent]
        target = f"  (target: {self.target})" if self.target else ""
        return f"{self.case}{target}\n    " + "; ".join(parts)

    def _cost(self, name):
        return f"[{self.seconds[name] * 1e3:.4g} ms, {self.peak_bytes[name] / 1e6:.0f} MB]"


def process_bytes(name):
    """A field of Linux's /proc/self/status, such as VmRSS or RssAnon."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition(f"{name}:")[2].split()[0])


def measure(call):
    """Run once: the answer, the seconds, and the peak of resident memory above the start."""
    on_linux = Path("/proc/self/clear_refs").exists()
    gc.collect()
    if on_linux:
        ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before = process_bytes("VmRSS")
    start = time.perf_counter()
    answer = call()
    seconds = time.perf_counter() - start
    return answer, seconds, process_bytes("VmHWM") - before if on_linux else math.nan


def rounds_for(seconds):
    """Further runs after the first. Beyond 3 s, warming up is too small a share to matter."""
    return 0 if seconds > 3 else min(MOST_ROUNDS, math.ceil(SECONDS_PER_CONTESTANT / seconds))


def best_time(call, first):
    times = [first]
    while len(times) <= rounds_for(min(times)):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def run_race(benchmark, result, ours, peers, agree, per):
    answer, first, result.peak_bytes["emknn"] = measure(ours)
    for name, call in peers.items():
        try:
            theirs, seconds, result.peak_bytes[name] = measure(call)
        except ImportError:
            result.absent.append(name)
            continue
        agree(answer, theirs)
        del theirs
        result.seconds[name] = best_time(call, seconds) / per
    del answer
    time.sleep(0.2)  # the peers' idle threads spin for a while
    benchmark.pedantic(ours, rounds=max(1, rounds_for(first)))
    result.seconds["emknn"] = min(first, benchmark.stats.stats.min) / per
    benchmark.extra_info.update(seconds=result.seconds, peak_bytes=result.peak_bytes)
    return result
