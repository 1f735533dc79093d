//! Making a mesh world: from a world, from part of another, or from its survivors.

use super::MeshWorld;
use crate::plan::{MeshAxis, MeshError};
use crate::raw::{Operation, Site};
use crate::world::given;
use crate::{ErrorKind, Mesh, Result, Tiling, World};
use std::ops::RangeBounds;
use std::sync::Mutex;

/// What a rank asks for, or what is wrong with that.
type Wish = Result<Mesh, String>;

impl World {
    /// Lays this world's ranks out on `mesh`, which must hold just those. A collective: ranks that
    /// pass different meshes get [`Mismatch`](ErrorKind::Mismatch).
    ///
    /// The new world is a group of its own, as if [split](World::split) from this one. It numbers
    /// the ranks in the mesh's row-major order, so with [`Mesh::new`] they keep their numbers.
    ///
    /// ```
    /// # rankwise::threads(6, |world| {
    /// let grid = world.on_mesh(&"2x3".parse()?)?;
    /// assert_eq!(grid.coordinates(), [world.rank() / 3, world.rank() % 3]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn on_mesh(&self, mesh: &Mesh) -> Result<MeshWorld> {
        self.lay_out(Ok(mesh.clone()))
    }

    /// [`on_mesh`](World::on_mesh) with the [balanced](Mesh::balanced) mesh of `ndim` axes.
    ///
    /// ```
    /// # rankwise::threads(6, |world| {
    /// assert_eq!(world.on_balanced_mesh(2)?.mesh().sizes(), [3, 2]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn on_balanced_mesh(&self, ndim: usize) -> Result<MeshWorld> {
        self.lay_out(Mesh::balanced(self.size(), ndim).map_err(|fault| fault.to_string()))
    }

    #[track_caller]
    fn lay_out(&self, wish: Wish) -> Result<MeshWorld> {
        let size = self.size();
        let wish = wish.and_then(|mesh| match mesh.size() {
            held if held != size => Err(format!("its mesh {mesh} has {held} ranks, not {size}")),
            _ if mesh.ranks().any(|rank| rank >= size) => {
                Err(format!("its mesh {} has ranks that the world lacks", spell(&mesh)))
            }
            _ => Ok(mesh),
        });
        let mesh = self.agree_on_mesh(Operation::OnMesh, wish)?;
        let world = self.split(0, mesh.position(self.rank())?)?;
        MeshWorld::new(world, &mesh, (0..size).collect(), None)
    }

    #[track_caller]
    fn agree_on_mesh(&self, operation: Operation, wish: Wish) -> Result<Mesh> {
        let text = wish.as_ref().map(spell);
        self.agree(operation, "mesh", text.as_deref().map_err(|fault| fault.as_str()))?;
        Ok(wish.expect("an objection fails the call"))
    }
}

impl MeshWorld {
    /// `world` is a new group, whose ranks lie at these `positions` of `shape`.
    #[track_caller]
    fn new(
        world: World,
        shape: &Mesh,
        positions: Vec<usize>,
        tiling: Option<Tiling>,
    ) -> Result<Self> {
        let private = world.duplicate_for_duplexes()?;
        Self::assemble([world, private], shape, positions, tiling)
    }

    /// The ranks have agreed on all the arguments.
    #[track_caller]
    fn assemble(
        [world, private]: [World; 2],
        shape: &Mesh,
        positions: Vec<usize>,
        tiling: Option<Tiling>,
    ) -> Result<Self> {
        let mesh = with_names(Mesh::new(shape.sizes())?, shape.names())?;
        let coordinates = mesh.coordinates(positions[world.rank()])?;
        let (tiling, halos) = (Mutex::new(tiling), Mutex::default());
        let made = Self { world, private, mesh, positions, coordinates, tiling, halos };
        made.group.set_route(made.route(), Site::caller()).map(|()| made)
    }

    /// The members that differ from this rank along `axes` alone, as a mesh with those axes in that
    /// order. A collective, in which every rank joins one such mesh.
    ///
    /// ```
    /// # rankwise::threads(8, |world| {
    /// let cube = world.on_mesh(&"z=2,y=2,x=2".parse()?)?;
    /// let plane = cube.along(["z", "x"])?;
    /// assert_eq!(plane.members(), [[0, 1, 4, 5], [2, 3, 6, 7]][cube.coordinates()[1]]);
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn along(&self, axes: impl IntoIterator<Item: MeshAxis>) -> Result<MeshWorld> {
        let mesh = &self.mesh;
        let axes: Result<Vec<_>, _> = axes.into_iter().map(|axis| mesh.axis(axis)).collect();
        let axes = axes.map_err(|fault| fault.to_string()).and_then(|axes| {
            match (1..axes.len()).find(|&index| axes[..index].contains(&axes[index])) {
                Some(index) => Err(format!("it names axis {} twice", axes[index])),
                None if axes.is_empty() => Err(MeshError::NoAxes.to_string()),
                None => Ok(axes),
            }
        });
        let text = axes.as_ref().map(|axes| format!("{axes:?}"));
        self.agree(Operation::Along, "axes", text.as_deref().map_err(|fault| fault.as_str()))?;

        let axes = axes.expect("an objection fails the call");
        let pick = |all: &[usize]| Vec::from_iter(axes.iter().map(|&axis| all[axis]));
        let reach = axes.iter().map(|&axis| self.coordinates[axis] * mesh.strides()[axis]);
        let first = self.position() - reach.sum::<usize>();
        let part = Mesh::strided(first, pick(mesh.sizes()), pick(mesh.strides()))?;
        let names = Vec::from_iter(axes.iter().filter_map(|&axis| mesh.names().get(axis).cloned()));
        self.cut(&with_names(part, &names)?).map(given)
    }

    /// The line through this rank [`along`](MeshWorld::along) the last axis. A collective.
    #[track_caller]
    pub fn row(&self) -> Result<MeshWorld> {
        self.along([self.mesh.ndim() - 1])
    }

    /// The line through this rank [`along`](MeshWorld::along) the first axis. A collective.
    #[track_caller]
    pub fn column(&self) -> Result<MeshWorld> {
        self.along([0])
    }

    /// Every `step`th of the `indices` along one axis, as a mesh. A collective of all the ranks
    /// here; those outside the slice get `None`.
    ///
    /// ```
    /// # rankwise::threads(6, |world| {
    /// let ends = world.on_mesh(&"2x3".parse()?)?.slice(1, .., 2)?;
    /// assert_eq!(ends.map(|ends| ends.members()), (world.rank() % 3 != 1).then(|| vec![0, 2, 3, 5]));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn slice(
        &self,
        axis: impl MeshAxis,
        indices: impl RangeBounds<usize>,
        step: usize,
    ) -> Result<Option<MeshWorld>> {
        let wish = self.mesh.slice(axis, indices, step).map_err(|fault| fault.to_string());
        self.cut(&self.agree_on_mesh(Operation::Slice, wish)?)
    }

    /// The world on `part`, a mesh of this one's positions, if this rank lies in it. The ranks'
    /// parts are the same or have no member in common.
    #[track_caller]
    fn cut(&self, part: &Mesh) -> Result<Option<MeshWorld>> {
        let place = part.position(self.position()).ok();
        let Some(world) = self.split_some(place.map(|_| part.offset()), place.unwrap_or(0))? else {
            return Ok(None);
        };
        let live = part.ranks().enumerate().filter(|&(_, here)| self.rank_in(here).is_some());
        Self::new(world, part, live.map(|(there, _)| there).collect(), self.tiling()).map(Some)
    }

    /// [`World::recover`] for a mesh. The survivors keep their coordinates and their tiling, whose
    /// tree now goes round the dead. They are numbered afresh from 0, and roots and the order of
    /// reduction use the new numbers.
    ///
    /// A dead member leaves a hole: it is nobody's [`neighbour`](MeshWorld::neighbour), the halo
    /// that it would fill is left untouched, and its block is neither dealt nor gathered.
    ///
    /// ```
    /// # use rankwise::Boundary;
    /// # rankwise::threads(4, |world| {
    /// let line = world.on_balanced_mesh(1)?;
    /// if world.rank() == 1 {
    ///     return Ok(());
    /// }
    /// assert!(line.barrier().is_err());
    /// let line = line.recover()?;
    /// assert_eq!((line.coordinates(), line.failed()), (&[world.rank()][..], vec![1]));
    /// assert_eq!(line.rank_at(&[2])?, Some(1));
    /// # Ok::<_, rankwise::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn recover(&self) -> Result<MeshWorld> {
        let mut world = self.world.recover()?;
        let (tiling, private) = loop {
            match self.regroup(&world) {
                // Another rank has died meanwhile.
                Err(error)
                    if matches!(error.kind(), ErrorKind::RankFailed | ErrorKind::Revoked) =>
                {
                    world = world.recover()?;
                }
                outcome => break outcome?,
            }
        };
        // Survivors keep their order, so one pass finds them all.
        let mut before = self.members().into_iter().zip(&self.positions);
        let position = |member| *given(before.find(|&(earlier, _)| earlier == member)).1;
        let positions = world.members().into_iter().map(position).collect();
        Self::assemble([world, private], &self.mesh, positions, tiling)
    }

    /// The survivors' tiling and private group. A `set_tiling` may have failed on only some of
    /// them, so they take the first one's.
    #[track_caller]
    fn regroup(&self, survivors: &World) -> Result<(Option<Tiling>, World)> {
        let own = self.tiling().map(|tiling| tiling.to_string());
        let first: Option<String> = survivors.broadcast_value(Some(own), 0)?;
        Ok((first.map(|text| text.parse()).transpose()?, survivors.duplicate_for_duplexes()?))
    }
}

fn with_names(mesh: Mesh, names: &[String]) -> Result<Mesh, MeshError> {
    if names.is_empty() { Ok(mesh) } else { mesh.named(names) }
}

/// Meshes that read the same have the same members in the same places.
fn spell(mesh: &Mesh) -> String {
    let axes = mesh.sizes().iter().zip(mesh.strides());
    let strides = Vec::from_iter(axes.map(|(&size, &stride)| if size > 1 { stride } else { 0 }));
    match mesh.ranks().eq(0..mesh.size()) {
        true => mesh.to_string(),
        false => format!("{mesh} from rank {} by {strides:?}", mesh.offset()),
    }
}
