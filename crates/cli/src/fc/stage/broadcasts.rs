//! Tells the runtime what each call for a `co_broadcast` is, by a suffix on the name that is called.
//!
//! The compiler broadcasts a type that has allocatable components one component at a time. It leaves
//! parts of their descriptors unset, so nothing at run time tells them from a pointer such as
//! `p => x%r`. Its first translation does: there each has a temporary, and is spelled out. A later
//! dump gives each call a place of its own in the source, and the assembly's comments repeat that.
//! The runtime's `collective/broadcast.rs` has the entry points.

use std::collections::HashMap;

use anyhow::{Result, bail};
use memchr::memmem;

use super::statement::Statement;

pub const ENTRY: &str = "_gfortran_caf_co_broadcast";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mark {
    /// The program's own argument.
    Whole,
    Component,
    /// A component whose own components have just gone. It would overwrite their addresses.
    Again,
    /// An array of deferred length, whose length is given as 0.
    Unmeasured,
    /// A polymorphic component or a string of deferred length, of which only the address is given.
    Boxed,
}

impl Mark {
    fn suffix(self) -> &'static str {
        match self {
            Self::Whole => "_whole",
            Self::Component => "_component",
            Self::Again => "_again",
            Self::Unmeasured => "_unmeasured",
            Self::Boxed => "_boxed",
        }
    }
}

/// The marks of one file's calls for components, by the names of their descriptors.
pub struct Broadcasts(HashMap<String, Mark>);

/// The descriptor's name, if `call` broadcasts a component. Only then is the length of `errmsg=` a
/// null pointer.
fn component<'a>(call: &'a Statement) -> Option<&'a str> {
    let arguments = call.text.strip_prefix(ENTRY)?.strip_prefix(" (")?.strip_suffix(", 0B)")?;
    Some(bare(arguments.split(", ").next()?))
}

fn bare(address: &str) -> &str {
    let address = address.trim_start_matches("(void *) ").trim_start_matches("(void * restrict) ");
    address.trim_start_matches('&')
}

/// Whether the expression `inner` selects something from `outer`.
fn is_within(inner: &str, outer: &str) -> bool {
    let mut after = inner.match_indices(outer).map(|(at, _)| &inner[at + outer.len()..]);
    after.any(|rest| rest.starts_with(['.', '-', ' ', ')']))
}

impl Broadcasts {
    /// Reads the output of `-fdump-tree-original-lineno`.
    pub fn read(tree: &str) -> Result<Self> {
        let (mut marks, mut fields) = (HashMap::new(), HashMap::<String, String>::new());
        let mut last = ("", String::new());
        let matters =
            |line: &&str| [".data = ", ".dtype = ", ENTRY].iter().any(|s| line.contains(s));
        for statement in tree.lines().filter(matters).filter_map(Statement::read) {
            let Statement { place, text } = &statement;
            let Some(name) = component(&statement) else {
                fields.extend(text.split_once(" = ").map(|(to, from)| (to.into(), from.into())));
                continue;
            };
            let field = |field| fields.get(&format!("{name}.{field}")).map_or("", String::as_str);
            let (address, kind) = (field("data"), field("dtype"));
            let mut words = address.split([' ', '(', ')', '[']);
            if words.any(|word| {
                word.starts_with("parm.") && word.ends_with(".data") && !fields.contains_key(word)
            }) {
                bail!(
                    "{place}: gfortran loses this array in co_broadcast, as its type has allocatable \
                     components; broadcast one element at a time"
                );
            }
            let is_boxed = fields.contains_key(&format!("{}.dtype", bare(address)));
            let is_after_its_parts = last.0 == *place && is_within(&last.1, bare(address));
            let mark = match kind.rsplit(".type=").next() {
                Some("5}") if is_after_its_parts => Mark::Again,
                Some("6}") if is_boxed => Mark::Boxed,
                Some("6}") if kind.contains(".elem_len=0,") && address.ends_with(".data") => {
                    Mark::Unmeasured
                }
                Some("7}") => Mark::Boxed,
                _ => Mark::Component,
            };
            marks.insert(name.to_owned(), mark);
            last = (place, address.to_owned());
        }
        Ok(Self(marks))
    }

    fn has_components(&self) -> bool {
        !self.0.is_empty()
    }

    /// The mark at each place in `graph`, the output of `-fdump-tree-cfg-lineno`. `None` if it has
    /// several, as a file that is included twice may.
    fn by_place<'a>(&self, graph: &'a str) -> HashMap<&'a str, Option<Mark>> {
        let mut places = HashMap::new();
        for call in graph.lines().filter(|line| line.contains(ENTRY)).filter_map(Statement::read) {
            let mark = component(&call).map_or(Some(Mark::Whole), |name| self.0.get(name).copied());
            let known = places.entry(call.place).or_insert(mark);
            *known = known.filter(|_| *known == mark);
        }
        places
    }

    /// Renames the calls in `assembly`. It was made with `-dP`, in the same run as `graph`.
    pub fn mark(&self, assembly: &[u8], graph: &str) -> Result<Vec<u8>> {
        let places = self.by_place(graph);
        let (mut marked, mut comment) = (Vec::with_capacity(assembly.len()), String::new());
        for line in assembly.split_inclusive(|&byte| byte == b'\n') {
            if line.starts_with(b"#") || line.starts_with(b"//") {
                comment += &String::from_utf8_lossy(line);
                continue;
            }
            // Text in quotes is the program's, or the debugger's.
            let found = memmem::find(line, ENTRY.as_bytes()).filter(|_| !line.contains(&b'"'));
            let (head, tail) = line.split_at(found.map_or(0, |at| at + ENTRY.len()));
            let suffix = found.map_or(Ok(""), |_| self.suffix(&places, &comment))?;
            marked.extend([head, suffix.as_bytes(), tail].into_iter().flatten());
            comment.clear();
        }
        Ok(marked)
    }

    /// For the instruction that follows `comment`.
    fn suffix(&self, places: &HashMap<&str, Option<Mark>>, comment: &str) -> Result<&'static str> {
        match place_of_call(comment).and_then(|place| *places.get(&*place)?) {
            Some(mark) => Ok(mark.suffix()),
            None if !self.has_components() => Ok(Mark::Whole.suffix()),
            // The runtime gets these right without a mark, or refuses them.
            None if self.0.values().all(|&mark| mark == Mark::Component) => Ok(""),
            None => bail!(
                "cannot tell apart the calls that gfortran makes for co_broadcast of a nested type, \
                 as happens with -mcmodel=large or a file that is included twice; broadcast the \
                 components one by one"
            ),
        }
    }
}

/// Finds `"a.f90":7:9 discrim 2` in the description of a call, and writes it as the dumps do.
fn place_of_call(comment: &str) -> Option<String> {
    let (before, after) = comment.split_once("(call_insn")?.1.split_once("\":")?;
    let (file, mut words) = (before.rsplit_once(" \"")?.1, after.split_whitespace());
    let place = format!("{file}:{}", words.next()?);
    match words.next()? {
        "discrim" => Some(format!("{place} discrim {}", words.next()?)),
        _ => Some(place),
    }
}
