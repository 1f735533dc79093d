//! Finds coindexed accesses that gfortran translates wrongly, and that no runtime could notice.
//!
//! One that can never be right is an error. One that depends on what the program does is a warning.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};

use super::parse_tree::{self, Line};
use super::statement::Statement;

/// How the compiler opens the address that it subtracts, to get an offset within a coarray.
const LESS: &str = " - (integer(kind=8)) ";

/// Gives the warnings. `tree` is from `-fdump-tree-original-lineno`, and `parsed` is the parse tree.
pub fn check(tree: &str, parsed: &str) -> Result<Vec<String>> {
    let (deep_types, mut warnings) = (with_allocatable_components(parsed), Vec::new());
    let (mut addresses, mut gets_deep_type) = (HashMap::new(), false);
    for line in
        tree.lines().filter(|line| ["caf_", "token", ".data = "].iter().any(|s| line.contains(s)))
    {
        let Some(Statement { place, text }) = Statement::read(line) else {
            gets_deep_type |= type_of_result(line).is_some_and(|name| deep_types.contains(name));
            continue;
        };
        if text.starts_with("_gfortran_caf_atomic_") && text.contains(&format!("{LESS}((struct ")) {
            bail!(
                "{place}: gfortran gets the wrong address for an atomic variable in a type that has \
                 allocatable components; make it a coarray of its own"
            );
        } else if text.starts_with("_gfortran_caf_get_from_remote ")
            && std::mem::take(&mut gets_deep_type)
        {
            warnings.push(format!(
                "{place}: gfortran does not copy the allocatable components of an object from another \
                 image, but shares them; get each component instead"
            ));
        } else if !text.starts_with("_gfortran_") && passes_a_later_part(&text, &addresses) {
            warnings.push(format!(
                "{place}: this coarray argument may not begin its coarray, but gfortran's puts and \
                 gets through the dummy take it that it does; pass the whole coarray"
            ));
        } else if let Some((name, address)) = text.split_once(".data = ") {
            addresses.insert(name.to_owned(), address.to_owned());
        }
    }
    for Line { procedure, text, .. } in parse_tree::lines(parsed) {
        warnings.extend(gets_within_a_put(text).then(|| {
            format!(
                "in {procedure}: gfortran 15 reads this image's x in a statement like y[p] = x[q] + 1; \
                 get the value in a statement of its own"
            )
        }));
    }
    warnings.extend(laid_out_twice(parsed).map(|name| {
        format!(
            "gfortran lays out the type `{name}` wrongly for puts and gets, as it has an array pointer \
             and is not from a module; define it in one"
        )
    }));
    Ok(warnings)
}

/// The names of such derived types.
fn with_allocatable_components(parsed: &str) -> HashSet<&str> {
    let is_one = |line: &Line| {
        line.attributes.starts_with("(DERIVED") && line.attributes.contains("ALLOC-COMP")
    };
    parse_tree::lines(parsed).filter(is_one).map(|line| line.symbol).collect()
}

/// The types that accessors use, in which they take an array pointer to have another size, and
/// something lies after that pointer. Only a module's types are spared.
fn laid_out_twice(parsed: &str) -> impl Iterator<Item = &str> {
    let [mut modules, mut accessed, mut followed] = [(); _].map(|()| HashSet::new());
    let (mut suspects, mut last) = (BTreeMap::new(), Line::default());
    let is_component =
        |line: &Line| line.attributes.starts_with("(DERIVED") && line.text.starts_with('(');
    let is_pointer = |line: &Line| is_component(line) && line.text.contains(" POINTER DIMENSION");
    for line in parse_tree::lines(parsed) {
        if line.attributes.starts_with("(MODULE") {
            modules.insert(line.symbol);
        } else if line.procedure.starts_with("_caf_") {
            accessed.insert(line.symbol);
        } else if is_pointer(&line)
            && !line.attributes.contains("USE-ASSOC")
            && !line.procedure.starts_with("__")
        {
            suspects.insert(line.symbol, line.procedure);
        }
        // What follows may be a component, or the next element of an array.
        if is_component(&line) {
            followed.extend(is_pointer(&last).then_some(line.symbol));
            followed.extend(derived(line.text));
        } else if line.attributes.contains(" DIMENSION") {
            followed.extend(derived(line.kind));
        }
        last = line;
    }
    let is_wrong = move |(name, home): &(&str, &str)| {
        !modules.contains(home) && accessed.contains(name) && followed.contains(name)
    };
    suspects.into_iter().filter(is_wrong).map(|(name, _)| name)
}

/// The derived type that a declaration in the parse tree names.
fn derived(declaration: &str) -> Option<&str> {
    declaration.split_once("(DERIVED ")?.1.split(')').next()
}

/// The derived type, if `line` declares the scalar or the array that a get fills.
fn type_of_result(line: &str) -> Option<&str> {
    let (name, _) = line.trim().strip_prefix("struct ")?.split_once(" caf_res.")?;
    let element = name.strip_prefix("array").and_then(|rest| rest.get(2..)?.strip_prefix('_'));
    element.or(Some(name))
}

/// Whether `call` passes a coarray's token with an offset that is not known to be 0, for a dummy
/// that has no descriptor. `addresses` has where the descriptors so far begin.
fn passes_a_later_part(call: &str, addresses: &HashMap<String, String>) -> bool {
    let arguments: Vec<_> = call.split(", ").map(|word| word.trim_end_matches(')')).collect();
    arguments.windows(2).skip(1).any(|pair| {
        let is_token = pair[0].ends_with("token") || pair[0].starts_with("caf_token.");
        let mut words = pair[1].split([' ', '(', ')']);
        let section =
            words.find_map(|word| word.strip_suffix(".data").filter(|_| word.starts_with("parm.")));
        // A polymorphic array has a descriptor too.
        is_token
            && !pair[1].contains("._data.data")
            && match section {
                Some(name) if call.contains(&format!("&{name},")) => false,
                Some(name) => addresses.get(name).is_some_and(|at| !at.ends_with(")[0]")),
                // The procedure's own dummy begins where its caller said.
                None => {
                    pair[1] != "0" && (pair[1].contains(' ') || !pair[1].starts_with("caf_offset."))
                }
            }
    })
}

/// Whether `line` of the parse tree puts an expression that has a get in it. gfortran 16 makes none.
fn gets_within_a_put(line: &str) -> bool {
    let Some((_, arguments)) = line.split_once("CALL _F.caf_send (") else { return false };
    let mut depth = 0;
    let is_end = |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth == 0
    };
    let Some(value) = arguments.split_once(is_end).and_then(|(_, rest)| rest.strip_prefix(" ("))
    else {
        return false;
    };
    let is_variable = value.split(['(', '[']).next().is_some_and(|name| name.contains(':'));
    !is_variable && value.replace(")[THIS_IMAGE]", "").contains(")[")
}
