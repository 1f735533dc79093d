//! The few shapes that figures are made of. A canvas grows to hold what is drawn on it.

pub type Point = (f64, f64);

pub const INK: &str = "#1b1f24";
pub const GREY: &str = "#5c6670";
pub const FAINT: &str = "#d4d9de";
pub const ACCENT: &str = "#1f5c99";
pub const WHITE: &str = "#ffffff";

/// A generous average width of a character, for a font size of 1.
const CHARACTER: f64 = 0.62;
const ARROWHEAD: f64 = 6.5;

/// Which point of a text lies at its position.
#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Default)]
pub struct Canvas {
    pub width: f64,
    pub height: f64,
    body: String,
}

pub fn text_width(text: &str, size: f64) -> f64 {
    // Most scripts beyond this have square characters.
    text.chars().map(|c| if c < '\u{2e80}' { CHARACTER } else { 1.0 }).sum::<f64>() * size
}

fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    // XML has no way to write these two.
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

impl Canvas {
    fn add(&mut self, (right, bottom): Point, element: String) {
        (self.width, self.height) = (self.width.max(right), self.height.max(bottom));
        self.body += &element;
        self.body.push('\n');
    }

    /// One line of text, centred on the height of its position.
    pub fn text(&mut self, (x, y): Point, anchor: Anchor, size: f64, colour: &str, text: &str) {
        let (anchor, share) = match anchor {
            Anchor::Start => ("start", 1.0),
            Anchor::Middle => ("middle", 0.5),
            Anchor::End => ("end", 0.0),
        };
        // Not every renderer knows `dominant-baseline`.
        let (baseline, content) = (y + 0.36 * size, escape(text));
        let style = format!(r#"font-size="{size}" text-anchor="{anchor}" fill="{colour}""#);
        let element = format!(r#"<text x="{x:.1}" y="{baseline:.1}" {style}>{content}</text>"#);
        self.add((x + share * text_width(text, size), y + size / 2.0), element);
    }

    pub fn line(&mut self, (x1, y1): Point, (x2, y2): Point, colour: &str, width: f64) {
        let style = format!(r#"stroke="{colour}" stroke-width="{width}""#);
        let element = format!(r#"<path d="M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}" {style}/>"#);
        self.add((x1.max(x2), y1.max(y2)), element);
    }

    /// A line between two circles of `radius`, with a head at its start, its end, or both.
    pub fn arrow(&mut self, from: Point, to: Point, radius: f64, heads: [bool; 2], colour: &str) {
        let length = (to.0 - from.0).hypot(to.1 - from.1);
        let (dx, dy) = ((to.0 - from.0) / length, (to.1 - from.1) / length);
        let at = |along: f64, aside: f64| {
            (from.0 + along * dx - aside * dy, from.1 + along * dy + aside * dx)
        };
        let mut ends = [radius, length - radius];
        for (end, inwards, head) in [(0, ARROWHEAD, heads[0]), (1, -ARROWHEAD, heads[1])] {
            if head {
                let base = ends[end] + inwards;
                let corners = [at(ends[end], 0.0), at(base, 2.4), at(base, -2.4)];
                let points = corners.map(|(x, y)| format!("{x:.1},{y:.1}")).join(" ");
                self.add(corners[0], format!(r#"<polygon points="{points}" fill="{colour}"/>"#));
                ends[end] = base;
            }
        }
        self.line(at(ends[0], 0.0), at(ends[1], 0.0), colour, 1.0);
    }

    pub fn circle(&mut self, (x, y): Point, radius: f64, fill: &str, stroke: &str) {
        let style = format!(r#"fill="{fill}" stroke="{stroke}""#);
        let element = format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}" {style}/>"#);
        self.add((x + radius, y + radius), element);
    }

    pub fn rectangle(&mut self, (x, y): Point, (width, height): Point, fill: &str, stroke: &str) {
        let place = format!(r#"x="{x:.2}" y="{y:.2}" width="{width:.2}" height="{height:.2}""#);
        let element = format!(r#"<rect {place} fill="{fill}" stroke="{stroke}"/>"#);
        self.add((x + width, y + height), element);
    }

    pub fn place(&mut self, (x, y): Point, inner: &Self) {
        let element = format!("<g transform=\"translate({x:.1} {y:.1})\">\n{}</g>", inner.body);
        self.add((x + inner.width, y + inner.height), element);
    }

    pub fn document(&self, title: &str, margin: f64) -> String {
        let [width, height] = [self.width, self.height].map(|side| (side + 2.0 * margin).ceil());
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"Helvetica, Arial, sans-serif\">\n\
             <title>{}</title>\n<rect width=\"{width}\" height=\"{height}\" fill=\"{WHITE}\"/>\n\
             <g transform=\"translate({margin} {margin})\">\n{}</g>\n</svg>",
            escape(title),
            self.body
        )
    }
}
