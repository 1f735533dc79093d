//! Finds a get within the subscripts of another access to an image, as in `a(k[q])[p]`.
//!
//! gfortran drops the inner image, and reads this one's `k`. It does that before it shows its parse
//! tree, unless it is compiling for a single image.

use super::parse_tree::{self, Line};

/// What is known of the variable that is being read at one depth of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    is_coindexed: bool,
    has_get_within: bool,
    /// Whether this or an earlier variable at this depth is a get, or has one.
    has_any_get: bool,
}

/// Gives the warnings. `parsed` was made with `-fcoarray=single`.
pub fn check(parsed: &str) -> impl Iterator<Item = String> {
    parse_tree::lines(parsed).filter(|line| is_nested(line.text)).map(|Line { procedure, .. }| {
        format!(
            "in {procedure}: gfortran reads this image's k in an access like a(k[q])[p] or a[k[q]]; \
             get the subscript in a statement of its own"
        )
    })
}

/// In the parse tree, that is written like `main:a(main:k()[main:q])[main:p]`.
fn is_nested(statement: &str) -> bool {
    let text = statement.replace("[THIS_IMAGE]", "").replace(" % ", "%");
    let (mut level, mut outer, mut previous) = (Level::default(), Vec::new(), ' ');
    for letter in text.chars() {
        match letter {
            '(' | '[' => {
                level.is_coindexed |= letter == '[' && previous == ')';
                level.has_any_get |= level.is_coindexed;
                outer.push(std::mem::take(&mut level));
            }
            ')' | ']' => {
                let inner = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.has_get_within |= inner.has_any_get;
                level.has_any_get |= inner.has_any_get;
                if level.is_coindexed && level.has_get_within {
                    return true;
                }
            }
            ' ' | ':' => level = Level { has_any_get: level.has_any_get, ..Level::default() },
            _ => {}
        }
        previous = letter;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::is_nested;

    #[test]
    fn a_get_counts_only_within_a_variable_that_is_coindexed() {
        for nested in [
            "p:u(p:x()[2] % i)[2]",
            "p:x()[2] % v(p:s()[2])",
            "p:u(1:__convert_i4_i8[[((p:s()[2]))]])[2]",
            "p:u(2)[p:s()[2]]",
        ] {
            assert!(is_nested(nested), "{nested}");
        }
        for apart in [
            "p:x()[THIS_IMAGE] % v(p:s()[2])",
            "p:u(p:s()[THIS_IMAGE])[2]",
            "ASSIGN p:v(p:s()[2]) (+ p:u(1)[2] __abs_i4[[((p:s()[2]))]])",
            "p:v(p:s()[1]:p:s()[2])",
        ] {
            assert!(!is_nested(apart), "{apart}");
        }
    }
}
