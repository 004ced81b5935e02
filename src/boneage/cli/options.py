"""Options that several commands share. One that is left out falls back on the settings."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A TOML file of settings.")]
DataDir = Annotated[
    Path | None, Option("--data-dir", metavar="DIR", help="Where images and results are kept.")
]
Destinations = Annotated[
    list[str] | None,
    Option("--destination", metavar="AET@HOST:PORT", help="Where results go. May be repeated."),
]
Method = Annotated[str | None, Option("--method", metavar="NAME", help="A shipped method.")]
Model = Annotated[Path | None, Option("--model", metavar="DIR", help="A model bundle of your own.")]
Device = Annotated[str | None, Option("--device", help="cpu, cuda or cuda:N.")]
Workers = Annotated[int | None, Option("--workers", metavar="N", help="Worker processes.")]
Json = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
Sex = Annotated[str | None, Option("--sex", metavar="M|F", help="Overrides the header.")]
BirthDate = Annotated[
    str | None, Option("--birth-date", metavar="YYYY-MM-DD", help="Overrides the header.")
]
StudyDate = Annotated[
    str | None, Option("--study-date", metavar="YYYY-MM-DD", help="Overrides the header.")
]
Height = Annotated[
    str | None, Option("--height-cm", metavar="N", help="For adult height; overrides the header.")
]
AgeMonths = Annotated[
    str | None, Option("--age-months", metavar="N", help="The child's age, in place of dates.")
]
Weight = Annotated[
    str | None, Option("--weight-kg", metavar="N", help="For adult height; overrides the header.")
]
Mother = Annotated[str | None, Option("--mother-cm", metavar="N", help="The mother's height.")]
Father = Annotated[str | None, Option("--father-cm", metavar="N", help="The father's height.")]
Csv = Annotated[
    Path | None,
    Option(
        "--csv",
        "--results",
        metavar="FILE",
        help="Also write a table; in Excel's format if it ends in .xlsx.",
    ),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="NAME=HEADING",
        help='What a column holds, as in "height_cm=Stature". May be repeated.',
    ),
]
Sheet = Annotated[str | None, Option("--sheet", metavar="NAME", help="The workbook's sheet.")]
