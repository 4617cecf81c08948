//! Reads a whole file into rows, or into a list of everything that is wrong with it.

use std::fmt;

use csv::StringRecord;
use foldhash::HashMap;
use serde::Serialize;
use strum::VariantArray;

use super::{Column, cells};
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
    pub written: Option<Box<Patch>>,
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
            let row =
                1 + text.chars().take_while(|it| *it != char::REPLACEMENT_CHARACTER).filter(|it| *it == '\n').count();
            sheet.fault(row, None, "the file is not UTF-8 text; save it as \"CSV UTF-8\"");
            return sheet;
        }
        let text = format!("{text}\n{END_MARK}");
        let Some((delimiter, header_row, header)) = find_header(&text) else {
            sheet.fault(1, None, format!("found no header with an `id` column; the columns are {}", column_names()));
            return sheet;
        };
        let columns = sheet.read_header(header_row, &header);

        let (mut rows_by_id, mut records) =
            (HashMap::default(), rows(&text, delimiter).filter(|(row, _)| *row > header_row).peekable());
        while let Some((row, record)) = records.next() {
            if records.peek().is_none() {
                if record.as_slice() != END_MARK {
                    sheet.fault(row, None, "a quote is opened here and never closed");
                }
            } else if sheet.lines.len() + sheet.faults.len() >= ROWS_MAX {
                sheet.fault(row, None, format!("a file may have {ROWS_MAX} rows; split it here"));
                break;
            } else if swallows_rows(&record, &columns, delimiter) {
                sheet.fault(
                    row,
                    None,
                    "a quoted cell here holds what looks like further rows; check for a stray quote",
                );
            } else if let Some(line) = sheet.read_row(row, &columns, &record) {
                match *rows_by_id.entry(line.id.clone()).or_insert(row) {
                    first if first == row => sheet.lines.push(line),
                    first => sheet.fault(row, Some("id"), format!("{:?} is also in row {first}", line.id.as_str())),
                }
            }
        }
        sheet
    }

    pub(super) fn fault(&mut self, row: usize, column: Option<&str>, reason: impl Into<String>) {
        self.faults.push(Fault { row, column: column.map(Into::into), reason: reason.into() });
    }

    fn read_header(&mut self, row: usize, header: &StringRecord) -> Vec<Heading> {
        let mut headings = vec![];
        for name in header.iter().map(str::trim) {
            let heading = match column_named(name) {
                _ if name.is_empty() => Heading::Blank,
                Some(column) if !headings.contains(&Heading::Known(column)) => Heading::Known(column),
                known => {
                    let reason =
                        known.map_or_else(|| format!("is not one of {}", column_names()), |_| "stands twice".into());
                    self.fault(row, Some(&quoted(name)), reason);
                    Heading::Faulty
                }
            };
            headings.push(heading);
        }
        headings
    }

    fn read_row(&mut self, row: usize, headings: &[Heading], record: &StringRecord) -> Option<Line> {
        if record.as_slice().trim().is_empty() {
            return None;
        }
        let (mut id, mut stock, mut store, mut patch, faults_before) =
            (None, None, None, Patch::default(), self.faults.len());
        let mut written = None;
        // A spreadsheet may leave out a row's last empty cells.
        for index in 0..headings.len().max(record.len()) {
            if index == record.len() {
                written = Some(Box::new(patch.clone()));
            }
            let cell = record.get(index).unwrap_or_default();
            let column = match headings.get(index).unwrap_or(&Heading::Blank) {
                Heading::Known(column) => *column,
                Heading::Blank if !cell.trim().is_empty() => {
                    let reason =
                        format!("{} is under no heading; a cell that holds the separator needs quotes", quoted(cell));
                    self.fault(row, Some(&(index + 1).to_string()), reason);
                    continue;
                }
                Heading::Blank | Heading::Faulty => continue,
            };
            let read = match column {
                Column::Id => cells::id(cell).map(|it| id = Some(it)),
                Column::Stock => cells::whole_number(cell).map(|it| stock = it),
                Column::Store => cells::text(cell).map(|it| store = it),
                Column::Title => cells::text(cell).map(|it| patch.title = Some(it)),
                Column::Description => cells::text(cell).map(|it| patch.description = Some(it)),
                Column::Price => cells::minor_units(cell).map(|it| patch.price = Some(it)),
                Column::Currency => cells::text(cell).map(|it| patch.currency = Some(it)),
                Column::PerBuyerLimit => cells::whole_number(cell).map(|it| patch.per_buyer_limit = Some(it)),
                Column::StartsAt => cells::time(cell).map(|it| patch.starts_at = Some(it)),
                Column::EndsAt => cells::time(cell).map(|it| patch.ends_at = Some(it)),
                Column::HoldSeconds => cells::whole_number(cell).map(|it| patch.hold_seconds = Some(it)),
                Column::Public => cells::flag(cell).map(|it| patch.public = Some(it)),
                Column::Challenge => cells::flag(cell).map(|it| patch.challenge = Some(it)),
            };
            if let Err(reason) = read {
                self.fault(row, Some(column.into()), format!("{} {reason}", quoted(cell)));
            }
        }
        Some(Line { row, id: id.filter(|_| self.faults.len() == faults_before)?, stock, store, patch, written })
    }
}

#[derive(PartialEq, Eq)]
enum Heading {
    Known(Column),
    Blank,
    Faulty,
}

/// Two stray quotes make valid CSV of the rows between them.
fn swallows_rows(record: &StringRecord, headings: &[Heading], delimiter: u8) -> bool {
    let stock = headings.iter().position(|heading| *heading == Heading::Known(Column::Stock));
    record.iter().flat_map(|cell| cell.lines().skip(1)).any(|line| {
        let cells: Vec<_> = line.split(char::from(delimiter)).collect();
        cells.len() == headings.len() && stock.is_some_and(|stock| cells[stock].trim().parse::<u64>().is_ok())
    })
}

/// With control characters escaped, since this goes to a terminal.
fn quoted(cell: &str) -> String {
    let shown: String = cell.chars().take(40).collect();
    format!("{shown:?}{}", if shown.len() < cell.len() { "..." } else { "" })
}

fn column_named(name: &str) -> Option<Column> {
    let letters = |name: &str| name.to_lowercase().replace(|it: char| it.is_whitespace() || "_-\"".contains(it), "");
    Column::VARIANTS.iter().copied().find(|column| letters(column.into()) == letters(name))
}

fn column_names() -> String {
    Column::VARIANTS.iter().map(<&str>::from).collect::<Vec<_>>().join(", ")
}

/// The first row that names `id` and another column or, failing that, `id` alone.
fn find_header(text: &str) -> Option<(u8, usize, StringRecord)> {
    let candidates = b",;\t".iter().flat_map(|&delimiter| {
        rows(text, delimiter).take(HEADER_ROWS_MAX).map(move |(row, record)| (delimiter, row, record))
    });
    let with_id = candidates.filter(|(_, _, record)| record.iter().any(|name| column_named(name) == Some(Column::Id)));
    with_id.min_by_key(|(_, row, record)| {
        (std::cmp::Reverse(record.iter().filter_map(column_named).take(2).count()), *row)
    })
}

/// The records with their row numbers. The reader passes over empty lines, and a spreadsheet counts them.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // Text in memory, with any number of cells, leaves the reader nothing to fail on.
    reader.into_records().map_while(Result::ok).scan(0, move |row, record| {
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let gap = &text[start..text.len() - text[start..].trim_start_matches(['\r', '\n']).len()];
        let gap = gap.strip_prefix('\n').filter(|_| text[..start].ends_with('\r')).unwrap_or(gap);
        *row += 1 + gap.replace("\r\n", "\n").len();
        Some((*row, record))
    })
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
