//! Parameters and rows as they pass to and from an adapter: integers, texts and tables of them.

use std::borrow::Cow;
use std::ops::Range;

use compact_str::CompactString;
use serde::ser::{Serialize, SerializeSeq, Serializer};

pub enum Param<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    /// An array for each column on PostgreSQL, one JSON array of rows elsewhere.
    Table(Table<'a>),
    /// On PostgreSQL, the outer table, then [`NestedTable::outer_positions`], then the inner table.
    Nested(NestedTable<'a>),
}

impl From<i64> for Param<'_> {
    fn from(number: i64) -> Self {
        Self::Int(Some(number))
    }
}

impl From<usize> for Param<'_> {
    fn from(count: usize) -> Self {
        Self::Int(Some(count as i64))
    }
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

pub enum Column<'a> {
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<Cow<'a, str>>>),
}

pub struct Table<'a> {
    pub rows: usize,
    pub columns: Vec<Column<'a>>,
    /// Whether it has at most one row, which PostgreSQL is to take as scalars.
    pub is_scalar: bool,
}

/// A table whose rows each have some rows of another.
pub struct NestedTable<'a> {
    pub outer: Table<'a>,
    /// The first outer row's rows, then the second's, and so on.
    pub inner: Table<'a>,
    /// How many inner rows each outer row has.
    pub sizes: Vec<usize>,
}

impl Column<'_> {
    fn is_null(&self, row: usize) -> bool {
        match self {
            Self::Ints(ints) => ints[row].is_none(),
            Self::Texts(texts) => texts[row].is_none(),
        }
    }
}

impl Table<'_> {
    /// An array of rows. A row ends at its last value, since SQL reads what is missing as NULL.
    pub fn json(&self) -> String {
        to_json(&self.json_rows(0..self.rows))
    }

    fn json_rows(&self, rows: Range<usize>) -> Vec<JsonRow<'_>> {
        let json_row = |index| {
            let width = self.columns.iter().rposition(|column| !column.is_null(index)).map_or(0, |last| last + 1);
            JsonRow { columns: &self.columns[..width], index, inner: None }
        };
        rows.map(json_row).collect()
    }
}

impl NestedTable<'_> {
    /// An array of the outer rows, each with the array of its inner rows as one more cell.
    pub fn json(&self) -> String {
        let mut rows = vec![];
        let mut start = 0;
        for (index, size) in self.sizes.iter().enumerate() {
            let inner = self.inner.json_rows(start..start + size);
            rows.push(JsonRow { columns: &self.outer.columns, index, inner: Some(inner) });
            start += size;
        }
        to_json(&rows)
    }

    /// For each inner row, the position of its outer row, from 1. Empty if that goes without saying.
    pub fn outer_positions(&self) -> Vec<i64> {
        if self.outer.is_scalar {
            return vec![];
        }
        (1..).zip(&self.sizes).flat_map(|(position, size)| std::iter::repeat_n(position, *size)).collect()
    }
}

fn to_json(rows: &[JsonRow]) -> String {
    serde_json::to_string(rows).expect("integers and texts always serialize")
}

struct JsonRow<'a> {
    columns: &'a [Column<'a>],
    index: usize,
    inner: Option<Vec<JsonRow<'a>>>,
}

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut cells = serializer.serialize_seq(None)?;
        for column in self.columns {
            match column {
                Column::Ints(ints) => cells.serialize_element(&ints[self.index])?,
                Column::Texts(texts) => cells.serialize_element(&texts[self.index])?,
            }
        }
        if let Some(inner) = &self.inner {
            cells.serialize_element(inner)?;
        }
        cells.end()
    }
}

#[derive(Debug)]
pub enum Cell {
    Null,
    Int(i64),
    Text(CompactString),
    /// Of a type that hotrow never writes, or not UTF-8. It fails whoever decodes it, and no other row's reader.
    Unreadable,
}

impl Cell {
    pub fn utf8(bytes: &[u8]) -> Self {
        CompactString::from_utf8(bytes).map_or(Self::Unreadable, Self::Text)
    }
}

#[derive(Default)]
pub struct Reply {
    pub rows: Vec<Row>,
    /// The rows that a lone INSERT, UPDATE or DELETE matched.
    pub affected: u64,
}

/// A row's cells, taken from left to right.
pub type Row = std::vec::IntoIter<Cell>;
