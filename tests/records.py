"""Runs made of given records, for testing what is made of them without inspecting a scan."""

import pyarrow as pa

import pickglass
from pickglass import Run
from pickglass.schemas import Finding
from pickglass.schemas.candidates import pack
from pickglass.schemas.tables import IMAGE_STATISTICS, RECORD

SIDE = 250  # of a frame, in pixels of 1 mm


def frame(number, found=None, brightness=0.6, **columns):
    """A roll's `number`th frame. `found` is "error", a small "hole", or a whole-frame reason."""
    detail = {"url": f"/{number}.png", "review": 1.0, "candidates": []}
    record = {"roll": "R", "position_mm": float(SIDE * number), "mm_per_pixel": 1.0, **columns}
    if found == "error":
        return record | {"verdict": "error", "error": "missing file", "detail": detail}
    detail |= {"width": SIDE, "height": SIDE, "vitals": dict.fromkeys(IMAGE_STATISTICS, brightness)}
    if found:
        hole = Finding(9, 9, 5, 5, "hole", area=25, score=3.0)
        whole = Finding.whole_frame((SIDE, SIDE), found)
        detail["candidates"] = [pack(hole if found == "hole" else whole)]
    verdict = "reject" if found else "pass"
    return record | {"verdict": verdict, "inspected_area": SIDE**2, "detail": detail}


def stored_run(folder, records, method="default", **card):
    """A complete run with its report. Its parts are of three records."""
    run = Run(str(folder))
    model = {"name": "m", "kind": "fabric", "method": method, **card}
    model |= {"thresholds": {"review": 1, "reject": 1}}
    run.begin(
        {"m": model | {"vitals": dict.fromkeys(IMAGE_STATISTICS, (0.6, 0, 1))}}, {"m"}, "audit", []
    )
    records = [
        {"id": str(row), "model": "m", "model_sha256": "m", "manifest_row": row, **record}
        for row, record in enumerate(records)
    ]
    schema = RECORD
    for name in sorted({name for record in records for name in record} - {*RECORD.names}):
        schema = schema.append(pa.field(name, pa.array([r.get(name) for r in records]).type))
    for start in range(0, len(records), 3):
        run.publish(start // 3, pa.Table.from_pylist(records[start : start + 3], schema))
    (folder / "run.json").write_text('{"format": 2}')
    return pickglass.write_report(run.url)
