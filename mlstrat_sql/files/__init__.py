"""Tables in files. Each format is a module with `read` and `write`."""

from pathlib import Path
from types import ModuleType

from mlstrat_sql.errors import InputError
from mlstrat_sql.files import delimited, excel, json_records, parquet, stata

FORMATS = {
    ".csv": delimited,
    ".tsv": delimited,
    ".txt": delimited,
    ".parquet": parquet,
    ".jsonl": json_records,
    ".ndjson": json_records,
    ".json": json_records,
    ".xlsx": excel,
    ".dta": stata,
}


def format_of(path: Path) -> ModuleType:
    if (suffix := path.suffix.lower()) not in FORMATS:
        raise InputError(f"{path} is not a known kind of table. Use one of {', '.join(FORMATS)}.")
    return FORMATS[suffix]
