"""Each feature's time beside its peer or its floor. Keep the machine idle."""

from benchmarks.bench import run_parts
from benchmarks.speed.audits import fabric, real_cloth, start_up, xray
from benchmarks.speed.growth import growth, history, many_items
from benchmarks.speed.interfaces import formats, own_pipeline, unlabelled
from benchmarks.speed.kernels import kernels, stack
from benchmarks.speed.ratios import HEADER

AUDITS = xray, formats, fabric, real_cloth, own_pipeline, unlabelled

if __name__ == "__main__":
    run_parts(__doc__, HEADER, *AUDITS, stack, kernels, start_up, growth, history, many_items)
