//! Parameters and rows as they pass to and from an adapter: integers, texts and tables of them.

use std::borrow::Cow;

use compact_str::CompactString;
use serde::ser::{Serialize, SerializeSeq, Serializer};

use crate::store::{Result, StoreError};

pub enum Param<'a> {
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
}

impl Table<'_> {
    pub fn json(&self) -> String {
        let rows: Vec<_> = (0..self.rows).map(|index| JsonRow { columns: &self.columns, index }).collect();
        serde_json::to_string(&rows).expect("integers and texts always serialize")
    }
}

struct JsonRow<'a> {
    columns: &'a [Column<'a>],
    index: usize,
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
        cells.end()
    }
}

#[derive(Debug)]
pub enum Cell {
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
pub struct Reply {
    pub rows: Vec<Row>,
    /// The rows that a lone INSERT, UPDATE or DELETE matched.
    pub affected: u64,
}

/// A row's cells, taken from left to right.
pub type Row = std::vec::IntoIter<Cell>;
