"""The supervisor's peak memory over a long manifest. Results are made up: no scan is inspected.

Workers hold a few rows at a time whatever the manifest, so only the supervisor could grow.
"""

import itertools
import time
from unittest import mock

import psutil

import pickglass
from benchmarks.common import parser, workspace
from benchmarks.timing import high_water
from pickglass.runners.direct import Direct
from pickglass.simulate.fabric import simulate_fabric
from tests.helpers import save


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("rows", type=int)
    count = arguments.parse_args().rows
    with workspace(None) as folder:
        scan = save(folder / "scan.png", simulate_fabric(0, "plain").pixels)
        model = pickglass.fit_fabric(scan, folder / "model")[0].url
        (record,) = next(pickglass.audit(scan, model, folder / "one").records()).to_pylist()
        with (folder / "m.csv").open("w") as manifest:
            manifest.write("id,image_path,lot\n")
            manifest.writelines(f"{n},scan.png,{n // 1000}\n" for n in range(count))

        def commit_copies(_, work, rows, count, monitor) -> None:
            while batch := list(itertools.islice(rows, 1000)):
                work.run.commit([record | {"id": row.id} for row in batch])
                monitor.tick()

        start = time.monotonic()
        with mock.patch.object(Direct, "audit", commit_copies):
            total = pickglass.audit(folder / "m.csv", model, folder / "run").summary["counts"][
                "total"
            ]
    megabytes = high_water(psutil.Process()) / 1e6
    print(f"{total:,} rows: {megabytes:.0f} MB, {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
