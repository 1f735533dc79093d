//! `co_sum`, `co_min`, `co_max`, `co_reduce` and `co_broadcast`, as requests to the core.
//!
//! None of them writes `errmsg=`. A variable of fixed length is passed by value, which cannot be
//! told from an address, and moves the arguments after it: see [`strings`].

mod broadcast;
mod convention;
mod extended;
mod kernels;
mod operand;
mod strings;
mod user;

use crate::descriptor::Descriptor;
use crate::fault::Status;
use crate::job::image;
use crate::team::Survivors;
use operand::Operand;
use rankwise::raw::{Builtin, Collective, Destination, Kernel, Operation, Request, Site};
use std::io::Write;
use strings::Trailing;
use user::Function;

/// Why a call is refused.
type Refusal = String;

/// One image's part in a call.
struct Call<'a> {
    operation: Operation,
    operand: &'a Operand,
    /// `None` for a broadcast.
    kernel: Result<Option<Kernel<'a>>, Refusal>,
    /// The index of the source or the result, or 0 if all get the result.
    root: i32,
}

impl Call<'_> {
    #[inline(always)]
    fn make(mut self, stat: *mut i32) {
        let (team, status) = (image().team(), Status::only(stat));
        let collective = match self.operation {
            Operation::CoBroadcast => Collective::Broadcast,
            _ if self.root == 0 => Collective::AllReduce,
            _ => Collective::Reduce,
        };
        if collective != Collective::AllReduce
            && let Err(fault) = team.image_at(self.root)
        {
            self.kernel = Err(fault.text().into());
        }
        let (_, outcome) = team.call(status, |survivors| {
            let kernel = match &self.kernel {
                Ok(kernel) => *kernel,
                Err(refusal) => return Err(survivors.world.object(self.operation, refusal)),
            };
            let root = match collective {
                Collective::AllReduce => Some(0),
                _ => survivors.rank_of(team, self.root),
            };
            match root {
                Some(root) => self.execute(survivors, collective, root, kernel),
                None => survivors.barrier(self.operation),
            }
        });
        if let Err(fault) = &outcome
            && status.is_heeded()
            && !fault.is_absence()
            && team.index() == 1
        {
            let _ = writeln!(std::io::stderr(), "{}: {}", self.operation, fault.text());
        }
        status.report(self.operation, outcome);
    }

    #[inline(always)]
    fn execute(
        &self,
        survivors: &Survivors,
        collective: Collective,
        root: usize,
        kernel: Option<Kernel>,
    ) -> rankwise::Result<()> {
        let view = self.operand.view();
        let mut request = Request {
            operation: self.operation,
            root,
            element: Some(self.operand.element),
            input: Some(view),
            output: Destination::fixed(view),
            kernel,
            ..Request::new(collective, Site::caller())
        };
        // SAFETY: the view is of the program's argument, and the kernel was made for its type.
        unsafe { survivors.world.execute(&mut request) }
    }
}

#[inline(always)]
fn reduce(
    (operation, operator): (Operation, Builtin),
    array: Descriptor,
    root: i32,
    stat: *mut i32,
    trailing: Trailing,
) {
    let operand = Operand::new(array);
    let kernel = kernels::of(operator, array.head(), &operand.element, trailing).map(Some);
    Call { operation, operand: &operand, kernel, root }.make(stat);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_co_sum(array: Descriptor, root: i32, stat: *mut i32) {
    reduce((Operation::CoSum, Builtin::Sum), array, root, stat, Trailing::Extreme([0; 4]));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_co_min(
    array: Descriptor,
    root: i32,
    stat: *mut i32,
    fourth: usize,
    fifth: usize,
    sixth: usize,
    seventh: usize,
) {
    let trailing = Trailing::Extreme([fourth, fifth, sixth, seventh]);
    reduce((Operation::CoMin, Builtin::Min), array, root, stat, trailing);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_co_max(
    array: Descriptor,
    root: i32,
    stat: *mut i32,
    fourth: usize,
    fifth: usize,
    sixth: usize,
    seventh: usize,
) {
    let trailing = Trailing::Extreme([fourth, fifth, sixth, seventh]);
    reduce((Operation::CoMax, Builtin::Max), array, root, stat, trailing);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_co_reduce(
    array: Descriptor,
    address: usize,
    flags: i32,
    root: i32,
    stat: *mut i32,
    sixth: usize,
    seventh: usize,
    eighth: usize,
) {
    let operand = Operand::new(array);
    let function =
        Function::new(address, flags, array.head(), Trailing::Reduce([sixth, seventh, eighth]));
    let kernel = function.as_ref().map(|function| Some(function.kernel())).map_err(Clone::clone);
    Call { operation: Operation::CoReduce, operand: &operand, kernel, root }.make(stat);
}
