//! A line of one of the compiler's `-fdump-tree-*-lineno` dumps.

/// Such as `[a.f90:7:9] p.data = [a.f90:7:9] &x;`.
pub struct Statement<'a> {
    pub place: &'a str,
    /// With no place in it, and no semicolon.
    pub text: String,
}

impl<'a> Statement<'a> {
    /// With the first place in `line`. `None` if it has none, as a declaration does.
    pub fn read(line: &'a str) -> Option<Self> {
        let line = line.trim();
        let (before, file, place) =
            line.match_indices("] ").find_map(|(at, _)| place_ending(&line[..at]))?;
        let opening = format!("[{file}:");
        let rest = line.split(&opening).skip(1).filter_map(|part| Some(part.split_once("] ")?.1));
        let text: String = [before].into_iter().chain(rest).collect();
        Some(Self { place, text: text.trim_end_matches(';').into() })
    }
}

/// If `text` ends in a place but for its bracket: what comes before that, the file, and the place.
fn place_ending(text: &str) -> Option<(&str, &str, &str)> {
    let (rest, _column) = text.rsplit_once(':')?;
    let (rest, _) = rest.rsplit_once(':').filter(|(_, line)| line.parse::<u32>().is_ok())?;
    // A file's name may have pairs of brackets too.
    let mut depth = 1;
    let (before, file) = rest.rsplit_once(|letter| {
        depth += i32::from(letter == ']') - i32::from(letter == '[');
        depth == 0
    })?;
    Some((before, file, &text[before.len() + 1..]))
}
