//! What two neighbours must agree on. It travels in full, in about ten bytes, so that a difference
//! is always found and can be spelled out.

use crate::Boundary;
use crate::raw::{ElementType, Kind, Name};
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Terms {
    pub element: ElementType,
    pub corners: bool,
    /// These two have an entry for each axis of the mesh.
    pub widths: Vec<usize>,
    pub boundaries: Vec<Boundary>,
    /// The block's lengths, except along the axes on which the two ranks lie apart.
    pub face: Vec<Option<usize>>,
}

impl Terms {
    /// Whole numbers in groups of seven bits. On one mesh, no encoding is the start of another.
    pub fn encode(&self) -> Vec<u8> {
        let Self { element, corners, widths, boundaries, face } = self;
        let wraps = boundaries.iter().map(|&boundary| usize::from(boundary == Boundary::Periodic));
        let name = element.kind.name().map(|name| format!("{name}\0")).unwrap_or_default();
        let words = [element.kind.code()]
            .into_iter()
            .chain(name.bytes())
            .map(usize::from)
            .chain([element.size, 2 * face.len() + usize::from(*corners)])
            .chain(widths.iter().zip(wraps).map(|(width, wraps)| 2 * width + wraps))
            .chain(face.iter().map(|length| length.map_or(0, |length| length + 1)));
        let mut bytes = Vec::new();
        for mut word in words {
            while word >= 0x80 {
                bytes.push(word as u8 | 0x80);
                word >>= 7;
            }
            bytes.push(word as u8);
        }
        bytes
    }

    /// The terms that `bytes` start with, on a mesh of so many `axes`.
    pub fn decode(bytes: &[u8], axes: usize) -> Option<Self> {
        let join =
            |word: &[u8]| word.iter().rfold(0, |high, &low| high << 7 | usize::from(low & 0x7f));
        let mut words = bytes.split_inclusive(|&byte| byte < 0x80).map(join);
        let kind = match words.next()? as u8 {
            Kind::NAMED => {
                let name = words.by_ref().map(|byte| byte as u8).take_while(|&byte| byte != 0);
                Kind::Named(Name::received(&Vec::from_iter(name))?)
            }
            code => Kind::from_code(code)?,
        };
        let element = ElementType { kind, size: words.next()? };
        let (ndim, corners) = words.next().map(|word| (word / 2, word % 2 == 1))?;
        let rim =
            |word| (word / 2, if word % 2 == 1 { Boundary::Periodic } else { Boundary::Open });
        let (widths, boundaries) = words.by_ref().take(axes).map(rim).unzip();
        let face = words.take(ndim).map(|word| word.checked_sub(1)).collect();
        Some(Self { element, corners, widths, boundaries, face })
    }

    /// Names the first thing in which they differ. Other widths make for other faces, so those
    /// come last.
    pub fn difference(&self, other: &Self) -> &'static str {
        match self {
            _ if self.element != other.element => "element type",
            _ if self.widths != other.widths => "width",
            _ if self.boundaries != other.boundaries => "periodicity",
            _ if self.corners != other.corners => "corners",
            _ => "face shape",
        }
    }
}

/// As `f64[_, 40], widths [1, 1], [Open, Periodic], with corners`.
impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { element, corners, widths, boundaries, face } = self;
        let face = face.iter().map(|length| length.map_or("_".into(), |length| length.to_string()));
        let (face, corners) =
            (Vec::from_iter(face).join(", "), if *corners { "with" } else { "no" });
        write!(f, "{element}[{face}], widths {widths:?}, {boundaries:?}, {corners} corners")
    }
}
