//! Linear regression by batch gradient descent.
//!
//! For squared loss, the gradient depends on the rows only through their moments. A fit gathers
//! those in one pass and then descends at a cost that is free of the row count.
//!
//! ```
//! use gradfit::{Batch, Model, Settings, Table, Unobserved};
//! use ndarray::array;
//!
//! let (x, y) = (array![[1.0], [2.0], [3.0]], array![[3.0], [5.0], [7.0]]);
//! let batch = Batch::new(Table::from(x.view()), Table::from(y.view()), None)?;
//! let model = Model::new(Settings::default())?.fit(&batch, &Unobserved)?;
//! let fit = model.answer(&Unobserved)?;
//! assert_eq!((fit.coef[(0, 0)], fit.intercept[0]), (2.0, 1.0));
//! # Ok::<(), gradfit::Error>(())
//! ```

mod descent;
mod design;
mod error;
mod fitting;
mod formula;
mod inference;
mod instruments;
mod kernels;
mod label;
pub mod many;
mod model;
mod objective;
mod observer;
mod plan;
#[cfg(feature = "python")]
mod python;
pub mod saved;
mod select;
mod settings;
mod solve;
mod state;
mod table;
mod terms;
#[cfg(test)]
mod testing;
mod warning;

pub use descent::StopReason;
pub use design::{Kind, Schema, Target};
pub use error::{Error, LostRows, Result};
pub use fitting::Fit;
pub use inference::{
    ErrorPass, ErrorSums, Folded, Influence, IntervalKind, NewRows, Summary, Wald, critical_t,
};
pub use kernels::{Progress, SimdPath};
pub use model::{
    Interval, Metrics, Model, Steps, calibrate, contributions, feature_values, losses, optimum,
    target_values,
};
pub use observer::{Observer, Step, Unobserved};
pub use select::Path;
pub use settings::{
    Bounds, Choice, Cov, Halflife, Init, Limits, Loss, Missing, Reading, Settings, Solver,
    Tolerance, Unseen,
};
pub use table::{
    Batch, Columns, Compressed, Dense, Dictionary, Extras, Field, Form, Indexes, Label, Levels,
    Provenance, Sparse, Split, Stage, Table, check_order, days, level_of, positions_of,
};
pub use warning::Warning;
