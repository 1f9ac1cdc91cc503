"""Telling the scans in a folder from whatever else lies there."""

import re

import filetype

from pickglass.storage import files, images

# Formats that cannot be read are listed too: an error row is safer than a skipped scan.
_SCANS = re.compile(
    r"\.(png|jpe?g|jfif|bmp|tiff?|webp|gif|hei[cf]|avif|jp2|j2k|jxl|dcm|dicom|dic|dcn|diconde|ima"
    r"|raw|dng|exr|fits?|p[bgpn]m)$",
    re.I,
)
_DOCUMENTS = re.compile(
    r"\.(txt|csv|tsv|json|xml|ya?ml|md|html|log|pdf|parquet|xlsx|zip|names|tmp|part|crdownload)$"
    r"|(^|/)dicomdir$",
    re.I,
)
_HEAD_BYTES = 8192
_LITTER = re.compile(
    r"(^|/)(thumbs\.db$|desktop\.ini$|\.ds_store$|\._|__macosx/|@eadir/|\.pickglass)", re.I
)


def is_litter(path: str) -> bool:
    """What operating systems leave behind."""
    return bool(_LITTER.search(path))


def is_scan(folder: str, path: str) -> bool:
    """By its extension or, if that says nothing, by its content."""
    if is_litter(path) or _DOCUMENTS.search(path) or path.startswith(".") or "/." in path:
        return False
    if has_scans_name(path):
        return True
    fs, inner = files.locate(f"{folder}/{path}")
    try:
        head = fs.cat_file(inner, end=_HEAD_BYTES)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return bool(images.format_of(head) or filetype.is_image(head))  # which knows more than are read


def has_scans_name(path: str) -> bool:
    return bool(_SCANS.search(path))
