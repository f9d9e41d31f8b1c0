//! The statement that writes a batch of rows. Each column is one parameter: an array of text.

use std::collections::BTreeMap;

use bytes::BytesMut;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use super::values::{Family, render};
use crate::sink::{Kind, Row};

/// A table's columns, each with its base type and that type's category.
///
/// A cast to a type with a length, or to a domain over one, would cut long text short. Assigning it is an error.
pub const COLUMNS: &str = "
    WITH RECURSIVE found (name, type) AS (
        SELECT attname::text, atttypid FROM pg_attribute
        WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT name, typbasetype FROM found JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT name, format_type(type, -1), typcategory::text FROM found JOIN pg_type ON oid = type WHERE typtype <> 'd'";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnConflict {
    /// The row that is there gets the new values.
    Update,
    /// The row that is there stays as it is.
    Ignore,
}

/// What the options say about the table.
pub struct Target {
    pub table: String,
    /// Each column with its field.
    pub columns: BTreeMap<String, String>,
    pub key: Vec<String>,
    pub on_conflict: OnConflict,
}

/// What the server says about the table. Its names are ready for SQL.
pub struct Catalogue {
    pub schema: String,
    pub table: String,
    /// Each column's type and its category.
    pub types: BTreeMap<String, (String, String)>,
}

pub struct Insert {
    pub sql: String,
    /// For each parameter: its cell, and its column's family.
    parameters: Vec<(usize, Family)>,
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Catalogue {
    /// A column's true name. As in SQL, one that is not there as it is spelt is looked for in lower case.
    fn column(&self, name: &str) -> Result<(&String, &(String, String)), String> {
        self.types.get_key_value(name).or_else(|| self.types.get_key_value(&name.to_lowercase())).ok_or_else(|| {
            let known = self.types.keys().cloned().collect::<Vec<_>>().join(", ");
            format!("{} has no column `{name}`, only: {known}. Name those to fill in `columns`", self.table)
        })
    }
}

impl Insert {
    /// For rows whose cells hold these fields. A column whose field they lack is left to its default.
    pub fn new(target: &Target, catalogue: &Catalogue, fields: &[String]) -> Result<Self, String> {
        let (mut names, mut values, mut key, mut updates, mut parameters) = (vec![], vec![], vec![], vec![], vec![]);
        for (column, field) in &target.columns {
            let (name, (type_name, category)) = catalogue.column(column)?;
            let Some(cell) = fields.iter().position(|other| other == field) else { continue };
            let family = match (type_name.as_str(), category.as_str()) {
                ("bytea", _) => Family::Binary,
                ("date" | "timestamp with time zone" | "timestamp without time zone", _) => Family::Time,
                (_, "A") => Family::Array,
                _ => Family::Other,
            };
            parameters.push((cell, family));
            let (name, value) = (quoted(name), format!("c{}::{type_name}", parameters.len()));
            match target.key.contains(column) {
                true => key.push((name.clone(), value.clone())),
                false => updates.push(format!("{name} = EXCLUDED.{name}")),
            }
            names.push(name);
            values.push(value);
        }
        let numbered = |prefix: &str, suffix: &str| {
            (1..=names.len()).map(|number| format!("{prefix}{number}{suffix}")).collect::<Vec<_>>().join(", ")
        };
        let rows = format!("unnest({}) WITH ORDINALITY AS r ({}, n)", numbered("$", "::text[]"), numbered("c", ""));
        let (key_names, key_values): (Vec<_>, Vec<_>) = key.into_iter().unzip();
        let (values, key_names, key_values) = (values.join(", "), key_names.join(", "), key_values.join(", "));
        let body = if key_names.is_empty() {
            format!("SELECT {values} FROM {rows}")
        } else if target.on_conflict == OnConflict::Ignore || updates.is_empty() {
            format!("SELECT {values} FROM {rows} ON CONFLICT ({key_names}) DO NOTHING")
        } else {
            // One statement may not update a row twice, so the last row of each key stands for them all.
            format!(
                "SELECT DISTINCT ON ({key_values}) {values} FROM {rows} ORDER BY {key_values}, n DESC \
                 ON CONFLICT ({key_names}) DO UPDATE SET {}",
                updates.join(", ")
            )
        };
        Ok(Self { sql: format!("INSERT INTO {} ({}) {body}", catalogue.table, names.join(", ")), parameters })
    }

    pub fn parameters(&self, rows: &[Row<'_>]) -> Vec<TextArray> {
        let mut arrays: Vec<_> = self.parameters.iter().map(|_| TextArray::with_length(rows.len())).collect();
        let mut cells = Vec::new();
        for row in rows {
            cells.clear();
            cells.extend(row.clone());
            for (TextArray(array), (cell, family)) in arrays.iter_mut().zip(&self.parameters) {
                array.extend_from_slice(&(-1_i32).to_be_bytes());
                let start = array.len();
                if let Some(cell) = cells.get(*cell).filter(|cell| cell.kind != Kind::Null) {
                    render(*cell, *family, array);
                    let length = (array.len() - start) as u32;
                    array[start - 4..start].copy_from_slice(&length.to_be_bytes());
                }
            }
        }
        arrays
    }
}

/// A `text[]` in PostgreSQL's binary form, built in place so that no cell needs a string of its own.
#[derive(Debug)]
pub struct TextArray(Vec<u8>);

impl TextArray {
    /// The header: one dimension, may have nulls, the elements' type, the length, and the first index.
    fn with_length(length: usize) -> Self {
        Self([1, 1, Type::TEXT.oid(), length as u32, 1].map(u32::to_be_bytes).concat())
    }
}

impl ToSql for TextArray {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    fn accepts(type_: &Type) -> bool {
        *type_ == Type::TEXT_ARRAY
    }

    to_sql_checked!();
}
