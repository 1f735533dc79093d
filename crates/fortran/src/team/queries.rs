//! The intrinsic functions that ask about images and teams.

use super::Team;
use crate::compiler::is_15;
use crate::descriptor::Descriptor;
use crate::fault::{Outcome, stat};
use crate::job::{State, image, terminate};

fn answer<T>(function: &str, outcome: Outcome<T>) -> T {
    outcome.unwrap_or_else(|fault| terminate(&format!("{function}: {}", fault.text())))
}

/// The team that an argument holds, or the current one if it is null.
#[inline]
fn held(function: &str, team: *const Team) -> &'static Team {
    if team.is_null() { image().team() } else { answer(function, Team::of(team)) }
}

/// The same for a team that is passed by reference, which gfortran 15 never does.
fn referred(function: &str, team: *const *const Team) -> &'static Team {
    // SAFETY: the compiler passed it.
    held(function, if is_15() || team.is_null() { std::ptr::null() } else { unsafe { *team } })
}

/// In gfortran 15 the first argument says how many teams to go up.
#[inline]
fn held_or_above(function: &str, team: *const Team) -> &'static Team {
    if !is_15() {
        return held(function, team);
    }
    image().team().lineage().nth(team.addr() as u32 as usize).unwrap_or(image().initial)
}

/// The indices of the team's images that are in `state`.
fn indices(team: &Team, state: State) -> Vec<i32> {
    let is_so = |&(_, &other): &(i32, &usize)| image().state(other) == state;
    (1..).zip(team.images).filter(is_so).map(|(index, _)| index).collect()
}

#[unsafe(no_mangle)]
extern "C" fn _gfortran_caf_this_image(team: *const Team) -> i32 {
    held_or_above("this_image", team).index
}

/// In gfortran 15 the second argument is `failed=`, or -1.
#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_num_images(team: *const Team, number: *const i32) -> i32 {
    let team = held_or_above("num_images", team);
    let count = match number.addr() as i32 {
        0 if is_15() => team.images.len() - indices(team, State::Failed).len(),
        1 if is_15() => indices(team, State::Failed).len(),
        _ if is_15() || number.is_null() => team.images.len(),
        // SAFETY: the compiler passed it.
        _ => answer("num_images", team.numbered(unsafe { *number })).len(),
    };
    count as i32
}

/// An index past the team's counts as stopped, as GCC's tests have it.
#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_image_status(index: i32, team: *const *const Team) -> i32 {
    match referred("image_status", team).image_at(index).map(|other| image().state(other)) {
        Ok(State::Running) => 0,
        Ok(State::Failed) => stat::FAILED_IMAGE,
        Ok(State::Stopped) | Err(_) => stat::STOPPED_IMAGE,
    }
}

/// The program frees the list.
fn list(result: Descriptor, indices: &[i32], kind: *const i32) {
    // SAFETY: the compiler passed it.
    let size = unsafe { kind.as_ref() }.map_or(result.head().element_bytes, |&kind| kind as usize);
    // SAFETY: `malloc` has no preconditions. An empty list is allocated too.
    let data = unsafe { libc::malloc((indices.len() * size).max(1)) }.cast::<u8>();
    for (at, &index) in indices.iter().enumerate() {
        // SAFETY: the list has room, and no integer is larger than this.
        unsafe { data.add(at * size).copy_from(i128::from(index).to_le_bytes().as_ptr(), size) };
    }
    result.set_list(data, indices.len(), size);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_failed_images(
    result: Descriptor,
    team: *const *const Team,
    kind: *const i32,
) {
    list(result, &indices(referred("failed_images", team), State::Failed), kind);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_stopped_images(
    result: Descriptor,
    team: *const *const Team,
    kind: *const i32,
) {
    list(result, &indices(referred("stopped_images", team), State::Stopped), kind);
}

#[unsafe(no_mangle)]
extern "C" fn _gfortran_caf_team_number(team: *const Team) -> i32 {
    held("team_number", team).number
}

/// The levels are `initial_team`, `parent_team` and `current_team` of `iso_fortran_env`.
#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_get_team(level: *const i32) -> &'static Team {
    let current = image().team();
    // SAFETY: the compiler passed it.
    match if is_15() { None } else { unsafe { level.as_ref() } } {
        Some(0) => image().initial,
        Some(1) => current.parent.unwrap_or(current),
        Some(2) | None => current,
        Some(level) => terminate(&format!("get_team: there is no level {level}")),
    }
}
