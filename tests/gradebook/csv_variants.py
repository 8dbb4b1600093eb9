"""Encodes comma-separated text in each variant that the sheet reader must accept."""

CSV_ENCODERS = {
    "utf8": lambda text: text.encode(),
    "utf8_bom_crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16_tab_delimited": lambda text: text.replace(",", "\t").encode("utf-16"),
    "semicolon_delimited_decimal_comma": lambda text: (
        text.replace(",", ";").replace("2.5", "2,5").encode()
    ),
    "sep_directive": lambda text: ("sep=;\n" + text.replace(",", ";")).encode(),
    "uppercase_header": lambda text: (
        text.split("\n")[0].upper() + text[text.index("\n") :]
    ).encode(),
    "title_and_blank_rows": lambda text: (
        "Class list, autumn\n\n" + text.replace("\n", "\n,,\n")
    ).encode(),
    "markdown_code_fence": lambda text: f"```csv\n{text}```\n".encode(),
    "scientific_notation": lambda text: text.replace("2.5", "2.5E+00").encode(),
    "fullwidth_digits": lambda text: text.replace("2.5", "２．５").encode(),
    "comment_column_alias": lambda text: text.replace("comment", "Feedback").encode(),
    "space_padded_cells": lambda text: text.replace(",", " , ").encode(),
}
