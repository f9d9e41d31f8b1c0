//! The `postgres` bolt: its options, and how a tuple becomes a row.

mod address;
mod database;
mod insert;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use gale_components::bad_records::OnError;
use gale_components::builtin::{BuiltIn, Instance, bad_option, names, reads};
use gale_components::records::Malformed;
use gale_dataplane::{Context, Error, Field, Result, Tuple, Value};
use gale_topology::{Description, OptionError, PathAccess, PathUse, Role, mentions_secret};
use schemars::JsonSchema;
use serde::Deserialize;

use self::address::Address;
use self::database::Database;
use self::insert::{OnConflict, Target};
use crate::sink::{self, Layout, NewRow, Sink};

/// Inserts or upserts a row in a PostgreSQL table for each tuple. In an exactly-once topology each is written once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// The server, as `postgres://user:password@host:5432/database`.
    url: String,
    /// The table, as SQL would name it: `visits`, `stats.visits` or `"Visits"`.
    table: String,
    /// Each column to fill, and the field that goes into it. The default is a column for each field, with its name.
    #[serde(default)]
    columns: BTreeMap<String, String>,
    /// The columns of a unique index. A row whose key is there already is then no error.
    #[serde(default, deserialize_with = "names")]
    key: Vec<String>,
    /// What happens to a row whose `key` is there already. The default is `update`.
    on_conflict: Option<OnConflict>,
    /// What happens to a tuple that cannot be written, if nothing reads the `errors` stream.
    #[serde(default)]
    on_error: OnError,
    /// A PEM file of the authorities to trust, in place of the system's. It turns TLS on.
    ca: Option<String>,
}

impl Options {
    /// The fields that go into the key's columns.
    fn key_fields(&self) -> Result<Vec<String>, OptionError> {
        let field = |column: &String| match self.columns.get(column) {
            None if !self.columns.is_empty() => Err(bad_option("key", &format!("`{column}` is not one of `columns`"))),
            field => Ok(field.unwrap_or(column).clone()),
        };
        self.key.iter().map(field).collect()
    }

    /// Each column with its field.
    fn columns(&self, context: &Context) -> Result<BTreeMap<String, String>> {
        if !self.columns.is_empty() {
            return Ok(self.columns.clone());
        }
        let mut sets = context.inputs().map(|input| input.fields.iter().collect::<BTreeSet<_>>());
        let fields = sets.next().unwrap_or_default();
        if fields.is_empty() || sets.any(|other| other != fields) {
            return Err(Error::fatal("its inputs do not have the same fields, so it needs `columns`"));
        }
        Ok(fields.into_iter().map(|field| (field.clone(), field.clone())).collect())
    }
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "postgres";

    fn describe(&self) -> Result<Description, OptionError> {
        if !mentions_secret(&self.url) {
            address::parse(&self.url, self.ca.is_some()).map_err(|cause| bad_option("url", &cause))?;
        }
        if self.on_conflict.is_some() && self.key.is_empty() {
            return Err(bad_option("on_conflict", "it needs `key`, the columns of a unique index"));
        }
        let key = self.key_fields()?;
        Ok(Description {
            reads: if self.columns.is_empty() { reads("key", &key) } else { reads("columns", self.columns.values()) },
            // Otherwise an older row could overtake a newer one.
            key: Some(key).filter(|key| !key.is_empty()),
            paths: self.ca.iter().map(|_| PathUse { option: "ca".into(), access: PathAccess::Read }).collect(),
            ..sink::description()
        })
    }

    fn build(self) -> Instance {
        let on_error = self.on_error;
        Instance::Bolt(Box::new(Sink::new(Table { options: self, fields: Vec::new() }, on_error)))
    }
}

struct Table {
    options: Options,
    /// The field of each cell, and whether it is part of the key.
    fields: Vec<(Field, bool)>,
}

impl Layout for Table {
    type Destination = Database;

    /// Cells are named for fields, so that rows in a checkpoint still fit when a column's name has been corrected.
    fn prepare(&mut self, context: &Context) -> Result<(Vec<String>, Database)> {
        let options = &self.options;
        let (columns, key) = (options.columns(context)?, options.key_fields().map_err(Error::fatal)?);
        let names: BTreeSet<_> = columns.values().cloned().collect();
        self.fields = names.iter().map(|name| (context.field(name), key.contains(name))).collect();
        let address =
            Address::new(&options.url, options.ca.as_ref().map(|ca| context.path(ca))).map_err(Error::fatal)?;
        let on_conflict = options.on_conflict.unwrap_or(OnConflict::Update);
        let target = Target { table: options.table.clone(), columns, key: options.key.clone(), on_conflict };
        Ok((names.into_iter().collect(), Database::new(address, target)?))
    }

    #[inline]
    fn encode(&mut self, tuple: &Tuple<'_>, row: &mut NewRow<'_>) -> Result<(), Malformed> {
        for (field, is_key) in &self.fields {
            match tuple.get(field)? {
                Value::Null if *is_key => return Err(Malformed(format!("its key field `{field}` is null"))),
                value => values::store(value, row)?,
            }
        }
        Ok(())
    }
}
