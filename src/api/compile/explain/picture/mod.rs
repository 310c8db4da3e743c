//! An explanation as one SVG file: the source, and below it a card for each group and a frame for each loop.
//!
//! Words keep to a column on the left and the graph to one on the right, so that no edge crosses a word.

mod layout;
mod listing;
mod svg;

use self::layout::{Layout, Slot};
use self::listing::Listing;
use self::svg::{Font, Layer, Piece, Rectangle, clipped};
use super::{Cut, Explanation, Item, Role, Value, show_lines};
use crate::base::error::counted;
use crate::ir::graph::OpPatternKind;

const INK: &str = "#1f2328";
const MUTED: &str = "#57606a";
const FAINT: &str = "#818b98";
const RULE: &str = "#d8dee4";
const CUT: &str = "#cf222e";
const LOOP: &str = "#57606a";

const MARGIN: f64 = 20.0;
const INDENT: f64 = 12.0;
const WORDS_WIDTH: f64 = 300.0;
const LEAST_WIDTH: f64 = 720.0;
const BOX_HEIGHT: f64 = 36.0;
const ROW_GAP: f64 = 20.0;
const PROSE: Font = Font::prose(12.0, MUTED);
const PROSE_HEIGHT: f64 = 16.0;
const TITLE: Font = Font::code(12.0, INK).centred();
const DETAIL: Font = Font::code(10.0, MUTED).centred();

/// Nobody could read more, and lanes grow with the square of the values.
const MOST_VALUES: usize = 300;
const MOST_ITEMS: usize = 200;

#[derive(Clone, Copy)]
struct Palette {
    strong: &'static str,
    tint: &'static str,
}

impl Palette {
    /// None is red, which is for cuts.
    fn of(group: usize) -> Self {
        const ALL: [[&str; 2]; 6] = [
            ["#0b62c4", "#e6f1fd"],
            ["#a85c00", "#fdf1dc"],
            ["#17793a", "#e4f6e8"],
            ["#7a43cf", "#f2ebfd"],
            ["#08757d", "#dff5f6"],
            ["#b02f80", "#fceaf5"],
        ];
        let [strong, tint] = ALL[group % ALL.len()];
        Palette { strong, tint }
    }
}

/// A group's number, around `[x, y]`.
fn badge(layer: &mut Layer, [x, y]: [f64; 2], group: usize) {
    layer.rectangle(
        Rectangle { x: x - 8.0, y: y - 8.0, width: 16.0, height: 16.0 },
        8.0,
        Palette::of(group).strong,
        "",
    );
    let font = Font::prose(if group < 10 { 10.5 } else { 8.0 }, "#fff").bold().centred();
    layer.text([x, y + 3.6], font, &group.to_string());
}

struct Page<'a> {
    explanation: &'a Explanation,
    layout: Layout,
    width: f64,
    /// Where the graph starts.
    left: f64,
    /// How far down it has come.
    y: f64,
    /// The top of each row that it has come to.
    tops: Vec<f64>,
    cards: Layer,
    front: Layer,
}

pub(super) fn draw(explanation: &Explanation, name: &str) -> String {
    let outline = &explanation.outline[..explanation.outline.len().min(MOST_ITEMS)];
    let groups = outline.iter().filter(|own| matches!(own.1, Item::Group(_))).count();
    let (mut widths, mut room) = (Vec::new(), MOST_VALUES);
    for group in &explanation.groups[..groups] {
        let shown = &group.values[..group.values.len().min(room)];
        widths.extend(
            (!shown.is_empty()).then(|| Vec::from_iter(shown.iter().map(|value| box_width(explanation, value)))),
        );
        room -= shown.len();
    }
    let (layout, listing) = (Layout::new(&explanation.groups, &widths), Listing::of(explanation));
    let indent = MARGIN + INDENT * (1 + outline.iter().map(|own| own.0).max().unwrap_or(0)) as f64;
    let least = 2.0 * indent + WORDS_WIDTH + 16.0 + layout.width;
    let width = least.max(listing.width()).max(LEAST_WIDTH).ceil();
    let left = (indent + WORDS_WIDTH + 16.0 + (width - least) / 2.0).round();
    let (tops, cards, front) = Default::default();
    let mut page = Page { explanation, layout, width, left, y: 0.0, tops, cards, front };

    let (name, mut back) = (clipped(name, 40), Layer::default());
    page.heading(&name);
    page.y = listing.draw(&mut back, 54.0, width) + 16.0;
    page.outline(outline, widths.len());
    let values = explanation.groups.iter().map(|group| group.values.len()).sum::<usize>();
    if values > MOST_VALUES || explanation.outline.len() > MOST_ITEMS {
        page.prose(MARGIN, "The rest is too large to draw. The text of `explain` has all of it.", MUTED);
    }
    let edges = page.edges();
    page.boxes();
    svg::document(&format!("How {name} is fused"), [width, page.y + 8.0], &[&back, &page.cards, &edges, &page.front])
}

/// The name that goes before a box's first line, the rest of that, and its second line.
fn captions(explanation: &Explanation, value: &Value) -> [String; 3] {
    let name = value.name.as_deref().map(|name| clipped(name, 32));
    let shape = clipped(&value.dtype_and_shape, 44);
    let Role::Op(kind) = value.role else {
        let name = name.unwrap_or_else(|| "an array".into());
        return [if value.role == Role::Target { format!("into {name}") } else { name }, String::new(), shape];
    };
    // A key says more than the name of the op that takes it.
    let key = value.spans.last().map(|span| span.text(&explanation.sources)).filter(|_| value.ops == ["getitem"]);
    let key = key.filter(|key| key.starts_with('[') && key.ends_with(']') && !key.contains(['\n', '\r', '\t']));
    let op = clipped(&key.map_or_else(|| value.ops.join(", "), String::from), 40);
    let op = if name.is_some() { format!(" = {op}") } else { op };
    [name.unwrap_or_default(), op, format!("{shape} · {kind}")]
}

fn box_width(explanation: &Explanation, value: &Value) -> f64 {
    let [name, op, detail] = captions(explanation, value);
    let padding = if let Role::Op(_) = value.role { 16.0 } else { 26.0 };
    ((TITLE.width(&(name + &op)).max(DETAIL.width(&detail)) + padding) / 2.0).ceil() * 2.0
}

impl Page<'_> {
    fn heading(&mut self, name: &str) {
        let Explanation { groups, cuts, outline, .. } = self.explanation;
        let loops =
            outline.iter().filter(|own| matches!(&own.1, Item::Section { title, .. } if title.starts_with("loop")));
        let counts = [(groups.len(), "group"), (cuts.len(), "cut"), (loops.count(), "loop")];
        let counts = counts.into_iter().filter(|own| own.0 > 0).map(|(count, noun)| counted(count, noun));
        let font = Font::code(17.0, INK).bold();
        self.front.text([MARGIN, 37.0], font, name);
        let summary = Vec::from_iter(counts).join(", ");
        self.front.text([MARGIN + font.width(name) + 14.0, 37.0], Font::prose(13.0, MUTED), &summary);
    }

    /// Writes a paragraph in the column of words, with what is in backquotes in bold.
    fn prose(&mut self, x: f64, text: &str, colour: &'static str) {
        self.paragraph([x, WORDS_WIDTH], text, colour);
    }

    /// The same between two cards, where it may reach as far as the first edge.
    fn remark(&mut self, x: f64, text: &str, colour: &'static str) {
        let next = self.layout.rows.get(self.tops.len()).map_or(&[][..], |row| &row.0);
        let edges = next.iter().flat_map(|&slot| &self.layout.slots[slot].above);
        let end = edges.map(|&slot| self.left + self.layout.slots[slot].x - 16.0).fold(self.width - x, f64::min);
        self.paragraph([x, WORDS_WIDTH.max(end - x)], &capitalised(text), colour);
    }

    fn paragraph(&mut self, [x, width]: [f64; 2], text: &str, colour: &'static str) {
        let (text, mut lines) = (clipped(text, 400), Vec::<String>::new());
        for word in text.split(' ').map(|word| clipped(word, 40)) {
            match lines.last_mut() {
                Some(line) if PROSE.width(line) + PROSE.width(&word) < width => *line += &format!(" {word}"),
                _ => lines.push(word),
            }
        }
        let mut is_quoted = false;
        for line in lines {
            let mut pieces = Vec::<Piece<'_>>::new();
            for (at, piece) in line.split('`').enumerate() {
                is_quoted ^= at > 0;
                pieces.extend((!piece.is_empty()).then_some((piece, is_quoted.then_some(colour))));
            }
            self.y += PROSE_HEIGHT;
            self.front.pieces([x, self.y - 4.0], Font { colour, ..PROSE }, &pieces);
        }
    }

    /// A rectangle from `top` to here, inside `depth` frames.
    fn across(&self, depth: usize, top: f64) -> Rectangle {
        let x = MARGIN + INDENT * depth as f64;
        Rectangle { x, y: top, width: self.width - 2.0 * x, height: self.y - top }
    }

    /// It stops after this many `groups`.
    fn outline(&mut self, outline: &[(usize, Item)], groups: usize) {
        let count = outline.iter().take_while(|own| !matches!(own.1, Item::Group(id) if id >= groups)).count();
        let mut frames = Vec::new();
        for (depth, item) in &outline[..count] {
            self.close(&mut frames, *depth);
            let x = MARGIN + INDENT * (*depth + 1) as f64;
            match item {
                Item::Group(id) => self.group(*id, *depth),
                Item::Section { title, remarks, .. } => {
                    frames.push(self.y);
                    self.front.text(
                        [x, self.y + 22.0],
                        Font::prose(13.0, INK).bold(),
                        &clipped(&capitalised(title).replace('`', ""), 40),
                    );
                    self.y += 28.0;
                    for remark in remarks {
                        self.remark(x, remark, if remark.starts_with("runs") { INK } else { MUTED });
                        self.y += 3.0;
                    }
                    self.y += 8.0;
                }
                Item::Note(note) => {
                    self.remark(MARGIN + INDENT * (*depth).max(1) as f64, note, MUTED);
                    self.y += 12.0;
                }
            }
        }
        self.close(&mut frames, 0);
    }

    /// Ends the frames inside `depth` others, each of which starts at its item of `frames`.
    fn close(&mut self, frames: &mut Vec<f64>, depth: usize) {
        for (inside, top) in frames.split_off(depth.min(frames.len())).into_iter().enumerate().rev() {
            let outline = format!(r#" stroke="{LOOP}" stroke-width="1.3""#);
            self.cards.rectangle(self.across(depth + inside, top), 12.0, "none", &outline);
            self.y += 12.0;
        }
    }

    fn group(&mut self, id: usize, depth: usize) {
        let (explanation, x) = (self.explanation, MARGIN + INDENT * (depth + 1) as f64);
        explanation.cuts.iter().filter(|cut| cut.to == id).for_each(|cut| self.cut(cut, x));
        let (group, palette, top) = (&explanation.groups[id], Palette::of(id), self.y);
        let mut bottom = None;
        for (slots, _) in self.layout.rows.iter().filter(|row| row.1 == id) {
            // Edges that go far sideways need more room to be told apart.
            let gap = ROW_GAP + (self.layout.longest_reach(slots) / 8.0 - 8.0).clamp(0.0, ROW_GAP).round();
            let row = bottom.map_or(top + 16.0, |bottom| bottom + gap);
            self.tops.push(row);
            bottom = Some(row + BOX_HEIGHT);
        }

        badge(&mut self.front, [x + 8.0, top + 22.0], id);
        let title = format!("Group {id} · {}", group.kind);
        self.front.text([x + 23.0, top + 26.5], Font::prose(13.0, palette.strong).bold(), &title);
        self.y += 35.0;
        let manner = match group.passes {
            _ if group.kind == OpPatternKind::NonFusible => "runs by itself".into(),
            1 => "one pass, in registers".into(),
            count => format!("{count} passes over each tile"),
        };
        let place = show_lines(&group.lines).map_or(String::new(), |place| place + ": ");
        self.prose(x, &capitalised(&(place + &manner)), MUTED);
        self.y = (self.y + 12.0).max(bottom.unwrap_or(top) + 16.0);
        let outline = format!(r#" stroke="{}" stroke-opacity=".35""#, palette.strong);
        self.cards.rectangle(self.across(depth, top), 10.0, palette.tint, &outline);
        self.y += 12.0;
    }

    /// Its reason, and a line from that to a mark on its edge.
    fn cut(&mut self, cut: &Cut, x: f64) {
        let (font, title) = (Font::prose(12.0, CUT).bold(), format!("Cut {} → {}", cut.from, cut.to));
        let y = self.y + 8.0;
        self.front.text([x, y + 4.0], font, &title);
        if let Some(slot) = self.tops.len().checked_sub(1).and_then(|row| self.layout.slot((cut.from, cut.value), row))
        {
            let (start, end) = (x + font.width(&title) + 14.0, self.left + slot.x);
            self.cards.path(&format!("M{start:.0} {y:.0}H{end:.0}"), [CUT, "none"], r#" stroke-opacity=".3""#);
            let mark = Rectangle { x: end - 4.0, y: y - 4.0, width: 8.0, height: 8.0 };
            self.front.rectangle(mark, 4.0, "#fff", &format!(r#" stroke="{CUT}" stroke-width="1.6""#));
        }
        self.y += 17.0;
        self.remark(x, &cut.reason, INK);
        self.y += 12.0;
    }

    fn edges(&self) -> Layer {
        let mut layer = Layer::default();
        for slot in self.layout.slots.iter().filter(|slot| slot.row < self.tops.len()) {
            let mut sources = Vec::from_iter(slot.above.iter().map(|&own| &self.layout.slots[own]));
            sources.sort_by(|a, b| a.x.total_cmp(&b.x));
            let step = (slot.width / (sources.len() + 1) as f64).min(18.0);
            for (at, source) in sources.iter().enumerate() {
                let spread = step * (at as f64 - (sources.len() - 1) as f64 / 2.0);
                self.edge(&mut layer, source, slot, spread);
            }
        }
        layer
    }

    /// It goes straight down, and bends only just before `to`, which it meets `spread` from its middle.
    fn edge(&self, layer: &mut Layer, from: &Slot, to: &Slot, spread: f64) {
        let (x0, y0) = (self.left + from.x, self.tops[from.row] + BOX_HEIGHT);
        let (x1, top) = (self.left + to.x + spread, self.tops[to.row]);
        let y1 = if to.is_lane { top } else { top - 5.0 };
        let bend = y0.max(top - 40.0);
        let (middle, end) = ((bend + y1) / 2.0, if to.is_lane { top + BOX_HEIGHT } else { y1 });
        let steps =
            format!("M{x0:.0} {y0:.0}V{bend:.0}C{x0:.0} {middle:.0} {x1:.0} {middle:.0} {x1:.0} {y1:.0}V{end:.0}");
        let is_cut = self.layout.rows[to.row].1 != from.value.0;
        let colour = if is_cut { CUT } else { FAINT };
        let style = if is_cut { r#" stroke-width="1.4" stroke-dasharray="5 3""# } else { r#" stroke-width="1.3""# };
        layer.path(&steps, [colour, "none"], style);
        if !to.is_lane {
            layer.path(&format!("M{x1:.0} {top:.0}l-3.5 -6h7z"), ["none", colour], "");
        }
    }

    fn boxes(&mut self) {
        for slot in self.layout.slots.iter().filter(|slot| !slot.is_lane && slot.row < self.tops.len()) {
            let (value, strong) =
                (&self.explanation.groups[slot.value.0].values[slot.value.1], Palette::of(slot.value.0).strong);
            let (x, y) = (self.left + slot.x, self.tops[slot.row]);
            let (radius, fill, stroke, [title, detail]) = match value.role {
                Role::Input => (18.0, "#f3f4f6", FAINT, [INK, MUTED]),
                Role::Op(_) => (6.0, "#fff", strong, [INK, MUTED]),
                Role::Output | Role::Target => (18.0, "#32383f", "#32383f", ["#fff", RULE]),
            };
            let place = Rectangle { x: x - slot.width / 2.0, y, width: slot.width, height: BOX_HEIGHT };
            self.front.rectangle(place, radius, fill, &format!(r#" stroke="{stroke}""#));
            let [name, op, second] = captions(self.explanation, value);
            let pieces = [(&name[..], Some(title)), (&op[..], None)];
            let pieces = Vec::from_iter(pieces.into_iter().filter(|piece| !piece.0.is_empty()));
            self.front.pieces([x, y + 15.0], TITLE, &pieces);
            self.front.text([x, y + 29.0], Font { colour: detail, ..DETAIL }, &second);
        }
    }
}

fn capitalised(text: &str) -> String {
    let mut text = text.to_owned();
    text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    text
}
