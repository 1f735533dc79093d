//! Refuses a collective on one part of each element of an array, such as `x%r` or `z%re`.
//!
//! The compiler passes the whole elements. Only its parse tree shows that less was meant.

use anyhow::{Result, bail};

use super::parse_tree::{self, Line};

/// Reads a parse tree.
pub fn check(parsed: &str) -> Result<()> {
    for Line { procedure, text: line, .. } in parse_tree::lines(parsed) {
        let Some((name, arguments)) =
            line.split_once("CALL _gfortran_co_").and_then(|(_, call)| call.split_once(" (("))
        else {
            continue;
        };
        let operand = arguments.strip_prefix("a = ").unwrap_or(arguments);
        let Some(part) = part_of_each(operand) else { continue };
        // The runtime sees that it cannot reduce a derived type, and gives that to `stat=`.
        if name == "broadcast" || !part.starts_with('%') {
            let variable = operand.split(['(', ' ', '[']).next().unwrap_or_default();
            let variable = variable.rsplit(':').next().unwrap_or_default();
            bail!(
                "in {procedure}, co_{name} is given a part of each element of `{variable}`, but \
                 gfortran would pass all of them; copy that part to an array of its own, and back"
            );
        }
    }
    Ok(())
}

/// If `operand` selects from each element of an array, the text from its last selection on.
///
/// It is written like `main:x(main:i , :3) % r)`, where the last bracket ends it.
fn part_of_each(operand: &str) -> Option<&str> {
    let (mut depth, mut is_array, mut part) = (0, false, None);
    // Whether the name that ends here is a scope's. The colon after one makes no range.
    let (mut word, mut scope_may_end) = (0, true);
    for (at, letter) in operand.char_indices() {
        let rest = &operand[at..];
        match letter {
            ')' if depth == 0 => break,
            '(' | '[' => {
                is_array |= depth == 0 && rest.starts_with("(FULL)");
                depth += 1;
            }
            ')' | ']' => depth -= 1,
            ':' if scope_may_end
                && operand[word..].starts_with(|c: char| c.is_alphabetic() || c == '_') =>
            {
                (word, scope_may_end) = (at + 1, false);
                continue;
            }
            ':' => is_array |= depth == 1,
            ' ' if depth == 0
                && is_array
                && (rest.starts_with(" %") || rest.starts_with(" INQUIRY")) =>
            {
                part = Some(&rest[1..]);
            }
            _ => {}
        }
        if !(letter.is_alphanumeric() || "_@$.".contains(letter)) {
            (word, scope_may_end) = (at + 1, true);
        }
    }
    part
}

#[cfg(test)]
mod tests {
    use super::part_of_each;

    #[test]
    fn only_a_selection_after_a_range_is_a_part_of_each() {
        for operand in [
            "p:y(FULL) % s)",
            "p:y(p:i:p:j) % s)",
            "p:y(p:i:) % s)",
            "p:y(2_8:p:j) % s)",
            "p:y(p:i:__convert_i4_i8[[((p:j))]]) % s)",
            "p:h((+ p:i 1)) % ps(FULL) % s)",
            "p:z(block@1:k , ::2_8) INQUIRY_IM )",
        ] {
            assert!(part_of_each(operand).is_some(), "{operand}");
        }
        for operand in [
            "p:y(FULL)) (p:roots(1:2) % s)",
            "p:y(p:i) % s)",
            "p:y(p:o % i , block@1:k) % s(FULL))",
            "p:y(__max_i4[[((p:i) (p:j))]]) % s)",
            "p:h(_gfortran_sum_i4[[((p:l(1:2_8)))]]) % ps(:p:j))",
            "p:c(:)(2:3))",
            "p:z(1 , 1) INQUIRY_IM )",
        ] {
            assert_eq!(part_of_each(operand), None, "{operand}");
        }
    }
}
