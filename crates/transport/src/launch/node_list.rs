//! Slurm's way to write many hosts: `gpu[08-11,15],rack[1-2]-n[1-4],login`.

/// The first host of `list`, or `None` if the list is malformed up to there.
pub(super) fn first_host(list: &str) -> Option<String> {
    let (mut host, mut rest) = (String::new(), list);
    loop {
        let plain = rest.find(['[', ']', ',', ' ']).unwrap_or(rest.len());
        host += &rest[..plain];
        match rest[plain..].chars().next() {
            Some('[') => {}
            Some(']') => return None,
            _ => return (!host.is_empty()).then_some(host),
        }
        let (ranges, after) = rest[plain + 1..].split_once(']')?;
        // A range's lower bound is written with the zeros that pad its names.
        let lowest = ranges.split([',', '-']).next()?;
        if lowest.is_empty() || !lowest.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return None;
        }
        host += lowest;
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::first_host;

    #[test]
    fn the_first_host_is_the_one_that_scontrol_shows_first() {
        for (list, first) in [
            ("login", "login"),
            ("a-1,b-2", "a-1"),
            ("gpu[08-11,15]", "gpu08"),
            ("gpu[7,09-11],cpu[1-2]", "gpu7"),
            ("login,gpu[1-2]", "login"),
            ("rack[1-2]-n[003-004]", "rack1-n003"),
            ("n[9-10].cluster.example,m", "n9.cluster.example"),
            ("127.0.0.[1-2]", "127.0.0.1"),
        ] {
            assert_eq!(first_host(list).as_deref(), Some(first), "{list}");
        }
    }

    #[test]
    fn a_malformed_list_has_no_first_host() {
        for list in ["", ",a", "n[1-2", "n[]", "n1]", "n[[1]]", "n[-3]"] {
            assert_eq!(first_host(list), None, "{list}");
        }
    }
}
