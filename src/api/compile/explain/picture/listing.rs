//! The source, with each op and each line in the colour of its group.

use std::collections::BTreeMap;

use super::svg::{Font, Layer, Piece, Rectangle, clipped};
use super::{FAINT, INK, LOOP, MARGIN, Palette, RULE, badge};
use crate::api::compile::explain::{Explanation, Item};
use crate::base::error::Span;

const FONT: Font = Font::code(12.5, INK);
const LINE_HEIGHT: f64 = 21.0;
const MOST_LINES: usize = 120;
const MOST_COLUMNS: usize = 120;
const MOST_BADGES: usize = 4;
const BADGE_STEP: f64 = 19.0;

#[derive(Default)]
struct Line<'a> {
    /// A heading has none.
    number: Option<usize>,
    text: &'a str,
    /// The bytes of each op, by their start: their end, and its group.
    marks: BTreeMap<usize, (usize, usize)>,
    groups: Vec<usize>,
    starts_loop: bool,
}

pub(super) struct Listing<'a> {
    lines: Vec<Line<'a>>,
    /// The room for the numbers of groups.
    gutter: f64,
}

fn indentation(text: &str) -> usize {
    text.len() - text.trim_start().len()
}

impl<'a> Listing<'a> {
    pub fn of(explanation: &'a Explanation) -> Self {
        let mut marks = Vec::<(Span, Option<usize>)>::new();
        for (id, group) in explanation.groups.iter().enumerate() {
            marks.extend(group.values.iter().flat_map(|value| &value.spans).map(|&span| (span, Some(id))));
        }
        for (_, item) in &explanation.outline {
            marks.extend(if let Item::Section { span: Some(span), .. } = item { Some((*span, None)) } else { None });
        }
        marks.sort_by_key(|mark| mark.0.start);
        let (mut lines, mut marks, mut offset) = (Vec::new(), &marks[..], 0);
        for (place, source) in explanation.sources.iter().enumerate() {
            let (first, mut start, mut number) = (lines.len(), offset, source.first_line());
            let file = source.file().and_then(|path| path.rsplit(['/', '\\']).next());
            lines.extend(file.map(|text| Line { text, ..Line::default() }));
            let mut is_used = place == 0;
            for text in source.text().split_inclusive('\n').flat_map(|own| own.split_inclusive('\r')) {
                // The second half of a "\r\n" is no line.
                let is_line = text != "\n" || !source.text()[..start - offset].ends_with('\r');
                let count = marks.partition_point(|mark| (mark.0.start as usize) < start + text.len());
                let mut line = Line { number: Some(number), text: text.trim_end(), ..Line::default() };
                for &(span, group) in marks.split_off(..count).unwrap_or_default() {
                    let [from, to] = [span.start, span.end].map(|at| (at as usize).saturating_sub(start));
                    line.marks.extend(group.map(|group| (from, (to.min(line.text.len()), group))));
                    line.groups.extend(group.filter(|group| !line.groups.contains(group)));
                    line.starts_loop |= group.is_none();
                }
                line.groups.sort_unstable();
                (start, number, is_used) = (start + text.len(), number + usize::from(is_line), is_used || count > 0);
                let code = line.text.trim_start_matches('\u{feff}').trim_start();
                lines.extend((!code.is_empty() && !code.starts_with('#')).then_some(line));
            }
            lines.truncate(if is_used { usize::MAX } else { first });
            offset += source.extent();
        }
        if lines.len() > MOST_LINES {
            lines.truncate(MOST_LINES - 1);
            lines.push(Line { text: "and more lines", ..Line::default() });
        }
        let badges = lines.iter().map(|line| line.groups.len().min(MOST_BADGES)).max().unwrap_or(0);
        Listing { lines, gutter: 12.0 + BADGE_STEP * badges as f64 }
    }

    /// Where the text starts.
    fn left(&self) -> f64 {
        let digits = self.lines.iter().filter_map(|line| line.number).max().unwrap_or(0).to_string();
        MARGIN + self.gutter + FONT.width(&digits) + 18.0
    }

    pub fn width(&self) -> f64 {
        let width = |line: &Line<'_>| FONT.width(&clipped(&line.text.replace('\t', "    "), MOST_COLUMNS));
        self.left() + self.lines.iter().map(width).fold(0.0, f64::max) + 12.0 + MARGIN
    }

    /// Gives the height at which it ends.
    pub fn draw(&self, layer: &mut Layer, top: f64, width: f64) -> f64 {
        if self.lines.is_empty() {
            return top;
        }
        let (left, height) = (self.left(), LINE_HEIGHT * self.lines.len() as f64 + 16.0);
        let panel = Rectangle { x: MARGIN, y: top, width: width - 2.0 * MARGIN, height };
        layer.rectangle(panel, 8.0, "#fbfbfc", &format!(r#" stroke="{RULE}""#));
        let top_of = |at: usize| top + 8.0 + LINE_HEIGHT * at as f64;
        for (at, line) in self.lines.iter().enumerate() {
            let (y, share) = (top_of(at), (panel.width - 2.0) / line.groups.len().clamp(1, MOST_BADGES) as f64);
            for (place, &group) in line.groups.iter().take(MOST_BADGES).enumerate() {
                let band = Rectangle { x: MARGIN + 1.0 + share * place as f64, y, width: share, height: LINE_HEIGHT };
                layer.rectangle(band, 0.0, Palette::of(group).tint, "");
            }
            for (place, &group) in line.groups.iter().take(MOST_BADGES).enumerate() {
                badge(layer, [MARGIN + 16.0 + BADGE_STEP * place as f64, y + LINE_HEIGHT / 2.0], group);
            }
            let Some(number) = line.number else {
                layer.text([MARGIN + 12.0, y + 15.0], Font::prose(11.5, FAINT), &clipped(line.text, MOST_COLUMNS));
                continue;
            };
            let digits = number.to_string();
            layer.text([left - 16.0 - FONT.width(&digits), y + 15.0], Font { colour: FAINT, ..FONT }, &digits);
            let pieces = line.pieces();
            let pieces = Vec::<Piece<'_>>::from_iter(pieces.iter().map(|(text, colour)| (&text[..], *colour)));
            layer.pieces([left, y + 15.0], FONT, &pieces);
        }
        for (at, line) in self.lines.iter().enumerate().filter(|own| own.1.starts_loop) {
            let is_inside = |own: &&Line<'_>| own.number.is_some() && indentation(own.text) > indentation(line.text);
            let end = top_of(at + 1 + self.lines[at + 1..].iter().take_while(is_inside).count()) - 3.0;
            let x = left + FONT.width(&line.text[..indentation(line.text)].replace('\t', "    ")) - 7.0;
            layer.path(&format!("M{:.0} {:.0}h-4V{end:.0}h4", x + 4.0, top_of(at) + 3.0), [LOOP, "none"], "");
        }
        top + height
    }
}

impl Line<'_> {
    fn pieces(&self) -> Vec<(String, Option<&'static str>)> {
        let shown = self.text.char_indices().nth(MOST_COLUMNS - 1).map_or(self.text.len(), |own| own.0);
        let (mut pieces, mut done) = (Vec::new(), 0);
        let mut add = |end: usize, colour| {
            if let Some(text) = self.text.get(done..end.min(shown)).filter(|text| !text.is_empty()) {
                pieces.push((text.replace('\t', "    ").replace('\u{feff}', ""), colour));
                done += text.len();
            }
        };
        let mut marks = self.marks.iter().peekable();
        while let Some((&start, &(end, group))) = marks.next() {
            // An op in the arguments of another keeps its own colour.
            add(start, None);
            add(marks.peek().map_or(end, |next| end.min(*next.0)), Some(Palette::of(group).strong));
        }
        add(shown, None);
        pieces.extend((shown < self.text.len()).then(|| ("…".into(), None)));
        pieces
    }
}
