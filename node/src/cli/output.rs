//! Writes to the terminal: results to standard output, everything else to standard error.

use std::io::{self, Write};

use serde::Serialize;

use super::error::{Error, Result};

/// The form that results take.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a command's one result.
    pub fn result(self, value: &impl Serialize, text: &str) -> Result<()> {
        let line = if self.json { format!("{:#}", serde_json::json!(value)) } else { printable(text) };
        match writeln!(io::stdout(), "{}", line.trim_end()) {
            // The reader has all it wants, as in `gale list | head -1`.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(Error::system("write to standard output")),
        }
    }

    /// Prints a step on the way to the result, apart from the result if that is JSON.
    pub fn progress(self, text: &str) -> Result<()> {
        if self.json {
            tell(text);
            return Ok(());
        }
        self.result(&(), text)
    }
}

/// Writes a line to standard error.
pub fn tell(text: &str) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", printable(text).trim_end());
}

/// Errors can quote a topology's data, which must not be able to steer the terminal.
fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.replace("\r\n", "\n").chars() {
        if character.is_control() && !['\n', '\t'].contains(&character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Lines up rows under their headings.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = [headings.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_not_obeyed() {
        assert_eq!(printable("a\u{1b}[2J\rb\r\n\té"), "a\\u{1b}[2J\\rb\n\té");
    }

    #[test]
    fn columns_line_up() {
        assert_eq!(table(["NAME", "N"], [["é".into(), "10".into()]]), "NAME  N\né     10\n");
    }
}
