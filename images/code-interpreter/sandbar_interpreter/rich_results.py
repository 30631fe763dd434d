"""An IPython extension for the formats that E2B adds to Jupyter's: `data`, `chart` and `json`."""

import datetime
import math
import sys
from typing import Any

from IPython.core.formatters import BaseFormatter
from IPython.display import display
from PIL import Image

MOST_TABLE_CELLS = 1_000_000


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing: without its module, there can be no such value."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain(value: Any) -> Any:
    """As JSON can hold it. What it has no form for becomes text, and a missing number null."""
    if is_a(value, "numpy", "generic") or is_a(value, "numpy", "ndarray"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value)


class TableFormatter(BaseFormatter):
    def __call__(self, value: Any) -> Any:
        if not is_a(value, "pandas", "DataFrame") or value.size > MOST_TABLE_CELLS:
            return None
        return {str(name): plain(column.tolist()) for name, column in value.items()}


class ChartFormatter(BaseFormatter):
    def __call__(self, value: Any) -> Any:
        if not is_a(value, "matplotlib.figure", "Figure"):
            return None
        try:
            from e2b_charts import chart_figure_to_dict

            return plain(chart_figure_to_dict(value)) or None
        except Exception:  # A figure that it cannot read still has its picture.
            return None


def collection_as_json(value: Any) -> Any:
    try:
        return plain(value)
    except RecursionError:
        return None


def show_saved_images() -> None:
    save = Image.Image.save

    def save_and_show(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
        save(image, fp, *arguments, **options)
        if isinstance(fp, str):
            display(image)

    Image.Image.save = save_and_show


def load_ipython_extension(shell: Any) -> None:
    formatters = shell.display_formatter.formatters
    formatters["e2b/data"] = TableFormatter(parent=shell.display_formatter)
    formatters["e2b/chart"] = ChartFormatter(parent=shell.display_formatter)
    for collection in (dict, list):
        formatters["application/json"].for_type(collection, collection_as_json)
    show_saved_images()
