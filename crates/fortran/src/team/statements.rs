//! `form team`, `change team`, `end team` and `sync team`.
//!
//! gfortran 15 passes a team by reference, and none of the arguments that follow it in 16.

use super::Team;
use crate::compiler::is_15;
use crate::fault::{Fault, Outcome, Status};
use crate::job::image;
use crate::memory;
use rankwise::raw::Operation;
use rankwise_transport::MAX_RANKS;

fn status(stat: *mut i32, message: *mut u8, room: usize) -> Status {
    if is_15() { Status::NONE } else { Status::new(stat, message, room) }
}

fn team(argument: *const Team) -> Outcome<&'static Team> {
    // SAFETY: the compiler passed it.
    Team::of(if is_15() { unsafe { *argument.cast() } } else { argument })
}

/// For a constant, the compiler passes the address of its address. Both are then on the stack.
fn new_index(argument: *const i32) -> i32 {
    const FRAME: usize = 1 << 20;
    // SAFETY: the compiler passed it, and an aligned word lies within one page.
    unsafe {
        let is_index = (1..=MAX_RANKS as i32).contains(&*argument);
        let outer = argument.cast::<*const i32>();
        let is_indirect =
            !is_index && outer.is_aligned() && (*outer).addr().abs_diff(outer.addr()) < FRAME;
        if is_indirect { **outer } else { *argument }
    }
}

impl Team {
    fn is_child_of(&self, other: &Self) -> bool {
        self.parent.is_some_and(|parent| std::ptr::eq(parent, other))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_form_team(
    number: i32,
    variable: *mut *const Team,
    index: *const i32,
    stat: *mut i32,
    message: *mut u8,
    room: usize,
) {
    let status = status(stat, message, room);
    let index = (!is_15() && !index.is_null()).then(|| new_index(index));
    let (formed, outcome) = image().team().form((number, index), variable.addr(), status);
    // SAFETY: the compiler passed it.
    unsafe { *variable = formed.map_or(std::ptr::null(), std::ptr::from_ref) };
    status.report(Operation::FormTeam, outcome);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_change_team(
    argument: *const Team,
    stat: *mut i32,
    message: *mut u8,
    room: usize,
) {
    let status = status(stat, message, room);
    let team = team(argument).and_then(|team| match team.is_child_of(image().team()) {
        true => Ok(team),
        false => Err(Fault::other("the team was not formed in the current team")),
    });
    // The block runs whatever `stat=` says, and its `end team` would leave the wrong team.
    let Ok(team) = team else { return Status::NONE.report(Operation::ChangeTeam, team.map(drop)) };
    image().set_team(team);
    status.report(Operation::ChangeTeam, team.synchronise(Operation::ChangeTeam, status));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_end_team(stat: *mut i32, message: *mut u8, room: usize) {
    let (status, team) = (status(stat, message, room), image().team());
    let outcome = team.synchronise(Operation::EndTeam, status);
    memory::deallocate_all(team);
    image().set_team(team.parent.expect("the compiler pairs this with change team"));
    status.report(Operation::EndTeam, outcome);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_sync_team(
    argument: *const Team,
    stat: *mut i32,
    message: *mut u8,
    room: usize,
) {
    let (status, current) = (status(stat, message, room), image().team());
    let outcome = team(argument).and_then(|team| {
        if !team.is_child_of(current) && !current.lineage().any(|own| std::ptr::eq(own, team)) {
            return Err(Fault::other("the team is not the current one, a child or an ancestor"));
        }
        team.synchronise(Operation::SyncTeam, status)
    });
    status.report(Operation::SyncTeam, outcome);
}
