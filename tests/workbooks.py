"""Excel files, as a real writer saves them."""

import io

import xlsxwriter


def workbook(sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"strings_to_formulas": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()
