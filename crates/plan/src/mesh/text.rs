//! A mesh's shape as people write it.

use super::{Mesh, MeshError};
use std::fmt;
use std::str::FromStr;

const SIGNS: [char; 2] = ['=', ':'];
const SEPARATORS: [char; 3] = [',', '*', '×'];

/// Reads lengths that are set apart by `x`, `×`, `*`, a comma or a space. Either all have names,
/// before `=` or `:`, or none has.
///
/// ```
/// # use rankwise_plan::Mesh;
/// assert_eq!("2 X 4".parse(), Mesh::new([2, 4]));
/// assert_eq!("host=2, gpu=4".parse(), Mesh::new([2, 4])?.named(["host", "gpu"]));
/// # Ok::<(), rankwise_plan::MeshError>(())
/// ```
impl FromStr for Mesh {
    type Err = MeshError;

    fn from_str(text: &str) -> Result<Self, MeshError> {
        let expected = "a mesh, such as 2x4 or host=2,gpu=4";
        let (names, sizes) =
            scan(text).ok_or_else(|| MeshError::Syntax { text: text.into(), expected })?;
        let mesh = Self::new(sizes)?;
        if names.is_empty() { Ok(mesh) } else { mesh.named(names) }
    }
}

fn scan(text: &str) -> Option<(Vec<&str>, Vec<usize>)> {
    let (mut names, mut sizes, mut rest) = (Vec::new(), Vec::new(), text.trim());
    loop {
        if !rest.starts_with(|c: char| c.is_ascii_digit()) {
            let (name, length) = rest.split_once(SIGNS)?;
            names.push(name.trim_end());
            rest = length.trim_start();
        }
        let (digits, after) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        sizes.push(digits.parse().ok()?);
        if after.is_empty() {
            return Some((names, sizes));
        }
        rest = skip_separator(after)?.trim_start();
    }
}

/// An `x` separates, unless it is a name (`y=2 x=4`) or starts one after a space (`y=2 xs=4`).
fn skip_separator(text: &str) -> Option<&str> {
    let next = text.trim_start();
    let spaced = next.len() < text.len();
    let after_x = next.strip_prefix(['x', 'X']).filter(|rest| {
        let starts_name = spaced && rest.starts_with(|c: char| c.is_alphabetic() || c == '_');
        !starts_name && !rest.trim_start().starts_with(SIGNS)
    });
    next.strip_prefix(SEPARATORS).or(after_x).or(spaced.then_some(next))
}

/// Why `name` could not be read back, or shown on one line.
pub(super) fn fault(name: &str) -> Option<&'static str> {
    if name.is_empty() || name.trim() != name {
        Some("it is empty, or has a space at one end")
    } else if name.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
        Some("it starts like a number")
    } else if name.contains(SIGNS) || name.contains(',') || name.contains(char::is_control) {
        Some("it holds '=', ':', ',' or a control character")
    } else {
        None
    }
}

/// The shape, as `2x4` or `host=2,gpu=4`.
impl fmt::Display for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.sizes.iter().enumerate().try_for_each(|(axis, size)| {
            let gap = |separator| if axis == 0 { "" } else { separator };
            match self.names.get(axis) {
                Some(name) => write!(f, "{}{name}={size}", gap(",")),
                None => write!(f, "{}{size}", gap("x")),
            }
        })
    }
}
