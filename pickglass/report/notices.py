"""What a person must be told of a run, from its `run.json`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pickglass.models.registry import kind_named
from pickglass.report.rolls import describe_coverage


def notices(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """What a person must be told before the counts, gravest first: a level and a text."""
    controls, counts, found = summary["controls"], summary["counts"], []
    for control in controls["failed"][:10]:
        found.append(("alarm", f"Control {control['id']} failed: {control['problem']}."))
    if controls["failed"]:
        are = "item is" if controls["in_doubt"] == 1 else "items are"
        listed = ", ".join(controls["items_in_doubt"][:20]) + (
            ", ..." if controls["in_doubt"] > 20 else ""
        )
        found.append(
            (
                "alarm",
                f"{controls['in_doubt']:,} {are} in doubt, "
                f"and on the hold list: {listed or 'none'}",
            )
        )
    if passed := counts.get("passed_but_held"):
        found.append(("warning", f"The hold list has {passed:,} that passed, and says why."))
    if summary["errors"]:
        causes = ", ".join(
            f"{count:,} {cause}" for cause, count in list(summary["errors"].items())[:5]
        )
        errors = sum(summary["errors"].values())
        found.append(("warning", f"{errors:,} could not be inspected: {causes}."))
    found += [("warning", text) for text in (*_roll_warnings(summary), *_copy_warnings(summary))]
    found += _unlisted_notices(summary.get("unlisted", {}))
    for drift in summary["drift"][:10]:
        found.append(
            (
                "warning",
                f"Drift in {drift['vital']} on {drift['model']}: "
                f"{drift['ratio']:.2f} times the model's reference, over "
                f"{drift['scans']:,} scans from row {drift['from_row']:,}.",
            )
        )
    if counts["fitted_on"] and summary.get("command") == "evaluate":
        found.append(
            (
                "warning",
                f"The model was fitted on {counts['fitted_on']:,} of these "
                "scans, so the figures are optimistic.",
            )
        )
    for problem in summary["label_problems"][:5]:
        found.append(("warning", f"Labels of {problem['id']}: {problem['warning']}."))
    if counts["label_problems"] > 5:
        found.append(
            (
                "warning",
                f"{counts['label_problems']:,} items have such "
                "problems; see the items' `warning` column.",
            )
        )
    if (skipped := summary.get("skipped")) and skipped["count"]:
        found.append(
            (
                "note",
                f"Skipped {skipped['count']:,} files that are not "
                f"scans: {', '.join(skipped['files'][:5])}"
                + (", ..." if skipped["count"] > 5 else ""),
            )
        )
    return found + [("note", text) for text in _refit_notes(summary)]


def _unlisted_notices(counts: dict[str, int]) -> Iterator[tuple[str, str]]:
    if gone := counts.get("gone"):
        yield "note", f"Scans no longer at their paths, whose verdicts are kept: {gone:,}."
    if dropped := counts.get("dropped"):
        text = f"Items no longer listed, and moved to retired/: {dropped:,}."
        if held := counts.get("held"):
            yield "warning", f"{text} This releases {held:,} that were held, or were controls."
        else:
            yield "note", text


def _roll_warnings(summary: dict[str, Any]) -> Iterator[str]:
    incomplete = [roll for roll in summary["rolls"] if roll["grade"] == "incomplete"]
    for roll in incomplete[:5]:
        yield f"Roll {roll['roll']} is incomplete, with {describe_coverage(roll)}."
    if len(incomplete) > 5:
        yield f"{len(incomplete):,} rolls are incomplete in all."


def _copy_warnings(summary: dict[str, Any]) -> Iterator[str]:
    if (copies := summary.get("copies")) and (count := copies["count"]):
        first = copies["items"][0]
        yield (
            f"Copied files, or a stuck camera: {first['id']} is identical to "
            f"{first['identical_to']}"
            + (f", and {count:,} scans in all repeat the one before" if count > 1 else "")
            + ". They keep their verdicts; give the rows a `roll` to have repeats held."
        )


def _refit_notes(summary: dict[str, Any]) -> Iterator[str]:
    old = defaultdict(list)
    for name, model in summary["models"].items():
        if model.get("format") != 1:
            continue
        if adds := kind_named(model["kind"]).methods[model["method"]].refit_adds:
            old[adds].append(name)
    for adds, names in old.items():
        listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
        verb = "are" if len(names) > 1 else "is"
        yield f"{listed} {verb} stored in model format 1: a refit adds {adds}."
