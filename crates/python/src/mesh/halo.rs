//! Filling the rim of each rank's block with its neighbours' elements.

use super::geometry::boundary;
use super::{Grid, MeshWorld, parts};
use crate::arguments::{self, Argument};
use crate::array::Array;
use crate::errors::Checked;
use crate::gil;
use crate::output::Target;
use pyo3::prelude::*;

/// The rim of a block that `MeshWorld.exchange_halo` fills.
///
/// `width` elements on both sides of each of the mesh's axes. `periodic` wraps the axes round.
/// Either may be a sequence, with an entry for each axis. `corners` also fills the elements that
/// lie outside the block along several axes at once.
#[pyclass(frozen, eq, module = "rankwise")]
#[derive(PartialEq)]
pub struct Halo(rankwise::Halo);

fn of_width(width: Argument) -> Checked<rankwise::Halo> {
    Ok(match width {
        None => rankwise::Halo::width(1),
        Some(each) if each.try_iter().is_ok() => {
            rankwise::Halo::widths(arguments::counts("width", each)?)
        }
        all => rankwise::Halo::width(arguments::count("width", all)?),
    })
}

#[pymethods]
impl Halo {
    #[new]
    #[pyo3(signature = (width = None, *, periodic = None, corners = false), text_signature = "(width=1, *, periodic=False, corners=False)")]
    fn new(width: Argument, periodic: Argument, corners: bool) -> PyResult<Self> {
        let mut halo = of_width(width)?;
        if let Some(periodic) = periodic {
            halo = match periodic.try_iter() {
                Ok(each) => halo.boundaries(
                    each.map(|one| one?.extract().map(boundary)).collect::<PyResult<Vec<_>>>()?,
                ),
                Err(_) if periodic.extract()? => halo.periodic(),
                Err(_) => halo,
            };
        }
        Ok(Self(if corners { halo.with_corners() } else { halo }))
    }

    fn __repr__(&self) -> String {
        format!("<rankwise.{:?}>", self.0)
    }
}

#[pymethods]
impl MeshWorld {
    /// Fills the rim of `a`, which is this rank's block together with its `Halo`, from the
    /// neighbours. A width alone stands for `Halo(width)`.
    ///
    /// Every rank must call it, but each waits only for its neighbours. What lies past an edge that
    /// is not periodic, or in a dead member's block, is left untouched.
    #[pyo3(signature = (a, halo = None), text_signature = "($self, a, halo=1)")]
    fn exchange_halo(this: &Grid, a: &Bound<PyAny>, halo: Argument) -> PyResult<()> {
        let ((py, world, grid), call) = (parts(this), "exchange its halo");
        let made;
        let halo = match halo.map(Bound::cast::<Halo>) {
            Some(Ok(halo)) => &halo.get().0,
            _ => {
                made = world.alone(py, call, of_width(halo))?;
                &made
            }
        };
        let target = Array::output("array", a).and_then(|array| Target::new(py, array, false));
        let target = world.alone(py, call, target)?;
        let array = &target.array;
        gil::call(py, || {
            // Its rim is the lesser part of a block.
            gil::release_for(array.bytes() / 64);
            // SAFETY: the array has been checked, and is kept.
            unsafe { grid.exchange_halo_untyped(array.view(), array.element, halo) }
        })?;
        target.finish(py).map(drop)
    }
}
