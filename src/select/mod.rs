//! Chooses alpha by cross-validation: the folds, what each is trained and tested on, and the path.

mod folds;
mod path;
mod segment;
mod spectrum;
mod trials;

pub use folds::{Dealer, Folds};
pub use path::Path;
pub use trials::{TrialRows, Trials};
