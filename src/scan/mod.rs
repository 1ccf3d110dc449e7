//! Finds the slow or corrupting node, GPU or rail by testing pairs.

pub mod evidence;
mod heat_map;
mod judge;
pub mod members;
mod pairing;
pub mod search;
mod text;
pub mod verdict;
