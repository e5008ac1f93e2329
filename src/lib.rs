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

mod data;
mod descent;
mod error;
mod kernels;
mod model;
mod moments;
mod objective;
#[cfg(feature = "python")]
mod python;
mod settings;
mod solve;
#[cfg(test)]
mod testing;
mod warning;

pub use data::{
    Batch, Columns, Compressed, Dense, Dialect, Dictionary, Extras, Field, Form, Indexes, Label,
    Levels, Source, Sparse, Split, Stage, Table, check_order, days, level_of, positions_of,
};
pub use descent::{Step, StopReason};
pub use error::{Error, Result};
pub use kernels::{Progress, SimdPath};
pub use model::{
    Fit, Fits, Folded, GroupLines, Influence, Interval, IntervalKind, Kind, Model, Observer, Path,
    Rolling, Schema, ScoreSums, Scores, Steps, Summary, Target, Unobserved, Wald, Window,
    critical_t,
};
pub use moments::{Moments, Partition, Route};
pub use settings::{
    Choice, Cov, Init, Loss, Missing, Reading, Settings, Solver, Tolerance, Unseen,
};
pub use warning::Warning;
