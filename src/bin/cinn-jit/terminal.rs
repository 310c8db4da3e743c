//! Messages, progress and tables. Colour and progress show only on a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};

pub fn error(message: impl Display) {
    notify("error", AnsiColor::Red, message);
}

pub fn warning(message: impl Display) {
    notify("warning", AnsiColor::Yellow, message);
}

fn notify(label: &str, colour: AnsiColor, message: impl Display) {
    let style = styled(&io::stderr(), colour.on_default().bold());
    // If stderr is closed, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{style}{label}:{style:#} {message}");
}

fn is_capable(stream: &impl IsTerminal) -> bool {
    // Windows' old console must be told to read escape codes.
    stream.is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
        && anstyle_query::windows::enable_ansi_colors() != Some(false)
}

fn styled(stream: &impl IsTerminal, style: Style) -> Style {
    let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if wanted && is_capable(stream) { style } else { Style::new() }
}

/// A line on stderr that is erased when this is dropped.
pub struct Progress(());

impl Progress {
    pub fn show(message: impl Display) -> Self {
        redraw(message);
        Progress(())
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        redraw("");
    }
}

fn redraw(message: impl Display) {
    if is_capable(&io::stderr()) {
        let _ = write!(io::stderr(), "\r\x1b[K{message}");
    }
}

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

/// Writes `rows` in columns, under their headings.
pub fn table<const N: usize>(
    out: &mut impl Write,
    columns: [(&str, Align); N],
    rows: &[[String; N]],
) -> io::Result<()> {
    let headings = columns.map(|(heading, _)| heading.to_owned());
    let width = |column: usize| rows.iter().chain([&headings]).map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(columns).zip(widths).map(|((cell, (_, align)), width)| {
            let gap = " ".repeat(width - cell.chars().count());
            match align {
                Align::Left => format!("{cell}{gap}"),
                Align::Right => format!("{gap}{cell}"),
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let bold = styled(&io::stdout(), Style::new().bold());
    writeln!(out, "{bold}{}{bold:#}", line(&headings))?;
    rows.iter().try_for_each(|row| writeln!(out, "{}", line(row)))
}
