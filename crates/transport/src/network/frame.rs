//! What processes say to each other.

use crate::wire::Head;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Each kind says what it puts in the fields of a [`Frame`] that it uses.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Kind {
            $($(#[$doc])* $name,)*
        }

        const KINDS: &[Kind] = &[$(Kind::$name),*];
    };
}

kinds! {
    /// Posts of call `number` and round `index`: fragments, each with its preface.
    Posts,
    /// Bytes at offset `first` of the writer's staging. Then, unless `second` is zero, outlet
    /// `index` has sent that many chunks in call `number`.
    Chunk,
    /// `second` chunks of outlet `index`, in lane `first` or none, were read in call `number`.
    Read,
    /// Chunk `number` of a duplex, for the slot at offset `first` of the sender's staging or, if
    /// `index` is 1, of the receiver's.
    Trade,
    /// A record: its label, and its body from the next cache line on, which may be several records' worth.
    Mail,
    /// The charges of the messages received come to `number`.
    Credit,
    /// A receive has begun to take message `number`.
    Grant,
    /// Member `from` has status `index` after call `number`. An error's kind and one more than its
    /// culprit are `first` and `second`; the body is its text, a zero, and a failure's.
    Left,
    /// Member `to` is being waited for: say so if it has left.
    Watch,
    /// The group is not known here, so member `from` has dropped it.
    Unknown,
    /// The ranks that member `from` takes to be the survivors.
    Will,
    /// Member `from` has its link in the group of survivors.
    Joined,
    /// Process `first` is lost, in the way `index`, or exits with status `second`. The body may say more.
    Lost,
    /// The sender is closing. The body lists `number` processes that have done so in good order.
    Parting,
    /// That many have been noted.
    Parted,
    /// Add `number` to counter `group`, and raise its flag if `index` is 1. `first` names the question.
    Count,
    /// Before question `first` the count was `number`, and the flag is `index`.
    Counted,
}

/// In place of a lane.
pub(crate) const NO_LANE: u32 = u32::MAX;

/// The head of a frame. `from` and `to` are members of `group`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    pub kind: Kind,
    pub group: u64,
    pub from: usize,
    pub to: usize,
    pub index: usize,
    pub number: u64,
    pub first: u32,
    pub second: u32,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Packed {
    small: [u16; 4],
    large: [u64; 2],
    medium: [u32; 2],
}

impl Frame {
    pub fn new(kind: Kind) -> Self {
        Self { kind, group: 0, from: 0, to: 0, index: 0, number: 0, first: 0, second: 0 }
    }

    pub fn to_head(self) -> Head {
        let small = [self.kind as usize, self.from, self.to, self.index].map(|field| field as u16);
        bytemuck::cast(Packed {
            small,
            large: [self.group, self.number],
            medium: [self.first, self.second],
        })
    }

    pub fn from_head(head: &Head) -> Option<Self> {
        let Packed { small, large: [group, number], medium: [first, second] } =
            bytemuck::cast(*head);
        let [kind, from, to, index] = small.map(usize::from);
        Some(Self { kind: *KINDS.get(kind)?, group, from, to, index, number, first, second })
    }
}
