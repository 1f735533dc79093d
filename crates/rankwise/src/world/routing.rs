//! Lets the user say which way a group's data travels.

use super::World;
use crate::raw::{Operation, Site};
use crate::{Mesh, Result, Route, Tiling};

impl World {
    /// Sends this group's broadcasts, scatters, gathers, reduces and all-reduces along `route`,
    /// whatever their size. `None` gives the choice back to Rankwise. No route changes a result.
    ///
    /// A collective: ranks that pass different routes get [`Mismatch`](crate::ErrorKind::Mismatch).
    ///
    /// ```
    /// use rankwise::{Route, Schedule, op};
    ///
    /// let chain = Route::along(&Schedule::new(0..3, 0, [(0, 2), (2, 1)])?);
    /// let totals = rankwise::threads(3, |world| {
    ///     world.set_route(Some(&chain))?;
    ///     world.all_reduce(&world.rank(), op::Sum)
    /// })?;
    /// assert_eq!(totals, [3; 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn set_route(&self, route: Option<&Route>) -> Result<()> {
        let size = self.size();
        let text = match route {
            None => Ok("no route".into()),
            Some(route) if route.size() == size => Ok(route.to_string()),
            Some(route) => Err(format!("its route is for {} ranks, not {size}", route.size())),
        };
        self.agree(Operation::SetRoute, "route", text.as_deref().map_err(String::as_str))?;
        self.group.set_route(route.cloned(), Site::caller())
    }

    /// [`World::set_route`], with `tiling` over the ranks in one line.
    ///
    /// ```
    /// let world = rankwise::init()?;
    /// world.set_tiling(rankwise::Tiling::Bisection)?;
    /// assert_eq!(world.broadcast(Some(&7), 0)?, 7);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    #[track_caller]
    pub fn set_tiling(&self, tiling: Tiling) -> Result<()> {
        let route = Mesh::new([self.size()]).and_then(|line| Route::tiled(&line, tiling, &[]));
        self.set_route(Some(&route.expect("a group has a rank")))
    }
}
