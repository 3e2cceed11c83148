"""One sheet of an .xlsx workbook."""

import warnings
import zipfile
from pathlib import Path

import pandas as pd

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.files import listed, reading, refuse_past_memory
from hsim_dist.formats.sheets.expression import expression_margins
from hsim_dist.formats.sheets.margins import SAMPLE_ROWS, HeaderRule, find_margins
from hsim_dist.formats.sheets.sheet import Sheet
from hsim_dist.formats.table_options import TableOptions
from hsim_dist.options import unknown


def read_workbook(path: Path, options: TableOptions, is_header: HeaderRule) -> Sheet:
    with reading(path, "a workbook"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
        with zipfile.ZipFile(path) as archive:
            refuse_past_memory(sum(member.file_size for member in archive.infolist()), path)
        with pd.ExcelFile(path, engine="openpyxl") as book:
            cells = _cells_of_chosen_sheet(book, options.sheet, path)
    head = Sheet(str(path), cells[:SAMPLE_ROWS], None)
    sample = [list(row) for row in zip(*map(head.texts, head.columns), strict=True)]
    margins = expression_margins(sample, str(path)) or find_margins(sample, is_header, str(path))
    body = cells[margins.first_row :].infer_objects()
    return margins.sheet(str(path), body, options.decimal or ".")


def _cells_of_chosen_sheet(book: pd.ExcelFile, wanted: str | None, path: Path) -> pd.DataFrame:
    if wanted is not None and wanted not in book.sheet_names:
        raise InputError(f"{path}: {unknown('sheet', wanted, book.sheet_names)}")
    visible = [sheet.title for sheet in book.book.worksheets if sheet.sheet_state == "visible"]
    candidates = visible if wanted is None else [wanted]
    for at, name in enumerate(candidates):
        cells = pd.read_excel(
            book, name, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
        if not cells.empty:
            if others := candidates[at + 1 :]:
                warn(f"{path}: read the sheet {name!r}, not {listed(others)}. Choose with --sheet.")
            return cells
    raise InputError(f"{path} holds no data.")
