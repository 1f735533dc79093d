//! The fingerprint of a call: what a rank posts in the opening exchange, and how posts merge.
//!
//! ```text
//! head | form | extents.. | ends of the pieces, if the rank chooses them.. | payload
//! ```
//!
//! Terms are exact, not a hash. For a list they leave room for 32 bytes in the first cache line.
//! Merging two ranks' terms gives terms that speak for both, so a post can speak for a block.

use crate::raw::{ElementType, Kind, MAX_DIMENSIONS, Request};
use rankwise_transport::POST_BYTES;

/// An extent that a receiver leaves to the sender.
pub(super) const OPEN: usize = usize::MAX;
/// Data of up to this size may share the terms' cache line.
pub(super) const IN_LINE: usize = 32;
/// What [`OPEN`] is for the number of axes.
const OPEN_NDIM: u8 = u8::MAX;
const WORD: usize = size_of::<u64>();
const LINE: usize = 64;
/// A post starts this far into a cache line.
const STAMP: usize = 8;

/// What holds for every rank that some terms speak for.
pub(super) mod flag {
    /// Its arguments are valid, and agree with the others'.
    pub const SOUND: u16 = 1;
    /// Its input is in its post.
    pub const CARRIED: u16 = 1 << 1;
    /// Other processes can borrow its input.
    pub const INPUT_SHARED: u16 = 1 << 2;
    /// Other processes can borrow its output.
    pub const OUTPUT_SHARED: u16 = 1 << 3;
    /// Its arrays are best walked in Fortran order.
    pub const BY_COLUMNS: u16 = 1 << 4;
    /// Its output takes the result whatever the lengths along the ragged axis.
    pub const SETTLED: u16 = 1 << 5;
    /// Its output has the right shape if the call is `EVEN`.
    pub const FITS_IF_EVEN: u16 = 1 << 6;
    /// It states the same length along the ragged axis as the others, or none.
    pub const EVEN: u16 = 1 << 7;
    /// It finds more ranks than cores on its host.
    pub const CROWDED: u16 = 1 << 8;
    /// It has described its arrays for borrowers already, and they will stay where they are.
    pub const DESCRIBED: u16 = 1 << 9;
    /// Its input is quick to combine: it has no gaps to walk twice, and no slow operator.
    pub const LIGHT: u16 = 1 << 10;
    /// Its input, if it has one, is best walked in C order.
    pub const INPUT_BY_ROWS: u16 = 1 << 11;
    /// The same for its output.
    pub const OUTPUT_BY_ROWS: u16 = 1 << 12;
    /// Its output, if it has one, is too large to stay in the cache, and nothing else in the call
    /// brings it there.
    pub const UNCACHED: u16 = 1 << 13;
    /// Its core's own cache has at least half of [`FULL_CACHE`](rankwise_plan::FULL_CACHE).
    pub const HALF_CACHE: u16 = 1 << 14;
    /// It has all of that.
    pub const FULL_CACHE: u16 = 1 << 15;
}

/// The arguments that must be the same on every rank.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(8))]
pub(super) struct Head {
    pub operation: u8,
    pub collective: u8,
    /// Zero for a user's operator, and for none.
    pub operator: u8,
    pub split_axis: u8,
    pub join_axis: u8,
    /// Whether pieces are chosen, and whether the call is dry.
    pub manner: u8,
    pub root: u16,
}

impl Head {
    #[inline]
    pub fn of(request: &Request) -> Self {
        // A call with a subject has no use for a root or axes, so its digest takes their place.
        let digest = request.subject.map_or(0, |subject| subject.digest());
        Self {
            operation: request.operation as u8,
            collective: request.collective as u8,
            operator: request.kernel.and_then(|kernel| kernel.builtin).map_or(0, |op| op as u8),
            // A value that does not fit is out of range, and fails the call anyway.
            split_axis: request.split_axis as u8 | (digest >> 16) as u8,
            join_axis: request.join_axis as u8 | (digest >> 24) as u8,
            manner: u8::from(request.chosen) | u8::from(request.dry) << 1,
            root: request.root.min(u16::MAX.into()) as u16 | digest as u16,
        }
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(8))]
pub(super) struct Form {
    size: u32,
    /// Zero if the element type is left open.
    kind: u8,
    ndim: u8,
    pub flags: u16,
}

impl Form {
    #[inline]
    pub fn new(element: Option<ElementType>, ndim: Option<usize>, flags: u16) -> Self {
        let (size, kind) =
            element.map_or((0, 0), |element| (element.size as u32, element.kind.code()));
        Self { size, kind, ndim: ndim.map_or(OPEN_NDIM, |ndim| ndim as u8), flags }
    }

    /// The same element, with so many axes and these flags.
    #[inline]
    pub fn with(self, ndim: usize, flags: u16) -> Self {
        Self { ndim: ndim as u8, flags, ..self }
    }

    /// The form as a word, with no flags.
    #[inline]
    pub fn unflagged(self) -> u64 {
        bytemuck::cast(Self { flags: 0, ..self })
    }

    /// The size of an element, if its type has a name.
    #[inline]
    pub fn named_size(&self) -> Option<usize> {
        (self.kind == Kind::NAMED).then_some(self.size as usize)
    }

    /// `None` if the type is left open, or has a name.
    #[inline]
    pub fn element(&self) -> Option<ElementType> {
        Some(ElementType { kind: Kind::from_code(self.kind)?, size: self.size as usize })
    }

    #[inline]
    pub fn ndim(&self) -> Option<usize> {
        (usize::from(self.ndim) <= MAX_DIMENSIONS).then_some(self.ndim.into())
    }
}

/// A published post, or the place for one.
#[derive(Clone, Copy)]
pub(super) struct Post(pub *mut u8);

impl Post {
    /// # Safety
    ///
    /// The post has been published in this call, and is at least that long.
    #[inline]
    pub unsafe fn word(self, index: usize) -> u64 {
        // SAFETY: the caller's promise; posts are aligned.
        unsafe { self.0.cast::<u64>().add(index).read() }
    }

    /// # Safety
    ///
    /// The post is this rank's, is not yet published, and has room.
    #[inline]
    pub unsafe fn set_word(self, index: usize, word: u64) {
        // SAFETY: the caller's promise. Volatile keeps a loop of two or three from becoming a call.
        unsafe { self.0.cast::<u64>().add(index).write_volatile(word) }
    }

    /// Fills the post with `text`, after its length. Gives the bytes that it then holds.
    ///
    /// # Safety
    ///
    /// As for [`Post::set_word`].
    pub unsafe fn set_text(self, text: &str) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            self.set_word(0, text.len() as u64);
            self.0.add(WORD).copy_from_nonoverlapping(text.as_ptr(), text.len());
        }
        WORD + text.len()
    }

    /// What [`Post::set_text`] wrote.
    ///
    /// # Safety
    ///
    /// The post has been published in this call, which outlasts the text.
    pub unsafe fn text<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise, and the range lies within the post.
        unsafe {
            let length = (self.word(0) as usize).min(POST_BYTES - WORD);
            std::slice::from_raw_parts(self.0.add(WORD), length)
        }
    }

    /// Where `bytes` of data lie after `words` words: in the first cache line if they fit there,
    /// and else from the start of a line.
    #[inline]
    pub fn payload(self, words: usize, bytes: usize) -> *mut u8 {
        let end = STAMP + words * WORD;
        let start = if end + bytes <= LINE { end } else { end.next_multiple_of(LINE) };
        self.0.wrapping_add(start - STAMP)
    }

    /// Whether a post of `room` bytes can take so much.
    #[inline]
    pub fn holds(room: usize, words: usize, bytes: usize) -> bool {
        words * WORD + LINE + bytes <= room
    }
}

/// What some ranks say of a call.
#[derive(Clone)]
pub(super) struct Terms {
    pub head: Head,
    pub form: Form,
    /// The axis along which inputs may differ. Its extent here is the longest.
    pub ragged: Option<usize>,
    pub extents: [usize; MAX_DIMENSIONS],
}

impl Terms {
    /// The index of the first extent in a post.
    pub const EXTENTS: usize = 2;

    pub fn new() -> Self {
        let (head, form) = (bytemuck::Zeroable::zeroed(), Form::new(None, None, 0));
        Self { head, form, ragged: None, extents: [0; MAX_DIMENSIONS] }
    }

    #[inline]
    pub fn has(&self, flags: u16) -> bool {
        self.form.flags & flags == flags
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.extents[..self.form.ndim().unwrap_or(0)]
    }

    /// The length of the terms in a post.
    #[inline]
    pub fn words(&self) -> usize {
        Self::EXTENTS + self.shape().len()
    }

    /// # Safety
    ///
    /// As for [`Post::set_word`].
    #[inline]
    pub unsafe fn write(&self, post: Post) {
        // SAFETY: a post has room for the longest terms.
        unsafe {
            post.set_word(0, bytemuck::cast(self.head));
            post.set_word(1, bytemuck::cast(self.form));
            for (axis, &extent) in self.shape().iter().enumerate() {
                post.set_word(Self::EXTENTS + axis, extent as u64);
            }
        }
    }

    /// Becomes the terms in a post, but for the ragged axis.
    ///
    /// # Safety
    ///
    /// The post has been published in this call.
    pub unsafe fn read(&mut self, post: Post) {
        // SAFETY: every post opens with terms.
        unsafe {
            (self.head, self.form) = (bytemuck::cast(post.word(0)), bytemuck::cast(post.word(1)));
            for axis in 0..self.shape().len() {
                self.extents[axis] = post.word(Self::EXTENTS + axis) as usize;
            }
        }
    }

    /// The words that [`Terms::write`] writes.
    #[inline]
    pub fn listed(&self) -> impl Iterator<Item = u64> {
        let extents = self.shape().iter().map(|&extent| extent as u64);
        [bytemuck::cast(self.head), bytemuck::cast(self.form)].into_iter().chain(extents)
    }

    /// Whether those are `words`.
    #[inline]
    pub fn is(&self, words: &[u64]) -> bool {
        let [head, form, extents @ ..] = words else { return false };
        (*head, *form) == (bytemuck::cast(self.head), bytemuck::cast(self.form))
            && extents.iter().zip(&self.extents).all(|(&word, &extent)| word == extent as u64)
    }

    /// Becomes the terms that were [listed](Terms::listed) as `words`, but for the ragged axis.
    #[inline]
    pub fn restore(&mut self, words: &[u64]) {
        assert!(
            words.len() == Self::EXTENTS + bytemuck::cast::<_, Form>(words[1]).ndim().unwrap_or(0)
        );
        // SAFETY: the words are laid out as a post is, and are as many as their form says.
        unsafe { self.read(Post(words.as_ptr().cast_mut().cast())) };
    }

    /// Makes these terms speak for the ranks of `post` too.
    ///
    /// # Safety
    ///
    /// The post has been published in this call.
    #[inline]
    pub unsafe fn merge(&mut self, post: Post) {
        // SAFETY: every post opens with terms, and theirs are laid out as the checks here find.
        let word = |index: usize| unsafe { post.word(index) };
        let theirs: Form = bytemuck::cast(word(1));
        self.form.flags &= theirs.flags;
        let alike = self.form.unflagged() == theirs.unflagged();
        let mut agreed =
            word(0) == bytemuck::cast::<_, u64>(self.head) && (alike || self.fill_in(theirs));
        if let (true, Some(ndim)) = (agreed, theirs.ndim()) {
            for (axis, mine) in self.extents[..ndim].iter_mut().enumerate() {
                let theirs = word(Self::EXTENTS + axis) as usize;
                if *mine == theirs || theirs == OPEN {
                } else if *mine == OPEN {
                    *mine = theirs;
                } else if Some(axis) == self.ragged {
                    *mine = theirs.max(*mine);
                    self.form.flags &= !flag::EVEN;
                } else {
                    agreed = false;
                }
            }
        }
        if !agreed {
            self.form.flags &= !flag::SOUND;
        }
    }

    /// Takes from `theirs` what is open here, and says whether the rest agrees.
    fn fill_in(&mut self, theirs: Form) -> bool {
        let mine = &mut self.form;
        if mine.kind == 0 {
            (mine.size, mine.kind) = (theirs.size, theirs.kind);
        }
        if let (None, Some(ndim)) = (mine.ndim(), theirs.ndim()) {
            mine.ndim = theirs.ndim;
            self.extents[..ndim].fill(OPEN);
        }
        (theirs.kind == 0 || (mine.size, mine.kind) == (theirs.size, theirs.kind))
            && (theirs.ndim == OPEN_NDIM || mine.ndim == theirs.ndim)
    }
}
