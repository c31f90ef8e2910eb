"""Options that override the detected format of a file."""

from typing import Literal

from pydantic import BaseModel, Field

from core.columns import DecimalMark

Encoding = Literal[
    "utf-8", "utf-16", "utf-16-le", "utf-16-be", "windows-1250", "windows-1251", "windows-1252", "windows-1253",
    "windows-1254", "windows-1255", "windows-1256", "windows-1257", "iso-8859-1", "iso-8859-2", "iso-8859-15",
    "mac-roman", "cp850", "cp852", "cp866", "koi8-r", "euc-jp",
    "cp932", "cp949", "cp950", "gb18030",
]  # fmt: skip
Delimiter = Literal["comma", "semicolon", "tab", "bar", "space"]

DELIMITERS: dict[Delimiter, str] = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}


class ReadOptions(BaseModel):
    encoding: Encoding | None = Field(default=None, description="The text encoding. Detected by default.")
    delimiter: Delimiter | None = Field(default=None, description="The cell delimiter. Detected by default.")
    decimal: DecimalMark | None = Field(default=None, description="The decimal mark, for numbers such as `1,234`.")
    header_line: int | None = Field(default=None, ge=1, le=1_000, description="The line number of the header row.")
    data_line: int | None = Field(
        default=None, ge=2, le=2_000, description="The line number of the first data row, below any unit rows."
    )
    footer_lines: int | None = Field(
        default=None, ge=0, le=1_000, description="The number of final lines to skip. 0 keeps every line."
    )
    sheet: str | None = Field(
        default=None, description="A workbook's sheet, by default the first visible one, or an archive's file."
    )
