//! Names for the element types that only a front end understands.

use crate::group::lock;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

/// A longer name is cut when it is displayed.
const SHOWN_BYTES: usize = 120;

/// The text from which a front end can make an element type, such as a structure's fields.
///
/// It travels with the data: ranks compare it, and a receiver that leaves the type open learns it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(u32);

/// Every name that this process has met. They last as long as it does, so types stay `Copy`.
struct Table {
    texts: Vec<&'static str>,
    numbers: BTreeMap<&'static str, u32>,
}

static TABLE: Mutex<Table> = Mutex::new(Table { texts: Vec::new(), numbers: BTreeMap::new() });

impl Name {
    /// The longest text. It must fit in a post, and in a message's first record.
    pub const MAX_BYTES: usize = 30 << 10;

    /// `None` if `text` is empty or too long.
    pub fn new(text: &str) -> Option<Self> {
        (1..=Self::MAX_BYTES).contains(&text.len()).then(|| {
            let table = &mut *lock(&TABLE);
            Self(table.numbers.get(text).copied().unwrap_or_else(|| {
                let (text, number) = (&*String::from(text).leak(), table.texts.len() as u32);
                table.texts.push(text);
                table.numbers.insert(text, number);
                number
            }))
        })
    }

    /// The name whose [`text`](Name::text) a peer has sent, if it is one.
    pub(crate) fn received(text: &[u8]) -> Option<Self> {
        Self::new(str::from_utf8(text).ok()?)
    }

    /// What it was made from.
    pub fn text(self) -> &'static str {
        lock(&TABLE).texts[self.0 as usize]
    }

    /// The same in every process: FNV-1a.
    pub(crate) fn digest(self) -> u64 {
        let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        self.text().bytes().fold(0xcbf2_9ce4_8422_2325, mix)
    }
}

/// Names that differ are displayed differently.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = self.text();
        match text.len() {
            ..=SHOWN_BYTES => f.write_str(text),
            _ => write!(f, "{}..#{:016x}", &text[..text.floor_char_boundary(80)], self.digest()),
        }
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text().fmt(f)
    }
}
