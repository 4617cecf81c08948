//! How a value becomes cells, and cells become a value.

use std::borrow::Cow;

use compact_str::CompactString;

use crate::store::driver::{Cell, Column, Param, Reply, Row, Table};
use crate::store::{Result, StoreError};

/// A value that takes one column, or several that stand side by side.
pub trait Stored: Sized {
    /// How many columns it takes.
    fn width() -> usize {
        1
    }

    /// The columns' names. A value of one column is named after the `field` that holds it.
    fn names(field: &'static str) -> Vec<&'static str> {
        vec![field]
    }

    fn decode(row: &mut Row) -> Result<Self>;

    /// Adds its columns to the table, with a cell for each of `values`.
    fn encode<'a>(values: impl Values<'a, Self>, table: &mut Table<'a>)
    where
        Self: 'a;
}

/// One value, or NULL, for each row of a table.
pub trait Values<'a, T: 'a>: Iterator<Item = Option<&'a T>> + Clone {}

impl<'a, T: 'a, Iter: Iterator<Item = Option<&'a T>> + Clone> Values<'a, T> for Iter {}

/// Declares the columns of a struct, in their order in the table. A column has its field's name,
/// unless `as` gives another. The fields after `without` are in other tables, and start empty.
macro_rules! columns {
    ($type:ty { $($field:ident $(as $name:literal)?),+ $(,)? } $(without { $($other:ident),+ })?) => {
        impl $crate::store::rows::Stored for $type {
            fn width() -> usize {
                0 $(+ $crate::store::rows::width_of(|this: &Self| &this.$field))+
            }

            fn names(_: &'static str) -> Vec<&'static str> {
                [$($crate::store::rows::names_of(|this: &Self| &this.$field, columns!(@name $field $($name)?))),+].concat()
            }

            fn decode(row: &mut $crate::store::driver::Row) -> $crate::store::Result<Self> {
                Ok(Self { $($field: $crate::store::rows::Stored::decode(row)?,)+ $($($other: Default::default(),)+)? })
            }

            fn encode<'a>(values: impl $crate::store::rows::Values<'a, Self>, table: &mut $crate::store::driver::Table<'a>) {
                $($crate::store::rows::Stored::encode(values.clone().map(|this| Some(&this?.$field)), table);)+
            }
        }
    };
    (@name $field:ident) => { stringify!($field) };
    (@name $field:ident $name:literal) => { $name };
}

pub(crate) use columns;

/// The unused function is how [`columns`] learns a field's type.
pub fn width_of<Whole, Field: Stored>(_: fn(&Whole) -> &Field) -> usize {
    Field::width()
}

pub fn names_of<Whole, Field: Stored>(_: fn(&Whole) -> &Field, field: &'static str) -> Vec<&'static str> {
    Field::names(field)
}

impl Stored for i64 {
    fn decode(row: &mut Row) -> Result<Self> {
        match row.next() {
            Some(Cell::Int(number)) => Ok(number),
            other => Err(StoreError::Corrupt(format!("expected an integer, found {other:?}"))),
        }
    }

    fn encode<'a>(values: impl Values<'a, Self>, table: &mut Table<'a>) {
        encode_ints(values, |number| *number, table);
    }
}

impl Stored for CompactString {
    fn decode(row: &mut Row) -> Result<Self> {
        match row.next() {
            Some(Cell::Text(text)) => Ok(text),
            other => Err(StoreError::Corrupt(format!("expected a text, found {other:?}"))),
        }
    }

    fn encode<'a>(values: impl Values<'a, Self>, table: &mut Table<'a>) {
        encode_texts(values, |text| text.as_str().into(), table);
    }
}

/// A value is missing if its first column is NULL.
impl<T: Stored> Stored for Option<T> {
    fn width() -> usize {
        T::width()
    }

    fn names(field: &'static str) -> Vec<&'static str> {
        T::names(field)
    }

    fn decode(row: &mut Row) -> Result<Self> {
        if matches!(row.as_slice(), [Cell::Null, ..]) {
            row.take(T::width()).for_each(drop);
            return Ok(None);
        }
        T::decode(row).map(Some)
    }

    fn encode<'a>(values: impl Values<'a, Self>, table: &mut Table<'a>)
    where
        T: 'a,
    {
        T::encode(values.map(|value| value?.as_ref()), table);
    }
}

pub fn encode_ints<'a, T: 'a>(values: impl Values<'a, T>, int: impl Fn(&T) -> i64, table: &mut Table<'a>) {
    table.columns.push(Column::Ints(values.map(|value| value.map(&int)).collect()));
}

pub fn encode_texts<'a, T: 'a>(
    values: impl Values<'a, T>,
    text: impl Fn(&'a T) -> Cow<'a, str>,
    table: &mut Table<'a>,
) {
    table.columns.push(Column::Texts(values.map(|value| value.map(&text)).collect()));
}

impl Reply {
    pub fn all<T: Stored>(self) -> Result<Vec<T>> {
        self.rows.into_iter().map(|mut row| T::decode(&mut row)).collect()
    }

    pub fn one<T: Stored>(self) -> Result<T> {
        self.all()?.pop().ok_or_else(|| StoreError::Corrupt("a row is missing".into()))
    }
}

/// Builds a statement's table parameter from records, a column at a time.
pub struct TableBuilder<'a, Record> {
    records: &'a [Record],
    table: Table<'a>,
}

impl<'a, Record> TableBuilder<'a, Record> {
    pub fn of(records: &'a [Record]) -> Self {
        Self { records, table: Table { rows: records.len(), columns: Vec::with_capacity(16), is_scalar: false } }
    }

    /// Adds all the columns of a part of the record.
    pub fn with<Part: Stored + 'a>(mut self, part: impl Fn(&'a Record) -> &'a Part) -> Self {
        Part::encode(self.records.iter().map(|record| Some(part(record))), &mut self.table);
        self
    }

    /// Adds a column that is computed.
    pub fn int<Int: Into<Option<i64>>>(mut self, int: impl Fn(&'a Record) -> Int) -> Self {
        self.table.columns.push(Column::Ints(self.records.iter().map(|record| int(record).into()).collect()));
        self
    }

    pub fn scalar_if(mut self, is_scalar: bool) -> Self {
        self.table.is_scalar = is_scalar;
        self
    }

    pub fn table(self) -> Table<'a> {
        self.table
    }

    pub fn param(self) -> Param<'a> {
        Param::Table(self.table)
    }

    /// For tables that are rare or small, where one parameter is worth more than PostgreSQL's arrays.
    pub fn json(self) -> String {
        self.table.json()
    }
}
