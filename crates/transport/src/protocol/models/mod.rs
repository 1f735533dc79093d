//! The protocols under loom, which tries every interleaving and every stale read that the memory
//! model allows. They run the crate's own code, on the [`memory`] that loom watches. Some models
//! have a line left out, to show that they can fail.

mod links;
pub(crate) mod memory;
mod recovery;
mod words;

/// Few preemptions find almost every fault, and keep a model quick. `LOOM_MAX_PREEMPTIONS` allows more.
fn check(preemptions: Option<usize>, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = builder.preemption_bound.or(preemptions);
    builder.check(move || {
        memory::reset();
        model();
    });
}
