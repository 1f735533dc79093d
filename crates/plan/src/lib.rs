//! What moves where, as data.
