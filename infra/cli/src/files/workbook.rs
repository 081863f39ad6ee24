//! Reads an `.xlsx` workbook. Each cell becomes the text that it would have in CSV.

use std::collections::BTreeMap;
use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use calamine::{DataRef, Dimensions, Reader, SheetType, Xlsx};
use csv::ByteRecord;
use zip::ZipArchive;

use crate::files::columns;
use crate::files::columns::Columns;
use crate::files::row_file::RowFile;
use crate::files::rows::{MAX_BYTES, MAX_TITLE_ROWS};
use crate::files::table::TableBuilder;

/// The smallest number that may have lost digits, since a spreadsheet keeps only 15.
const FIRST_ROUNDED_NUMBER: f64 = 1e15;
/// The number of columns that Excel has.
const MAX_COLUMNS: u32 = 16_384;
const UNREADABLE: &str = "it is no .xlsx workbook, or is damaged; save it as one, or save the sheet as CSV";

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

struct SheetRow {
    /// The row's number as the spreadsheet shows it, from 1.
    number: u64,
    cells: ByteRecord,
    /// Whether a cell has a formula but no value. A program that writes formulas may leave them to be worked out when
    /// the workbook is opened.
    lacks_a_result: bool,
}

/// Reads the sheet named `wanted`, or else the one sheet whose header has the required columns.
pub(crate) fn read(bytes: &[u8], wanted: Option<&str>, ignored_columns: &[String]) -> Result<RowFile> {
    check_unpacked_size(bytes)?;
    let mut workbook = Workbook::new(Cursor::new(bytes)).context(UNREADABLE)?;
    let (sheet, header) = find_header(&mut workbook, wanted)?;
    let columns = Columns::from_header(&header.cells, ignored_columns)?;
    let mut table = TableBuilder::new("row", header.cells, columns);

    let merged = workbook.merge_cells_by_sheet_name(&sheet).context(UNREADABLE)?;
    visit_rows(&mut workbook, &sheet, merged, |row| {
        if row.number <= header.number {
            return Ok(true);
        }
        if row.lacks_a_result {
            table.refuse(row.number, "has a formula without a result; open the workbook, and save it again");
        } else {
            table.push(row.number, &row.cells)?;
        }
        Ok(true)
    })?;
    Ok(table.finish())
}

fn check_unpacked_size(bytes: &[u8]) -> Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).context(UNREADABLE)?;
    let mut unpacked = 0_u64;
    for index in 0..archive.len() {
        unpacked = unpacked.saturating_add(archive.by_index_raw(index).context(UNREADABLE)?.size());
    }
    ensure!(unpacked <= MAX_BYTES as u64, "it is over 256 MiB once unpacked; save the sheet as CSV");
    Ok(())
}

/// Returns the name of the sheet to read, and its header.
fn find_header(workbook: &mut Workbook<'_>, wanted: Option<&str>) -> Result<(String, SheetRow)> {
    let worksheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let sheets: Vec<String> = worksheets.map(|sheet| sheet.name.clone()).collect();
    let is_wanted =
        |sheet: &&String| wanted.is_none_or(|wanted| sheet.trim().to_lowercase() == wanted.trim().to_lowercase());
    ensure!(sheets.iter().any(|sheet| is_wanted(&sheet)), "it has no such sheet, but only {sheets:?}");

    let mut found = Vec::new();
    let mut near_miss = None;
    for sheet in sheets.iter().filter(is_wanted) {
        let mut rows_left = MAX_TITLE_ROWS;
        visit_rows(workbook, sheet, Vec::new(), |row| {
            match columns::missing_required(&row.cells)[..] {
                [] => {
                    found.push((sheet.clone(), row));
                    return Ok(false);
                }
                [name] => _ = near_miss.get_or_insert((format!("row {} of the sheet {sheet:?}", row.number), name)),
                _ => {}
            }
            rows_left -= 1;
            Ok(rows_left > 0)
        })?;
    }

    if found.len() > 1 {
        let sheets = Vec::from_iter(found.iter().map(|(sheet, _)| sheet));
        bail!("the sheets {sheets:?} all hold subscriptions; choose one with --sheet NAME");
    }
    found.pop().with_context(|| columns::missing_header_message(near_miss))
}

/// Calls `visit` with each row that is not empty, until it returns false. A cell that is `merged` with those below it
/// counts for each of their rows.
fn visit_rows(
    workbook: &mut Workbook<'_>,
    sheet: &str,
    merged: Vec<Dimensions>,
    mut visit: impl FnMut(SheetRow) -> Result<bool>,
) -> Result<()> {
    // The last row of each merged area, by the row and column of its first cell.
    let last_rows: BTreeMap<(u32, u32), u32> = merged.into_iter().map(|area| (area.start, area.end.0)).collect();
    // By column: the text of a merged cell, and its last row.
    let mut carried: BTreeMap<u32, (String, u32)> = BTreeMap::new();

    let mut reader = workbook.worksheet_cells_reader(sheet).context(UNREADABLE)?;
    let mut next = reader.next_cell_with_formula().context(UNREADABLE)?;
    while let Some(row_index) = next.as_ref().map(|cell| cell.pos.0) {
        carried.retain(|_, (_, last_row)| row_index <= *last_row);
        let mut texts: BTreeMap<u32, String> =
            carried.iter().map(|(column, (text, _))| (*column, text.clone())).collect();
        let mut lacks_a_result = false;
        while let Some(cell) = next.take_if(|cell| cell.pos.0 == row_index) {
            let (_, column) = cell.pos;
            ensure!(column < MAX_COLUMNS, UNREADABLE);
            lacks_a_result |= cell.formula.is_some() && cell.value == DataRef::Empty;
            let text = text_of(cell.value);
            if let Some(last_row) = last_rows.get(&cell.pos) {
                carried.insert(column, (text.clone(), *last_row));
            }
            if !text.is_empty() {
                texts.insert(column, text);
            }
            next = reader.next_cell_with_formula().context(UNREADABLE)?;
        }

        let width = texts.last_key_value().map_or(0, |(column, _)| column + 1);
        if width == 0 && !lacks_a_result {
            continue;
        }
        let cells = (0..width).map(|column| texts.get(&column).map_or("", String::as_str)).collect();
        let wants_more = visit(SheetRow { number: u64::from(row_index) + 1, cells, lacks_a_result })?;
        if !wants_more {
            break;
        }
    }
    Ok(())
}

fn text_of(value: DataRef<'_>) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.replace("\r\n", "\n"),
        DataRef::SharedString(text) => text.replace("\r\n", "\n"),
        DataRef::Int(number) => number.to_string(),
        // Such a number is written with an exponent, so that a column of ids or secrets refuses it.
        DataRef::Float(number) if number.abs() >= FIRST_ROUNDED_NUMBER => format!("{number:E}").replace('E', "E+"),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        // The space keeps the text from passing for an id, in case the spreadsheet took an id such as 2026-01 for a
        // date.
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
        DataRef::Error(error) => error.to_string(),
    }
}
