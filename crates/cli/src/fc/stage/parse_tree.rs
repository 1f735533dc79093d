//! The lines of the compiler's `-fdump-fortran-original`, which lists symbols and then statements.

#[derive(Clone, Copy, Default)]
pub struct Line<'a> {
    /// Or the module or program.
    pub procedure: &'a str,
    /// The last that was listed, and its type and attributes if they have come yet.
    pub symbol: &'a str,
    pub kind: &'a str,
    pub attributes: &'a str,
    pub text: &'a str,
}

pub fn lines(parsed: &str) -> impl Iterator<Item = Line<'_>> {
    parsed.lines().map(str::trim).scan(Line::default(), |line, text| {
        if let Some((_, name)) = text.split_once("|| symbol: '") {
            let symbol = name.split('\'').next().unwrap_or_default();
            *line = Line { procedure: line.procedure, symbol, ..Line::default() };
        }
        line.procedure = text.strip_prefix("procedure name = ").unwrap_or(line.procedure);
        line.kind = text.strip_prefix("type spec : ").unwrap_or(line.kind);
        line.attributes = text.strip_prefix("attributes: ").unwrap_or(line.attributes);
        Some(Line { text, ..*line })
    })
}
