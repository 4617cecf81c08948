//! Reads a whole file into rows, or into a list of everything that is wrong with it.

use std::fmt;

use csv::StringRecord;
use foldhash::HashMap;
use serde::Serialize;

use super::columns::{self, ID, RowValues, STOCK, SheetColumn};
use crate::domain::{ItemId, Patch, Stock, StoreName};

pub const FILE_BYTES_MAX: u64 = 256 << 20;
const ROWS_MAX: usize = 1_000_000;
/// How far down a title and its notes may push the header.
const HEADER_ROWS_MAX: usize = 50;
/// Appended to the file. If it does not come back as a row of its own, a quote was left open.
const END_MARK: &str = "\u{1a}";

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// As a spreadsheet numbers them.
    pub row: usize,
    pub column: Option<String>,
    pub reason: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.column {
            Some(column) => write!(formatter, "row {}, column {column}: {}", self.row, self.reason),
            None => write!(formatter, "row {}: {}", self.row, self.reason),
        }
    }
}

pub(super) struct Line {
    pub row: usize,
    pub id: ItemId,
    pub stock: Option<Stock>,
    pub store: Option<StoreName>,
    /// A column that the file lacks is kept, and a blank cell clears.
    pub patch: Patch,
    /// For a row that ends early, what the cells that it does have would change.
    pub patch_of_short_row: Option<Box<Patch>>,
}

/// The rows without a fault, and the faults of the others.
#[derive(Default)]
pub struct Sheet {
    pub(super) lines: Vec<Line>,
    pub(super) faults: Vec<Fault>,
}

impl Sheet {
    pub fn read(bytes: &[u8]) -> Self {
        let mut sheet = Self::default();
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed {
            let well_formed = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            let row = 1 + well_formed.matches('\n').count();
            sheet.fault(row, None, "the file is not UTF-8 text; save it as \"CSV UTF-8\"");
            return sheet;
        }
        let text = format!("{text}\n{END_MARK}");
        let Some((delimiter, header_row, header)) = find_header(&text) else {
            sheet.fault(1, None, format!("found no header with an `id` column; the columns are {}", column_names()));
            return sheet;
        };
        let headings = sheet.read_header(header_row, &header);
        let records = rows(&text, delimiter).filter(|(row, _)| *row > header_row);
        sheet.read_rows(records, &headings, delimiter);
        sheet
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn fault(&mut self, row: usize, column: Option<&str>, reason: impl Into<String>) {
        self.faults.push(Fault { row, column: column.map(Into::into), reason: reason.into() });
    }

    fn read_header(&mut self, row: usize, header: &StringRecord) -> Vec<Heading> {
        let mut headings: Vec<Heading> = vec![];
        for name in header.iter().map(str::trim) {
            let heading = match columns::named(name) {
                None if name.is_empty() => Heading::Blank,
                None => {
                    self.fault(row, Some(&quoted(name)), format!("is not one of {}", column_names()));
                    Heading::Faulty
                }
                Some(column) if headings.iter().any(|earlier| earlier.is(column.name)) => {
                    self.fault(row, Some(&quoted(name)), "stands twice");
                    Heading::Faulty
                }
                Some(column) => Heading::Known(column),
            };
            headings.push(heading);
        }
        headings
    }

    fn read_rows(&mut self, records: impl Iterator<Item = (usize, StringRecord)>, headings: &[Heading], delimiter: u8) {
        let mut rows_by_id = HashMap::default();
        let mut records = records.peekable();
        while let Some((row, record)) = records.next() {
            let is_last = records.peek().is_none();
            if is_last {
                if record.as_slice() != END_MARK {
                    self.fault(row, None, "a quote is opened here and never closed");
                }
                return;
            }
            if self.lines.len() + self.faults.len() >= ROWS_MAX {
                self.fault(row, None, format!("a file may have {ROWS_MAX} rows; split it here"));
                return;
            }
            if holds_further_rows(&record, headings, delimiter) {
                self.fault(row, None, "a quoted cell here holds what looks like further rows; check for a stray quote");
                continue;
            }
            let Some(line) = self.read_row(row, headings, &record) else { continue };
            let first_row = *rows_by_id.entry(line.id.clone()).or_insert(row);
            if first_row == row {
                self.lines.push(line);
            } else {
                self.fault(row, Some(ID), format!("{:?} is also in row {first_row}", line.id.as_str()));
            }
        }
    }

    /// `None` if the row is empty or has a fault.
    fn read_row(&mut self, row: usize, headings: &[Heading], record: &StringRecord) -> Option<Line> {
        if record.as_slice().trim().is_empty() {
            return None;
        }
        let faults_before = self.faults.len();
        let mut values = RowValues::default();
        let mut patch_of_short_row = None;
        // A spreadsheet may leave out a row's last empty cells.
        for index in 0..headings.len().max(record.len()) {
            if index == record.len() {
                patch_of_short_row = Some(Box::new(values.patch.clone()));
            }
            let cell = record.get(index).unwrap_or_default();
            match headings.get(index).unwrap_or(&Heading::Blank) {
                Heading::Known(column) => {
                    if let Err(reason) = (column.read)(cell, &mut values) {
                        self.fault(row, Some(column.name), format!("{} {reason}", quoted(cell)));
                    }
                }
                Heading::Blank if !cell.trim().is_empty() => {
                    let reason =
                        format!("{} is under no heading; a cell that holds the separator needs quotes", quoted(cell));
                    self.fault(row, Some(&(index + 1).to_string()), reason);
                }
                Heading::Blank | Heading::Faulty => {}
            }
        }
        if self.faults.len() > faults_before {
            return None;
        }
        let RowValues { id, stock, store, patch } = values;
        Some(Line { row, id: id?, stock, store, patch, patch_of_short_row })
    }
}

enum Heading {
    Known(&'static SheetColumn),
    Blank,
    Faulty,
}

impl Heading {
    fn is(&self, name: &str) -> bool {
        matches!(self, Self::Known(column) if column.name == name)
    }
}

/// Two stray quotes make one valid cell of the rows between them.
fn holds_further_rows(record: &StringRecord, headings: &[Heading], delimiter: u8) -> bool {
    let Some(stock) = headings.iter().position(|heading| heading.is(STOCK)) else { return false };
    let looks_like_a_row = |line: &str| {
        let cells: Vec<_> = line.split(char::from(delimiter)).collect();
        cells.len() == headings.len() && cells[stock].trim().parse::<u64>().is_ok()
    };
    record.iter().flat_map(|cell| cell.lines().skip(1)).any(looks_like_a_row)
}

/// With control characters escaped, since this goes to a terminal.
fn quoted(cell: &str) -> String {
    let shown: String = cell.chars().take(40).collect();
    format!("{shown:?}{}", if shown.len() < cell.len() { "..." } else { "" })
}

fn column_names() -> String {
    columns::names().join(", ")
}

/// The first row that names `id` and another column or, failing that, `id` alone. With it come the
/// delimiter that it was split at, and its number.
fn find_header(text: &str) -> Option<(u8, usize, StringRecord)> {
    let candidates = b",;\t".iter().flat_map(|&delimiter| {
        rows(text, delimiter).take(HEADER_ROWS_MAX).map(move |(row, record)| (delimiter, row, record))
    });
    let has_id = |record: &StringRecord| record.iter().filter_map(columns::named).any(|column| column.name == ID);
    candidates.filter(|(_, _, record)| has_id(record)).min_by_key(|(_, row, record)| {
        let has_id_alone = record.iter().filter_map(columns::named).count() == 1;
        (has_id_alone, *row)
    })
}

/// The records with their row numbers. The reader passes over empty lines, and a spreadsheet counts them.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // Text in memory, with any number of cells, leaves the reader nothing to fail on.
    reader.into_records().map_while(Result::ok).scan(0, move |row, record| {
        let start = record.position().map_or(0, |position| position.byte() as usize);
        *row += 1 + empty_lines_at(text, start);
        Some((*row, record))
    })
}

fn empty_lines_at(text: &str, start: usize) -> usize {
    let (before, rest) = text.split_at(start);
    let length = rest.len() - rest.trim_start_matches(['\r', '\n']).len();
    let mut line_ends = &rest[..length];
    // The reader ends a record in the middle of a CRLF.
    if before.ends_with('\r') {
        line_ends = line_ends.strip_prefix('\n').unwrap_or(line_ends);
    }
    line_ends.replace("\r\n", "\n").len()
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn any_file_gives_distinct_items_and_printable_faults(
            header in "|\u{feff}id,stock,price\n|id;title;ends_at;public\r\n|note\r\rid\tstock\r",
            rows in fuzz::jumble(&["a", "b,1", ",", ";", "\t", "\"", "\n", "\r", "\u{1a}", "1.000", "'=", "é", "\u{1b}"]),
            last_byte in prop::option::weighted(0.1, any::<u8>()),
        ) {
            let bytes: Vec<_> = (header + &rows).bytes().chain(last_byte).collect();
            let Sheet { lines, faults } = Sheet::read(&bytes);
            let ids: foldhash::HashSet<_> = lines.iter().map(|line| &line.id).collect();
            prop_assert_eq!(ids.len(), lines.len());
            prop_assert!(lines.is_sorted_by(|above, below| above.row < below.row));
            let rows_max = 1 + bytes.iter().filter(|byte| b"\r\n".contains(byte)).count();
            for fault in faults {
                prop_assert!(fault.row <= rows_max && !fault.to_string().contains(char::is_control), "{:?}", fault);
            }
        }
    }
}
