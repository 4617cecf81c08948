//! Parameters and rows as they pass between the store and an adapter: integers, texts and tables of them.

use compact_str::CompactString;
use serde::ser::{Serialize, Serializer};

use super::{Result, StoreError};

pub(super) enum Param<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    /// An array for each column on PostgreSQL, one JSON array of rows elsewhere.
    Table(Table<'a>),
}

impl From<i64> for Param<'_> {
    fn from(number: i64) -> Self {
        Self::Int(Some(number))
    }
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

pub(super) enum Column<'a> {
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<&'a str>>),
}

pub(super) struct Table<'a> {
    rows: usize,
    pub columns: Vec<Column<'a>>,
}

/// Builds a [`Table`] from records, a column at a time.
pub(super) struct Columns<'a, Record> {
    records: &'a [Record],
    table: Table<'a>,
}

impl<'a, Record> Columns<'a, Record> {
    pub fn of(records: &'a [Record]) -> Self {
        Self { records, table: Table { rows: records.len(), columns: Vec::with_capacity(16) } }
    }

    pub fn int<Cell: Into<Option<i64>>>(mut self, cell: impl Fn(&'a Record) -> Cell) -> Self {
        self.table.columns.push(Column::Ints(self.records.iter().map(|record| cell(record).into()).collect()));
        self
    }

    pub fn text<Cell: Into<Option<&'a str>>>(mut self, cell: impl Fn(&'a Record) -> Cell) -> Self {
        self.table.columns.push(Column::Texts(self.records.iter().map(|record| cell(record).into()).collect()));
        self
    }

    pub fn param(self) -> Param<'a> {
        Param::Table(self.table)
    }

    /// For tables that are rare or small, where one parameter is worth more than PostgreSQL's arrays.
    pub fn json(self) -> String {
        self.table.json()
    }
}

impl Table<'_> {
    pub fn json(&self) -> String {
        struct Line<'a>(&'a [Column<'a>], usize);
        impl Serialize for Line<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeSeq;
                let mut cells = serializer.serialize_seq(None)?;
                for column in self.0 {
                    match column {
                        Column::Ints(ints) => cells.serialize_element(&ints[self.1])?,
                        Column::Texts(texts) => cells.serialize_element(&texts[self.1])?,
                    }
                }
                cells.end()
            }
        }
        let lines: Vec<_> = (0..self.rows).map(|row| Line(&self.columns, row)).collect();
        serde_json::to_string(&lines).expect("integers and texts always serialize")
    }
}

#[derive(Debug)]
pub(super) enum Cell {
    Null,
    Int(i64),
    Text(CompactString),
}

impl Cell {
    pub fn utf8(bytes: &[u8]) -> Result<Self> {
        CompactString::from_utf8(bytes).map(Self::Text).map_err(|error| StoreError::Corrupt(error.to_string()))
    }
}

#[derive(Default)]
pub(super) struct Reply {
    pub rows: Vec<Row>,
    /// The rows that a lone INSERT, UPDATE or DELETE matched.
    pub affected: u64,
}

impl Reply {
    pub fn only(mut self) -> Result<Row> {
        self.rows.pop().ok_or_else(|| StoreError::Corrupt("a row is missing".into()))
    }

    pub fn all<T: Decode>(self) -> Result<Vec<T>> {
        self.rows.into_iter().map(|mut row| row.get()).collect()
    }
}

/// Read from left to right.
pub(super) struct Row(std::vec::IntoIter<Cell>);

impl Row {
    pub fn new(cells: Vec<Cell>) -> Self {
        Self(cells.into_iter())
    }

    pub fn get<T: Decode>(&mut self) -> Result<T> {
        T::decode(self)
    }

    pub fn skip(&mut self, cells: usize) -> &mut Self {
        self.0.by_ref().take(cells).for_each(drop);
        self
    }
}

/// A value that one cell or several in a row make.
pub(super) trait Decode: Sized {
    fn decode(row: &mut Row) -> Result<Self>;
}

impl Decode for i64 {
    fn decode(row: &mut Row) -> Result<Self> {
        match row.0.next() {
            Some(Cell::Int(number)) => Ok(number),
            other => Err(StoreError::Corrupt(format!("expected an integer, found {other:?}"))),
        }
    }
}

impl Decode for CompactString {
    fn decode(row: &mut Row) -> Result<Self> {
        match row.0.next() {
            Some(Cell::Text(text)) => Ok(text),
            other => Err(StoreError::Corrupt(format!("expected a text, found {other:?}"))),
        }
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(row: &mut Row) -> Result<Self> {
        if matches!(row.0.as_slice(), [Cell::Null, ..]) {
            row.skip(1);
            return Ok(None);
        }
        row.get().map(Some)
    }
}
