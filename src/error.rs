//! The kinds of error. Each names the value at fault and a remedy.

use ndarray::{Array, Dimension, IntoDimension};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{name} must be {expected}, got {value}")]
    Setting { name: &'static str, value: String, expected: String },

    #[error("X has {x_rows} rows but {argument} has {rows}; give one entry of {argument} per row")]
    Lengths { argument: &'static str, rows: usize, x_rows: usize },

    #[error("{argument} is empty: 0 {what}(s) (shape={shape:?}) while a minimum of 1 is required.")]
    Empty { argument: &'static str, what: &'static str, shape: (usize, usize) },

    #[error("{}", no_rows(.culprits.as_deref(), *.is_weighted))]
    NoRows { culprits: Option<String>, is_weighted: bool },

    #[error(
        "X has {given} features, but Regressor is expecting {expected} features as input; give it the columns that it was fitted on"
    )]
    FeatureCount { given: usize, expected: usize },

    /// Columns or targets were asked for, or given, that don't match.
    #[error("{0}")]
    Mismatch(String),

    #[error("y has {given} target(s), but the model has {expected}; give it the same targets")]
    TargetCount { given: usize, expected: usize },

    #[error(
        "{argument} has a missing value (NaN, null or masked) at {place}; \
         {}, or set missing=\"drop\" to leave {}", if *.argument == "X" && .lost.is_none_or(|lost| lost.can_fill) { "set missing=\"fill\" to give it the column's mean" } else { "fill it in" }, left_out(*.lost) )]
    Missing { argument: &'static str, place: String, lost: Option<LostRows> },

    #[error(
        "{argument} has a missing value at row {row}; \
         give that row a group, or set missing=\"drop\" to leave {}", left_out(*.lost)
    )]
    MissingLabel { argument: &'static str, row: usize, lost: Option<LostRows> },

    #[error("{argument} has infinity ({value}) at {place}; replace it or remove the row")]
    Infinite { argument: &'static str, value: f64, place: String },

    #[error(
        "X's {column} has the level {level:?} at row {row}, which the fit never saw; correct it, or set \
         unseen=\"mean\" for the column's average effect, or unseen=\"nan\""
    )]
    UnseenLevel { column: String, level: String, row: usize },

    #[error(
        "X has columns that only look like categories. If they are meant so, set \
         categorical=[{names}].{lines}"
    )]
    Lookalikes { names: String, lines: String },

    #[error("sample_weight is negative ({value}) at row {row}; weights must be 0 or more")]
    NegativeWeight { value: f64, row: usize },

    #[error(
        "the values in {column} are too {size} to square in float64; \
         rescale them to a magnitude between 1e-120 and 1e120"
    )]
    Magnitude { column: String, size: &'static str },

    #[error("the prediction for X's row {row} is too large for float64; rescale X or y")]
    Overflow { row: usize },

    #[error("X is a broken sparse matrix: {0}; build it again from its entries")]
    BrokenSparse(String),

    #[error(
        "learning_rate={rate} diverges: the largest stable rate on these data is {stable}{caveat}. \
         Choose a smaller one, or learning_rate=\"auto\"{aside}"
    )]
    Divergence { rate: String, stable: String, caveat: &'static str, aside: &'static str },

    #[error("{what} is not available: {reason}")]
    Unavailable { what: &'static str, reason: String },

    #[error(
        "the fit is not available: the levels are linked too weakly to tell their effects apart; drop a \
         category, or the rows of next to no weight. If alpha is tiny, make it 0 or larger"
    )]
    WeakLinks,

    #[error("{what} is {size}, above the limit of {limit}; {remedy}")]
    Limit { what: &'static str, size: u128, limit: usize, remedy: &'static str },

    #[error("could not allocate {bytes} bytes; free some memory or pass less data at a time")]
    Memory { bytes: usize },

    #[error("cannot load this model: {0}")]
    Unreadable(String),

    #[error("interrupted")]
    Interrupted,
}

/// The rows of a batch that have a missing value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LostRows {
    pub count: usize,
    pub among: usize,
    /// Whether the model could fill their gaps, as one with instruments can't.
    pub can_fill: bool,
}

fn left_out(lost: Option<LostRows>) -> String {
    match lost {
        Some(LostRows { count, among, .. }) => format!("out {count} of these {among} rows"),
        None => "such rows out".into(),
    }
}

/// `culprits` are the columns with gaps, if there are any.
fn no_rows(culprits: Option<&str>, is_weighted: bool) -> String {
    let reason = if is_weighted {
        "every sample_weight is zero or its row has a missing value"
    } else {
        "every row has a missing value"
    };
    match culprits {
        Some(culprits) => format!(
            "{culprits}, and no rows of X are left: {reason}. Leave such a column out, or fill in its gaps"
        ),
        None if is_weighted => format!(
            "no rows of X are left: {reason}; give at least one complete row a positive weight"
        ),
        None => format!("no rows of X are left: {reason}"),
    }
}

impl Error {
    pub(crate) fn setting(
        name: &'static str,
        value: impl std::fmt::Debug,
        expected: impl Into<String>,
    ) -> Self {
        Self::Setting { name, value: format!("{value:?}"), expected: expected.into() }
    }

    pub(crate) fn unavailable(what: &'static str, reason: impl Into<String>) -> Self {
        Self::Unavailable { what, reason: reason.into() }
    }
}

/// Zeros, for a length that the caller's data sets: `vec!` aborts when memory runs out.
pub(crate) fn zeros<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    bytemuck::try_zeroed_vec(len).map_err(|()| Error::Memory { bytes })
}

/// The same as an array.
pub(crate) fn zero_array<D: Dimension>(
    shape: impl IntoDimension<Dim = D>,
) -> Result<Array<f64, D>> {
    let shape = shape.into_dimension();
    let values = zeros(shape.size_checked().unwrap_or(usize::MAX))?;
    Array::from_shape_vec(shape, values).map_err(|_| Error::Memory { bytes: usize::MAX })
}

pub(crate) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes = more.saturating_mul(size_of::<T>());
    values.try_reserve(more).map_err(|_| Error::Memory { bytes })
}

/// A generous bound on the memory to copy, sort and look up one name of a level or a column.
pub(crate) const NAME_BYTES: usize = 200;

/// Fails now if this much memory can't be had, before work whose many allocations would abort.
pub(crate) fn require_memory(bytes: usize) -> Result<()> {
    /// So little is not worth asking for: without it, no error could be reported either.
    const TRIFLE: usize = 1 << 16;

    if bytes < TRIFLE {
        return Ok(());
    }
    let mut probe = Vec::<u8>::new();
    reserve(&mut probe, bytes)?;
    // An allocation that nothing uses would be optimised away.
    std::hint::black_box(probe);
    Ok(())
}
