//! The few shapes that a picture is made of. All text passes through [`escaped`], and so stays text.
//!
//! There is no style sheet, script or id, so any number of pictures can stand in one page.

use std::fmt::Write;

const MONO: &str = "ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace";
const SANS: &str = "system-ui,'Segoe UI',Helvetica,Arial,sans-serif";

#[derive(Clone, Copy)]
pub(super) struct Font {
    pub size: f64,
    pub colour: &'static str,
    pub is_code: bool,
    pub is_bold: bool,
    pub is_centred: bool,
}

impl Font {
    pub const fn prose(size: f64, colour: &'static str) -> Self {
        Font { size, colour, is_code: false, is_bold: false, is_centred: false }
    }

    pub const fn code(size: f64, colour: &'static str) -> Self {
        Font { is_code: true, ..Font::prose(size, colour) }
    }

    pub const fn bold(self) -> Self {
        Font { is_bold: true, ..self }
    }

    pub const fn centred(self) -> Self {
        Font { is_centred: true, ..self }
    }

    /// No less than any usual font takes, since the viewer chooses that.
    pub fn width(self, text: &str) -> f64 {
        let cells = text.chars().map(|own| if own < '\u{2e80}' { 1 } else { 2 }).sum::<usize>();
        cells as f64 * self.size * if self.is_code { 0.61 } else { 0.56 }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Rectangle {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// A piece of a line of text, in bold and in a colour of its own if it has one.
pub(super) type Piece<'t> = (&'t str, Option<&'static str>);

/// Shapes, each above those before it.
#[derive(Default)]
pub(super) struct Layer(String);

fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for own in text.chars() {
        match own {
            '&' => safe += "&amp;",
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            // A viewer would fold a row of plain spaces into one.
            ' ' if safe.is_empty() || safe.ends_with([' ', '\u{a0}']) => safe.push('\u{a0}'),
            // XML has no way to write most of these, and the others would turn the text around them.
            _ if own.is_control()
                || matches!(own, '\u{fffe}' | '\u{ffff}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') =>
            {
                safe.push(char::REPLACEMENT_CHARACTER)
            }
            _ => safe.push(own),
        }
    }
    safe
}

/// At most `most` characters of `text`.
pub(super) fn clipped(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() { text.into() } else { text.chars().take(most - 1).chain(['…']).collect() }
}

impl Layer {
    /// `more` is further attributes, which never hold a user's text.
    pub fn rectangle(&mut self, Rectangle { x, y, width, height }: Rectangle, radius: f64, fill: &str, more: &str) {
        let place = format!(r#"x="{x:.0}" y="{y:.0}" width="{width:.0}" height="{height:.0}" rx="{radius}""#);
        let _ = writeln!(self.0, r#"<rect {place} fill="{fill}"{more}/>"#);
    }

    pub fn path(&mut self, steps: &str, [stroke, fill]: [&str; 2], more: &str) {
        let _ = writeln!(self.0, r#"<path d="{steps}" stroke="{stroke}" fill="{fill}"{more}/>"#);
    }

    /// `y` is that of the baseline.
    pub fn text(&mut self, at: [f64; 2], font: Font, text: &str) {
        self.pieces(at, font, &[(text, None)]);
    }

    pub fn pieces(&mut self, [x, y]: [f64; 2], font: Font, pieces: &[Piece<'_>]) {
        let _ = write!(self.0, r#"<text x="{x:.0}" y="{y:.0}" font-size="{}" fill="{}""#, font.size, font.colour);
        for (applies, attribute) in [
            (!font.is_code, &format!(r#" font-family="{SANS}""#)[..]),
            (font.is_bold, r#" font-weight="600""#),
            (font.is_centred, r#" text-anchor="middle""#),
        ] {
            self.0 += if applies { attribute } else { "" };
        }
        self.0.push('>');
        for (text, colour) in pieces {
            let _ = match colour {
                Some(colour) => write!(self.0, r#"<tspan fill="{colour}" font-weight="700">{}</tspan>"#, escaped(text)),
                None => write!(self.0, "{}", escaped(text)),
            };
        }
        self.0 += "</text>\n";
    }
}

pub(super) fn document(title: &str, [width, height]: [f64; 2], layers: &[&Layer]) -> String {
    let size = format!(r#"width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}""#);
    let body = String::from_iter(layers.iter().map(|layer| &layer.0[..]));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" {size} font-family=\"{MONO}\" role=\"img\">\n<title>{}</title>\n\
         <rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"#fff\"/>\n{body}</svg>\n",
        escaped(title)
    )
}
